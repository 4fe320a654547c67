"""What the pages show and refuse."""

import re
from dataclasses import replace
from html import unescape

import pytest

from lineage_sentinel.config.rules import Rules
from lineage_sentinel.model.measurements import SEGMENTS, WAREHOUSE, Measurement
from lineage_sentinel.model.segments import Location
from lineage_sentinel.web.pages import slow
from lineage_sentinel.web.pages.drawing import MOST_STOPS
from tests.support.on_call import breaks, paging, write
from tests.support.payments import RULES, night
from tests.support.waiting import wait_until
from tests.support.world import NAMESPACE, World, at, dataset, project
from tests.web.guarded import bearer, tokens


def ready(http, path):
    def answer():
        response = http.get(path)
        return response.status_code != 202 and response

    return wait_until(answer, path)


def words(response):
    assert response.headers["content-type"].startswith("text/html")
    return " ".join(unescape(re.sub(r"<[^>]*>", "", response.text)).split())


def test_an_empty_server_says_how_to_begin(tmp_path, serve):
    http = serve(World(tmp_path))
    assert "OPENLINEAGE_URL" in words(http.get("/"))
    for path in ("/datasets", "/coverage", "/review?since=91d", "/handoff"):
        assert ready(http, path).status_code == 200


def test_now_lists_what_is_open_and_held(reading):
    shown = words(reading.get("/"))
    assert "1 open incident raw_payments has missing values" in shown
    assert "In quarantine raw_payments" in shown


def test_a_restored_incident_awaits_a_backfill(world, serve):
    night(world, 3)
    http = serve(world)
    assert re.search("No incident is open.*Awaiting a backfill.*raw_payments", words(http.get("/")))
    assert [one["id"] for one in http.get("/api/v1/now").json()["restored"]] == ["INC-1"]
    assert "still needs a backfill" in words(http.get("/incidents/INC-1"))


def test_a_view_is_as_fresh_as_the_table_behind_it(tmp_path, serve):
    world = World(tmp_path, project({"name": "clean", "freshness": {"max_age": "26h"}}))
    world.run("raw", start=at(0, "02:00"))
    world.run(dataset("clean", datasetType={"datasetType": "VIEW"}), ["raw"], job="build.clean")
    for day in range(1, 5):
        world.run("raw", start=at(day, "02:00"))
    http = serve(world)

    freshness = http.get("/api/v1/datasets/history?name=clean").json()["freshness"]
    page = words(http.get("/dataset?name=clean"))

    assert (freshness["status"], freshness["late"]) == ("ok", [])
    assert freshness["detail"] in page
    assert "critical" not in page


def test_evidence_gives_the_path_and_the_measurement(reading):
    evidence = reading.get("/api/v1/incidents/INC-1/evidence").json()
    nodes = [(one["dataset"]["name"], one["state"], one["from"]) for one in evidence["datasets"]]
    assert nodes[:4] == [
        ("raw_payments", "root", None),
        ("stg_payments", "breached", 0),
        ("merchant_payouts", "breached", 1),
        ("ledger_entries", "downstream", 1),
    ]
    assert [one["status"] for one in evidence["measurement"]["points"]] == ["ok", "ok", "critical"]


def test_a_history_gives_thresholds_in_the_unit_of_the_value(reading):
    history = reading.get("/api/v1/datasets/history?name=raw_payments").json()
    first = {one["title"]: one["points"][0] for one in history["checks"]}
    assert first["volume"]["warn_at"] == pytest.approx([1020, 1380])
    assert first["volume"]["critical_at"] == pytest.approx([780, 1620])
    assert first["null_rate on merchant_id"]["critical_at"] == [None, pytest.approx(0.05)]
    assert [one["state"] for one in history["runs"]] == ["complete"] * 3


def test_a_search_takes_words_in_any_case(reading):
    found = reading.get("/api/v1/datasets", params={"q": "PAYMENTS stg"}).json()["datasets"]
    assert [(one["name"], one["incidents"]) for one in found] == [("stg_payments", ["INC-1"])]


def test_silencing_ending_the_silence_and_resolving(http):
    form = {"reason": "gateway outage", "for": "4h", "downstream": "on", "by": "Nöc; desk"}
    silenced = http.post("/incidents/1/silence", data=form)
    assert [one.status_code for one in silenced.history] == [303]
    assert "SIL-1 covers 6 datasets" in words(silenced)
    assert 'value="Nöc; desk"' in silenced.text
    assert "SIL-1 has ended" in words(http.post("/silences/SIL-1/end"))
    assert "still broken" in words(http.post("/incidents/INC-1/resolve", data={"reason": "x"}))
    assert http.get("/api/v1/incidents/INC-1").json()["status"] == "resolved"


def test_refusals_are_pages_for_people_and_json_for_programs(reading):
    for response, status, cause in [
        (reading.get("/incidents/INC-9"), 404, "there is no incident INC-9"),
        (ready(reading, "/incidents/INC-9/retro"), 404, "there is no incident INC-9"),
        (reading.get("/dataset?name=raw_payment"), 404, "did you mean raw_payments"),
        (reading.get("/dataset"), 422, "name"),
        (reading.get("/nowhere", headers={"Accept": "text/html"}), 404, "no page at this address"),
        (reading.post("/incidents/1/silence", data={"for": "1h"}), 409, "give a reason"),
        (reading.post("/incidents/1/silence", data={"for": "soon"}), 400, "soon"),
        (reading.post("/incidents/1/review", data={"decision": "ignore"}), 400, "decision"),
        (reading.post("/incidents/1/ack", data={"by": "x" * 201}), 400, "200 characters"),
    ]:
        assert (response.status_code, cause in words(response)) == (status, True), cause
    assert reading.get("/api/v1/incidents/INC-9").json() == {"error": "there is no incident INC-9"}


def test_no_route_takes_a_post_from_another_site(http):
    paths = http.get("/openapi.json").json()["paths"]
    posts = [re.sub(r"{\w+}", "1", path) for path in paths if "post" in paths[path]]
    assert "/api/v1/lineage" in posts
    for headers in (
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "https://other.example.com"},
        {"Origin": "null"},
    ):
        for path in (*posts, "/incidents/1/ack"):
            assert http.post(path, json={}, headers=headers).status_code == 403
    for origin in (str(http.base_url), "https://sentinel.example.com"):
        assert http.post("/incidents/1/ack", headers={"Origin": origin}).is_success


def test_a_broken_notice_template_does_not_hide_the_incident(world, http):
    (world.folder / "backfill").mkdir()
    (world.folder / "backfill/notice.md.j2").write_text("{% if %}")
    assert "Acknowledge" in words(http.get("/incidents/INC-1"))
    assert "notice.md.j2:1 cannot be used" in words(ready(http, "/incidents/INC-1/plan"))


def test_names_from_events_stay_text(tmp_path, serve):
    name = '<blink a="1">`<blink>`./&#?*'
    world = World(tmp_path, paging())
    write(world, "<blink>x", good=True)
    breaks(world, name)
    http = serve(world)
    parts = [f"/incidents/INC-1{part}" for part in ("", "/tables", "/plan", "/retro")]
    link = unescape(re.search(r'href="\.(/dataset\?[^"]+)"', http.get("/").text)[1])
    for path in ("/", "/datasets", "/coverage", "/review", "/handoff", link, *parts):
        response = ready(http, path)
        assert name in words(response) and "<blink" not in response.text, path
        assert response.headers["content-security-policy"].startswith("default-src 'none'")


def test_a_failed_job_shows_its_runs(tmp_path, serve):
    world = World(tmp_path, paging())
    world.run("orders")
    world.run("orders", end="FAIL", error="disk full")
    world.wait(minutes=15)
    assert re.search("latest runs.*failed.*disk full", words(serve(world).get("/incidents/1")))


def test_a_large_incident_draws_a_few_tables_and_lists_them_all(tmp_path, serve):
    world = World(tmp_path, paging())
    write(world, "t0", good=False)
    for number in range(1, 120):
        world.run(f"t{number}", [f"t{(number - 1) // 3}"], minutes=0)
    http = serve(world)
    shown = http.get("/incidents/INC-1")
    hidden = sum(map(int, re.findall(r"\+ (\d+) more table", shown.text)))
    assert (shown.text.count('class="rails"'), hidden) == (MOST_STOPS, 120 - MOST_STOPS)
    assert "Work out the plan" in words(shown)
    assert "120 tables, of which 1 breached. Read by dashboard (T0)." in words(shown)
    assert "101 to 120 of 120" in words(http.get("/incidents/INC-1/tables?tables=99"))
    assert "26 to 50 of 120" in words(ready(http, "/incidents/INC-1/plan?steps=2"))


def test_an_operator_is_not_asked_for_a_name_and_a_reader_gets_no_form(site, http):
    http.post("/incidents/1/silence", data={"reason": "x", "for": "1h", "by": "earlier"})
    http.post("/incidents/1/review", data={"needed_action": "no", "note": "a resend"})
    site.use(tokens())
    for path, action in {"/": "end", "/incidents/1": "ack", "/review": "review"}.items():
        operated, read = (http.get(path, headers=bearer(may)) for may in ("operate", "read"))
        assert f"/{action}" in operated.text and 'name="by"' not in operated.text
        assert re.findall(r'method="post" action="[./]*([^"]*)', read.text) == ["sign-out"]
    assert re.search(r"by web a resend Did it need action\?No.*Signed in as viewer", words(read))


def test_a_changed_project_shows_at_once_even_where_an_answer_was_kept(site, http, monkeypatch):
    monkeypatch.setattr(slow, "PATIENCE_SECONDS", 0)
    assert "merchant-portal" in words(ready(http, "/review?since=91d"))
    changed = RULES | {"consumers": [], "teams": RULES["teams"] | {"risk": {"page": "pager"}}}
    site.service.follow(replace(site.service.project, rules=Rules.from_document(changed)))
    assert "merchant-portal" not in words(ready(http, "/review?since=91d"))
    for path in ("/coverage", "/review", "/fever", "/handoff"):
        assert '<option value="risk">' in ready(http, path).text, path


def test_a_dataset_shows_its_deadline_and_each_time_that_it_was_missed(tmp_path, serve):
    world = World(tmp_path, project({"name": "t", "freshness": {"by": "09:00"}}, reads=["t"]))
    for start in (at(0, "02:00"), at(1, "11:00"), at(2, "02:00")):
        world.until(start)
        world.run("t")
    shown = words(serve(world).get("/dataset?name=t"))
    assert "due by 09:00 UTC Late 1 time since 2026-03-02 02:06 UTC INC-1 raised 03 Mar" in shown
    assert "cleared 03 Mar 11:06" in shown


def test_an_incident_shows_where_and_why_as_text_and_can_be_called_expected(tmp_path, serve):
    contract = {"name": "raw", "volume": {"expected": 1000}}
    rules = project(contract, reads=["raw"], keep_sql=True, warehouses=[NAMESPACE])
    world = World(tmp_path, rules, live=True)
    world.run("raw", rows=1000, sql="select 1")
    world.run("raw", rows=4000, sql="select '<b>'", start=at(1))
    for request in list(world.requests):
        world.answer(request, Measurement(WAREHOUSE, world.now, rows=4000))
    world.wait(minutes=5)
    found = Location(["all in city = <i>`Nice`"], [], "SELECT `a`\nWHERE b < 1", answer="in Nice")
    world.answer(world.searches[0], Measurement(SEGMENTS, world.now, location=found))
    http = serve(world)
    shown = words(http.get("/incidents/INC-1"))
    for part in ("all in city = <i>`Nice`", "SELECT `a` WHERE b < 1", "+select '<b>'"):
        assert part in shown
    assert "This was expected" in shown
    assert http.post("/incidents/INC-1/expected", data={"reason": ""}).status_code == 409
    shown = words(http.post("/incidents/INC-1/expected", data={"reason": "a sale", "by": "ops"}))
    assert "INC-1 is resolved as expected" in shown
    assert "ops said that it was expected" in shown
