"""Approving a backfill on a page or over the API. Its jobs really run."""

import time
from datetime import timedelta
from types import SimpleNamespace

import pytest

from lineage_sentinel.config.access import Token
from lineage_sentinel.config.loader import load_project
from lineage_sentinel.queries.repairs import runs_started
from lineage_sentinel.web.pages import backfills
from tests.pages.browsing import double_tap, follow
from tests.support.shop import JOB, PARENTS, Shop
from tests.support.waiting import wait_until
from tests.web.guarded import SECRETS, bearer, serving, tokens

BACKFILL = "/api/v1/incidents/INC-1/backfill"


class Served:
    """A shop as `serving` takes it. Its clock runs, as a backfill's writes must be in order."""

    lease = SimpleNamespace(release=lambda: None)

    def __init__(self, shop):
        self.project, self.database = load_project(shop.folder), shop.database
        self._start, self._began = shop.now + timedelta(minutes=1), time.monotonic()

    @property
    def now(self):
        return self._start + timedelta(seconds=time.monotonic() - self._began)


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.setattr(backfills, "_REFRESH_SECONDS", 1)
    shop = Shop(tmp_path)
    shop.settings["web_backfill"] = {"tiers": ["T0"], "without_sign_in": True}
    yield shop
    shop.database.close()


def approval(http, **more):
    plan = http.get("/api/v1/incidents/INC-1/plan", **more).json()
    return {"by": "ops", "fingerprint": plan["fingerprint"]}


def start(page):
    page.locator("#plan").get_by_label("Your name").fill("night shift")
    double_tap(page, page.get_by_role("button", name="Approve and start"))


def test_a_backfill_is_started_followed_halted_and_finished_on_a_phone(shop, phone):
    shop.past(loaded=True)
    shop.flag("daily", "wait")
    shop.flag("daily", "spoil")
    page, site = phone(Served(shop))
    page.goto("/incidents/INC-1")
    start(page)
    assert page.url.endswith("/incidents/INC-1/progress")
    page.get_by_text("2 of 4 runs done").wait_for()
    assert not page.locator("main input, main select").count()
    incident = site.http.get("/incidents/INC-1")
    assert "refresh" not in incident.headers
    assert "Follow its progress" in incident.text and "Approve and start" not in incident.text

    shop.flag("daily", "wait", on=False)
    page.get_by_role("link", name="See what is left").wait_for()
    assert "refresh" not in site.http.get("/incidents/INC-1/progress").headers
    page.goto("/")
    assert "halted" in page.locator("#repairs").inner_text()
    assert "build.daily: its output failed a check" in page.locator("#repairs").inner_text()

    shop.flag("daily", "spoil", on=False)
    follow(page.get_by_role("link", name="Backfill for INC-1"))
    follow(page.get_by_role("link", name="See what is left"))
    page.get_by_label("build.daily is rejected").select_option("retry")
    start(page)
    page.locator("#progress", has_text="INC-1 is ✓ resolved").wait_for()
    assert sorted(shop.ran) == sorted([*PARENTS, "daily"])
    assert not shop.bad_tables
    page.goto("/incidents/INC-1")
    assert "4 runs approved by night shift" in page.locator("#timeline").inner_text()
    assert site.http.get("/api/v1/now").json()["repairs"] == []


def test_a_source_is_vouched_for_and_a_full_refresh_approved_on_a_phone(shop, phone):
    refresh = [*JOB, "side", "orders", "2026-03-03"]
    shop.jobs["side"] = {"writes": "merge", "run": {"command": ["true"], "full_refresh": refresh}}
    shop.past(source=True, days=2)
    shop.fill("raw", 1)
    page, _ = phone(Served(shop))
    page.goto("/incidents/INC-1")
    page.get_by_label("I vouch that this has been corrected: raw").check()
    start(page)
    page.get_by_text("build.side: it is a full refresh, which needs").wait_for()
    assert "side" not in shop.ran
    follow(page.get_by_role("link", name="See what is left"))
    page.get_by_label("Also run what needs approval").check()
    start(page)
    page.locator("#progress", has_text="ended").get_by_text("7 of 7 runs done").wait_for()
    assert not shop.bad_tables


def test_only_the_plan_that_was_shown_is_started(shop, phone):
    shop.past(loaded=True)
    page, site = phone(Served(shop))
    page.goto("/incidents/INC-1")
    shop.jobs["report"]["run"]["command"].append("--and-more")
    shop.save()
    site.service.follow(load_project(shop.folder))
    page.locator("#plan").get_by_label("Your name").fill("night shift")
    follow(page.get_by_role("button", name="Approve and start"))
    assert "the plan has changed" in page.get_by_role("alert").inner_text()
    assert not page.get_by_role("button", name="Try again").count()
    follow(page.get_by_role("link", name="Go back"))
    assert "--and-more" in page.locator("#plan").inner_text()
    assert site.http.get(BACKFILL).json()["state"] == "not started"


def test_the_project_says_who_may_start_which_plan(shop):
    shop.datasets["side"]["owner"] = "finance"
    shop.write("routing/finance.yml", teams={"finance": {"page": "pager"}})
    shop.past(loaded=True)
    with serving(Served(shop)) as site:
        http, given = site.http, approval(site.http)
        assert http.post(BACKFILL, json=given | {"by": "api"}).status_code == 400
        assert http.post(BACKFILL, json=given | {"retry": ["no-step"]}).status_code == 400
        allowed = shop.settings.pop("web_backfill")
        for policy, status, cause in [
            (None, 403, "lets no backfill be started here"),
            (allowed | {"tiers": ["T1"]}, 409, "orders is T0"),
            (allowed | {"max_runs": 3}, 409, "it takes 4 runs"),
            ({"tiers": ["T0"]}, 403, "asks nobody to sign in"),
        ]:
            shop.settings |= {"web_backfill": policy} if policy else {}
            shop.save()
            site.service.follow(load_project(shop.folder))
            refusal, shown = http.post(BACKFILL, json=given), http.get("/incidents/INC-1").text
            assert (refusal.status_code, cause in refusal.text) == (status, True), cause
            assert cause in shown and "Approve and start" not in shown

        limited = Token(token=SECRETS["operate"], may="operate", teams=["data"])
        site.use(tokens() | {"night-shift": limited})
        assert http.post(BACKFILL, json=given, headers=bearer("read")).status_code == 403
        refusal = http.post(BACKFILL, json=given, headers=bearer("operate"))
        assert (refusal.status_code, "concerns finance" in refusal.text) == (403, True)
    assert not shop.view.state.backfills


def test_a_standby_takes_an_approval_and_a_stop_does_not_wait_for_the_run(shop):
    del shop.settings["web_backfill"]["without_sign_in"]
    shop.past(loaded=True)
    shop.flag("orders", "wait")
    served, headers = Served(shop), bearer("operate")
    with serving(served), serving(served) as standby:
        standby.use(tokens())
        assert standby.http.get("/healthz").json()["role"] == "standby"
        given = {"fingerprint": approval(standby.http, headers=headers)["fingerprint"]}
        answers = [standby.http.post(BACKFILL, json=given, headers=headers) for _ in range(2)]
        assert [answer.json()["message"] for answer in answers] == [
            "The backfill of INC-1 is approved",
            "night-shift has started the backfill of INC-1",
        ]
        wait_until(lambda: shop.ran, "the first run")
    status = shop.ask("backfill", "status", "INC-1")
    assert (status["state"], status["by"]) == ("halted", "night-shift")
    assert shop.view.state.backfills["INC-1"].holder is None
    assert [run["state"] for run in runs_started(shop.view, "INC-1")] == ["unknown"]
    assert [what for what, *_ in shop.journal] == ["start"]
    shop.flag("orders", "wait", on=False)
    wait_until(lambda: len(shop.journal) == 2, "the run to end")
