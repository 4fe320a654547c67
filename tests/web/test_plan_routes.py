from concurrent.futures import ThreadPoolExecutor

from tests.operating.site import broke, serving
from tests.support.waiting import wait_until


def test_a_plan_and_its_progress_do_not_need_the_engine_to_stand_still(tmp_path):
    with serving(tmp_path) as site, ThreadPoolExecutor() as others:
        site.send(*broke("payments", site.now))
        site.settle()
        site.wait(minutes=3)
        wait_until(lambda: site.http.get("/api/v1/incidents").json()["incidents"])
        with site.stalled():
            for part in ("plan", "backfill"):
                asked = others.submit(site.http.get, f"/api/v1/incidents/INC-1/{part}")
                assert asked.result(20).json()["id"] == "INC-1"
