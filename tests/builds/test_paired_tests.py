"""dbt reports a `relationships` test on either of its tables. It judges the one with the key."""

import json
import re

import pytest

from tests.builds.events import Dbt, table
from tests.support.plans import work
from tests.support.world import at, project

ORDERS, USERS = table("orders"), table("users")
NAMED = "relationships_orders_user_id__id__ref_users_"


def night(w, number, orphans=0, *, users=1000, on="users", name=NAMED, alias=None):
    build = Dbt(w, at(number, "03:00")).model("users", ["shop.raw.users"], rows=users)
    build.model("orders", ["shop.raw.orders"], rows=5000, alias=alias)
    build.test(on, orphans, kind="relationships", column="user_id", name=name).end()
    w.wait(minutes=5)


def held(w):
    return {name.name for name in w.snapshot.state.holds}


@pytest.mark.parametrize("on", ["users", "orders"])
@pytest.mark.parametrize(
    "name", [NAMED, "dbt_utils_relationships_where_orders_user_id__id__ref_users___id_0"]
)
def test_orphans_are_the_fault_of_the_table_that_holds_the_key(world, on, name):
    w = world(project(reads=[ORDERS, USERS]))
    night(w, 0, on=on, name=name)
    night(w, 1, 40, users=1010, on=on, name=name)
    assert (w.paged, held(w)) == ([ORDERS], {ORDERS})
    night(w, 2, on=on, name=name)
    assert (w.incident()["status"], held(w)) == ("resolved", set())


def test_a_model_is_found_by_its_own_name_where_its_table_has_another(world):
    w = world(project(reads=[table("sales")]))
    night(w, 0, alias="sales")
    night(w, 1, 40, alias="sales")
    assert w.paged == [table("sales")]


def test_a_model_whose_id_names_no_package_loses_no_result(world, monkeypatch):
    w = world(project(reads=[ORDERS]))
    send = w.send

    def shortened(event):
        return json.loads(re.sub(r'"model\.\w+\.users"', '"model.users"', json.dumps(event)))

    monkeypatch.setattr(w, "send", lambda *events, **how: send(*map(shortened, events), **how))
    night(w, 0)
    night(w, 1, 40)
    assert "model.users" in {job.node for job in w.snapshot.state.jobs.values()}
    assert w.paged == [ORDERS]


def test_a_test_with_a_name_of_its_own_is_placed_by_the_project(world):
    w = world(project({"name": ORDERS, "own_tests": {"known_user": USERS}}, reads=[ORDERS]))
    night(w, 0, name="known_user")
    night(w, 1, 40, name="known_user")
    assert w.paged == [ORDERS]


@pytest.mark.parametrize("on", ["users", "orders"])
@pytest.mark.parametrize("checks", [{}, {"volume": {"expected": 1000}}], ids=["bare", "volume"])
def test_a_parent_that_lost_rows_is_the_root_until_it_has_them_back(world, on, checks):
    w = world(project({"name": USERS} | checks, reads=[ORDERS]))
    night(w, 0, on=on)
    night(w, 1, 40, users=400, on=on)
    night(w, 2, 45, users=400, on=on)
    assert (w.paged, len(w.incidents)) == ([USERS], 1)
    assert USERS in work(w.plan())
    night(w, 3, on=on)
    assert (w.incident()["status"], held(w)) == ("resolved", set())
