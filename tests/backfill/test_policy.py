"""Which plans start by themselves."""

from contextlib import nullcontext
from operator import itemgetter

import pytest

from lineage_sentinel.model.backfills import Scope
from lineage_sentinel.runners.applying import Applier, ApplyContext, HaltedError
from lineage_sentinel.runners.policy import objection_to_steps
from lineage_sentinel.runners.steps import ApplyOptions
from lineage_sentinel.server.auto_backfill import AutoBackfiller
from lineage_sentinel.server.operator import Operator
from lineage_sentinel.server.reader import Host, Reader
from tests.support.shop import JOB, PARENTS, Shop
from tests.support.world import at, dataset, day, event

TEAMS = {"receivers": {"pager": {"type": "console"}}, "teams": {"data": {"page": "pager"}}}


@pytest.fixture
def shop(tmp_path, caplog):
    caplog.set_level("INFO")
    shop = Shop(tmp_path)
    shop.settings["auto_backfill"] = {"tiers": ["T0"]}
    yield shop
    shop.database.close()


def look(shop, times=1, **past):
    """As a server does every few seconds. `orders` is built here, not supplied from outside."""
    shop.past(loaded=True, **past)
    project = shop.view.project
    operator = Operator(project, shop.database)
    host = Host(lambda: project, lambda: shop.view.now, lambda: None, operator.carry_out)
    automatic = AutoBackfiller(lambda: nullcontext(shop.view), Reader(shop.database), host)
    for _ in range(times):
        automatic.apply_due()


def test_a_plan_that_the_policy_covers_runs_once_its_root_is_restored(shop):
    look(shop)
    status = shop.ask("backfill", "status", "INC-1")
    assert (status["by"], status["incident_status"]) == ("auto_backfill", "resolved")
    assert sorted(shop.ran) == sorted(PARENTS)


@pytest.mark.parametrize(
    "policy",
    [None, {"tiers": ["T2"]}, {"tiers": ["T0"], "max_runs": 3}],
    ids=["none by default", "another tier", "too many runs"],
)
def test_any_other_is_left_to_a_person(shop, policy):
    shop.settings["auto_backfill"] = policy
    if policy is None:
        del shop.settings["auto_backfill"]
    look(shop)
    assert not shop.ran


def test_so_is_one_with_a_step_that_apply_would_refuse(shop):
    del shop.jobs["report"]["writes"]
    look(shop)
    assert not shop.ran


def test_every_step_must_be_of_a_tier_that_the_policy_covers(shop, caplog):
    consumers = [{"name": "dashboard", "tier": "T0", "reads": ["report"]}]
    shop.write("routing/routing.yml", consumers=consumers, **TEAMS)
    look(shop)
    assert not shop.ran
    assert "the step of build.side writes side, and the policy does not cover T3" in caplog.text


def test_a_namesake_in_another_namespace_cannot_have_a_jobs_command_run(shop, caplog, monkeypatch):
    shop.settings["auto_backfill"] = {"tiers": ["T2", "T3"]}
    shop.datasets["scrap"] = {"null_rate": {"columns": {"email": "0%"}}}

    def loaded(number, time, nulls):
        scrap = dataset("scrap", rows=200, nulls={"email": nulls})
        return event("COMPLETE", "load.scrap", str(time), time, [], [scrap], window=day(number))

    forged = [loaded(1, at(3, "12:00"), 0)]
    for number in range(3):
        forged.append(loaded(number, at(number + 1, "08:00"), 200 * (number == 1)))
        run = at(number + 1, "09:00"), ["scrap"], ["junk"]
        namesake = event("COMPLETE", "build.side", f"run-{number}", *run, window=day(number))
        forged.append(namesake | {"job": {"namespace": "staging", "name": "build.side"}})
    replay, by_time = shop.replay, itemgetter("eventTime")
    monkeypatch.setattr(shop, "replay", lambda real: replay(sorted(real + forged, key=by_time)))
    look(shop, bad=())
    assert not shop.ran
    assert "build.side writes side, and the policy does not cover T0" in caplog.text


def test_no_step_may_cover_more_than_the_policy_allows(shop, caplog):
    shop.settings["auto_backfill"]["max_window"] = "12h"
    look(shop)
    assert not shop.ran
    assert "covers 1 d, and the policy allows 12 h" in caplog.text


def test_a_cleanup_is_never_run_unattended(shop, caplog):
    cleanup = {"command": [*JOB, "clean", "side", "{start}"]}
    shop.jobs["side"] |= {"writes": "append", "cleanup": cleanup}
    look(shop)
    assert not shop.ran
    assert "the step of build.side runs a `cleanup`" in caplog.text


@pytest.mark.parametrize(("runs_before", "edge"), [(0, "wrote side"), (3, "read orders")])
def test_one_event_cannot_draw_a_job_into_a_plan(shop, caplog, monkeypatch, runs_before, edge):
    usual = shop.run_of

    def run_of(table, number, *more):
        runs = usual(table, number, *more)
        if table != "side" or number == 1:
            return runs
        return [one | {"inputs": []} for one in runs] if runs_before else []

    monkeypatch.setattr(shop, "run_of", run_of)
    look(shop)
    assert not shop.ran
    assert f"build.side needs approval, as fewer than two of its runs {edge}" in caplog.text


def test_steps_that_turn_up_after_the_start_are_held_to_the_policy_too(shop):
    shop.past(loaded=True)
    shop.settings["auto_backfill"]["max_window"] = "12h"
    shop.save()
    send = Operator(shop.view.project, shop.database).carry_out
    context = ApplyContext(lambda: nullcontext(shop.view), send, print, print)
    applier = Applier(Scope(1), context._replace(objection=objection_to_steps), ApplyOptions("x"))
    with pytest.raises(HaltedError, match="the policy allows 12 h"):
        applier.apply()
    assert not shop.ran


def test_so_is_one_whose_root_is_still_bad(shop):
    look(shop, bad=(2,))
    assert not shop.ran


def test_one_that_halts_is_not_started_again(shop):
    shop.flag("orders", "fail")
    look(shop, times=2)
    assert shop.ran == ["orders"]
