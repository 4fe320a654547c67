"""In a dbt project with few tests, the table that fails is seldom the one at fault."""

import random
from datetime import timedelta

import pytest

from tests.builds.events import Dbt, table
from tests.support.plans import work
from tests.support.world import at, project

USERS = "shop.raw.users"


def with_keys(w, number, orphans, children):
    build = Dbt(w, at(number, "03:00")).model("users", [USERS], "view").model("people", ["users"])
    for child in children:
        build.model(child, [f"shop.raw.{child}"])
        name = f"relationships_{child}_{child}_by__id__ref_users_"
        build.test("users", orphans, kind="relationships", column=f"{child}_by", name=name)
    build.end()
    w.wait(minutes=5)


@pytest.mark.parametrize(
    ("children", "root"), [(["orders"], "orders"), (["orders", "visits", "reviews"], "users")]
)
def test_a_parent_whose_rows_nobody_counts_may_have_lost_some(world, children, root):
    w = world(project(reads=[table(child) for child in children]))
    with_keys(w, 0, 0, children)
    with_keys(w, 1, 4, children)
    assert w.paged == [table(root)]
    assert w.incident()["unconfirmed"]
    assert table("people") in work(w.plan())
    (first,) = w.plan()["prerequisites"]
    assert root in first


def with_a_join(w, number, doubled, *, sql="select 1"):
    build = Dbt(w, at(number, "03:00")).model("tickets", ["shop.raw.tickets"]).test("tickets")
    build.model("agents", ["shop.raw.agents"], sql=sql).model("rota", ["agents"])
    build.model("report", ["tickets", "agents"], lineage={"id": [f"{table('tickets')}:id"]})
    build.test("report", doubled).end()
    w.wait(minutes=5)


def test_duplicates_may_come_from_any_table_that_is_joined(world):
    w = world(project(reads=[table("report")]))
    with_a_join(w, 0, 0)
    with_a_join(w, 1, 2)
    assert w.incident()["unconfirmed"]
    assert "shop.raw.agents" in str(w.pages[0].sections)
    assert set(work(w.plan())) == {table("agents"), table("rota"), table("report")}


def test_two_unread_tables_that_fail_alike_page_at_the_customers_table_above_them(world):
    w = world(project(reads=[table("billing")]))
    for number in range(2):
        build = Dbt(w, at(number, "03:00")).model("staff", [USERS]).model("billing", ["staff"])
        for leaf in ("shifts", "visits"):
            build.model(leaf, ["staff"]).test(leaf, number)
        build.end()
    w.wait(minutes=5)
    assert w.told() == [("page", table("staff"))]


def test_a_failure_that_no_customer_reads_is_a_ticket_if_its_cause_may_reach_one(world):
    w = world(project(reads=[table("rota")]))
    with_a_join(w, 0, 0)
    with_a_join(w, 1, 2, sql="select 2")
    assert w.told() == [("ticket", table("report"))]
    (change,) = w.plan()["changes"]
    assert "the code of model.shop.agents" in change["detail"]


def test_sql_that_follows_a_sources_columns_has_the_view_on_it_made_again(world):
    w = world(project(reads=[table("staged")]))
    for number, column in enumerate(["id", "id", "null as id"]):
        build = Dbt(w, at(number, "03:00")).model("passed", [USERS], "view")
        build.model("staged", ["passed"], sql=f"select {column} from passed")
        build.test("staged", 9 * (number == 2), kind="not_null").end()
    w.wait(minutes=5)
    assert list(work(w.plan())) == [table("passed"), table("staged")]


def test_an_edit_of_the_root_in_the_same_build_clears_nothing_above_it(world):
    w = world(project(reads=[table("report")]))
    for number in range(3):
        build = Dbt(w, at(number, "03:00")).model("history", [USERS], "incremental")
        build.model("report", [USERS], sql=f"select {number // 2} from {USERS}")
        build.test("report", number // 2).end()
    w.wait(minutes=5)
    assert set(work(w.plan())) == {table("history"), table("report")}


def test_a_failed_model_names_the_sources_that_may_have_changed_under_it(world):
    w = world(project(reads=[table("report")]))
    Dbt(w).model("users", [USERS], "view").model("report", ["users"], ok=False).end()
    w.wait(minutes=5)
    assert USERS in w.incident()["reason"]


def random_models(chance):
    """Each with its inputs, its materialization, and whether it has a test."""
    models, count = {}, chance.randint(3, 6)
    for index in range(count):
        inputs = [f"shop.raw.s{chance.randint(0, 1)}"]
        if models and chance.random() < 0.85:
            inputs = chance.sample(sorted(models), chance.randint(1, min(2, len(models))))
        kind = "view" if index < count - 1 and chance.random() < 0.3 else "table"
        models[f"m{index}"] = inputs, kind, chance.random() < 0.6
    return models


def build(w, models, *, crashes=None, doubles=None):
    """As `dbt build` does: it skips what lies below a failure. Returns whether it failed."""
    run, stopped, bad = Dbt(w), set(), {doubles}
    for name, (inputs, kind, is_tested) in models.items():
        if not stopped.isdisjoint(inputs):
            stopped.add(name)
            continue
        run.model(name, inputs, kind, ok=name != crashes)
        if not bad.isdisjoint(inputs):
            bad.add(name)
        if is_tested and name != crashes:
            run.test(name, 3 * (name in bad))
        if name == crashes or (is_tested and name in bad):
            stopped.add(name)
    run.end()
    return bool(stopped)


@pytest.mark.parametrize("seed", range(25))
def test_a_fault_that_fails_build_after_build_pages_once_and_ends_with_a_good_one(world, seed):
    chance = random.Random(seed)
    models = random_models(chance)
    w = world(project(reads=[table(max(models))]))
    for night in range(chance.randint(1, 3)):
        build(w, models)
        w.until(at(night + 1))
    fault = {chance.choice(["crashes", "doubles"]): chance.choice(sorted(models))}
    for _ in range(chance.randint(2, 4)):
        has_failed = build(w, models, **fault)
        w.until(w.now + timedelta(seconds=chance.choice([10, 70, 130, 1500, 3000, 86400])))
    w.wait(hours=2)
    assert w.told("resolve") == []
    assert bool(w.incidents) is has_failed
    build(w, models)
    w.wait(minutes=40)
    assert len(w.paged) <= 1
    assert all(incident["status"] == "resolved" for incident in w.incidents)


def test_a_rebuilt_root_that_was_only_inferred_taints_no_later_reader(world):
    w = world(project(reads=[table("c")]))
    models = {"top": ([USERS], "table", False), "a": (["top"], "table", False)}
    models |= {name: (["top"], "table", True) for name in "bc"}
    for doubles in (None, "top", None):
        build(w, models, doubles=doubles)
        w.wait(hours=24)
    assert (w.paged, w.incident()["status"]) == ([table("top")], "resolved")


def test_a_mended_source_closes_its_page_with_a_word_on_what_was_built_from_it(world):
    w = world(project(reads=[table("report")]))
    Dbt(w).model("users", [USERS], "view").test("users").model("report", ["users"]).end()
    Dbt(w).model("users", [USERS], "view").model("report", ["users"]).end()
    for failures in (2, 0):
        Dbt(w).test("users", failures).end()
        w.wait(minutes=10)
    assert w.incident()["status"] == "restored"
    assert "see the plan" in w.notifications[-1].summary


def test_a_build_that_stops_before_its_first_model_has_one_thing_to_fix(world):
    w = world(project(reads=[table("a"), table("b")]))
    for night in range(2):
        Dbt(w, at(night, "03:00")).model("a", [USERS]).model("b", [USERS]).end()
    Dbt(w, at(2, "03:00")).end(failed=True)
    w.wait(minutes=10)
    assert (len(w.plan()["prerequisites"]), len(w.plan()["steps"])) == (1, 2)
