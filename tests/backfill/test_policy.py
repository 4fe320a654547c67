"""Which plans start by themselves."""

from contextlib import nullcontext

import pytest

from lineage_sentinel.server.auto_backfill import AutoBackfiller
from lineage_sentinel.server.operator import Operator
from lineage_sentinel.server.reader import Host, Reader
from tests.support.shop import PARENTS, Shop


@pytest.fixture
def shop(tmp_path):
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


def test_so_is_one_whose_root_is_still_bad(shop):
    look(shop, bad=(2,))
    assert not shop.ran


def test_one_that_halts_is_not_started_again(shop):
    shop.flag("orders", "fail")
    look(shop, times=2)
    assert shop.ran == ["orders"]
