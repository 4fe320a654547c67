"""An approval covers one plan, and no run beyond it."""

from contextlib import nullcontext

import pytest

from lineage_sentinel.model.backfills import Approval, Scope
from lineage_sentinel.model.commands import ApproveBackfill
from lineage_sentinel.queries.plans import offer_called
from lineage_sentinel.queries.repairs import repair_of
from lineage_sentinel.runners.approval import ApprovedRuns, PlanRuns
from lineage_sentinel.runners.work import work_for
from lineage_sentinel.server.approved_backfills import ApprovedBackfills
from lineage_sentinel.server.operator import Operator
from lineage_sentinel.server.reader import Host
from tests.support.shop import ROWS, Shop
from tests.support.waiting import wait_until
from tests.support.world import at, dataset, day, event


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path)
    shop.settings["web_backfill"] = {"tiers": ["T0"]}
    shop.past(loaded=True)
    yield shop
    shop.database.close()


def change_a_command(shop):
    shop.jobs["report"]["run"]["command"].append("--and-more")
    shop.save()


def taint_a_new_table(shop):
    shop.jobs["extra"] = shop.jobs["side"]
    written = [dataset("extra", rows=ROWS)]
    run = "0195a000-0000-7000-8000-000000000001"
    shop.replay([event("COMPLETE", "build.extra", run, at(4), ["orders"], written, window=day(1))])


def withdraw_the_policy(shop):
    del shop.settings["web_backfill"]
    shop.save()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (change_a_command, "a run of build.report that was not approved"),
        (taint_a_new_table, "a run of build.extra that was not approved"),
        (withdraw_the_policy, "lets no backfill be started"),
    ],
)
def test_a_later_round_may_run_nothing_that_was_not_approved(shop, change, cause):
    def planned():
        view = shop.view
        return view, work_for(view, Scope(1))

    approved = ApprovedRuns(PlanRuns(*planned()))
    assert approved.objection(*planned()) is None
    change(shop)
    assert cause in approved.objection(*planned())


def test_a_plan_that_changes_while_its_approval_waits_is_not_run(shop):
    approval = Approval(offer_called(shop.view, "INC-1").fingerprint)
    send = Operator(shop.view.project, shop.database).carry_out
    assert send(ApproveBackfill("ops", "INC-1", approval)).done
    assert repair_of(shop.view, "INC-1")["state"] == "starting"
    change_a_command(shop)

    host = Host(lambda: shop.view.project, lambda: shop.view.now, lambda: None, send)
    server = ApprovedBackfills(lambda: nullcontext(shop.view), shop.database, host, lambda: True)
    server.start()
    try:
        wait_until(lambda: repair_of(shop.view, "INC-1")["state"] == "halted", "the refusal")
    finally:
        server.stop()
    assert "the plan has changed" in shop.ask("backfill", "status", "INC-1")["reason"]
    assert not shop.ran
