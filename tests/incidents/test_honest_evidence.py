"""A page says that an input is fine only where a check that would show the fault passed on it."""

import pytest

from tests.events.builders import assertions
from tests.support.on_call import lines, paging
from tests.support.world import dataset, event

VIEW = {"datasetType": {"datasetType": "VIEW"}}
FINE = "What it read was measured in the same way, and is fine."


def build(w, table, reads=(), *results, **facets):
    """Each result is a test's type, its column, and whether it passed."""
    w.run(dataset(table, **facets), reads, minutes=0.1, job=f"build.{table}")
    if results:
        found = (dict(zip(("assertion", "column", "success"), one, strict=True)) for one in results)
        tested = dataset(table, **assertions(*found))
        w.send(event("COMPLETE", f"test.{table}", w.new_run(), w.now, [tested]))


def why(w):
    w.wait(minutes=5)
    return lines(w.pages[-1])["Why this root"][0]


@pytest.mark.parametrize(
    ("passed", "failed", "is_fine"),
    [
        (("not_null", "email"), ("not_null", "email"), True),
        (("books_balance", None), ("books_balance", None), True),
        (("accepted_values", "kind"), ("accepted_values", "kind"), True),
        (("not_null", "id"), ("books_balance", None), False),
        (("totals_match", None), ("books_balance", None), False),
        (("not_null", "id"), ("not_null", "email"), False),
        (("accepted_range", "kind"), ("accepted_values", "kind"), False),
        (("unique", "id"), ("unique_combination_of_columns", None), False),
    ],
)
def test_only_a_like_check_clears_an_input(world, passed, failed, is_fine):
    w = world(paging())
    build(w, "raw", [], (*passed, True))
    build(w, "mart", ["raw"], (*failed, False))
    doubt = "Unconfirmed: no check that would show this fault has passed on raw."
    assert why(w) == (FINE if is_fine else doubt)
    assert w.incident()["unconfirmed"] is not is_fine


def test_having_rows_does_not_show_that_an_input_has_enough(world):
    w = world(paging({"name": "mart", "volume": {"expected": 1000}}))
    build(w, "raw", [], ("row_count", None, True))
    w.run("mart", ["raw"], rows=100)
    assert why(w).startswith("Unconfirmed")


def test_one_good_input_does_not_speak_for_another(world):
    w = world(paging())
    build(w, "raw", [], ("not_null", "email", True))
    build(w, "mart", ["raw", "crm"], ("not_null", "email", False))
    assert why(w).endswith("has passed on crm.")


def test_an_input_with_a_fault_of_its_own_is_not_called_fine(world):
    w = world(paging())
    build(w, "raw", [], ("not_null", "email", True), ("accepted_values", "kind", False))
    build(w, "mart", ["raw"], ("not_null", "email", False))
    assert why(w).startswith("What it read passed the same check. As a fault of its own, raw ")


@pytest.mark.parametrize("facets", [{}, VIEW], ids=["table", "view"])
def test_an_untyped_test_far_below_a_known_fault_is_no_second_page(world, facets):
    w = world(paging())
    build(w, "raw", [], ("not_null", "amount", False))
    build(w, "staged", ["raw"], ("unique", "id", True), **facets)
    build(w, "joined", ["staged"], ("not_null", "id", True))
    build(w, "mart", ["joined"], ("books_balance", None, False))
    w.wait(minutes=5)
    assert w.paged == [one["root"]["name"] for one in w.incidents] == ["raw"]


def test_nor_is_one_below_a_late_input(world):
    w = world(paging({"name": "raw", "freshness": {"max_age": "1h"}}))
    build(w, "raw")
    w.wait(hours=2)
    build(w, "mart", ["raw"], ("is_recent", None, False))
    w.wait(minutes=5)
    assert w.paged == ["raw"]


@pytest.mark.parametrize(
    ("failed", "paged"), [(("row_count", None), ["raw"]), (("not_null", "email"), ["raw", "mart"])]
)
def test_nulls_in_a_filter_explain_missing_rows_but_not_other_nulls(world, failed, paged):
    w = world(paging())
    build(w, "raw", [], ("not_null", "status", False))
    code = {"sql": {"query": "select email from raw where status = 'paid'"}}
    mart = dataset(
        "mart", **assertions({"assertion": failed[0], "column": failed[1], "success": False})
    )
    w.send(event("COMPLETE", "mart", w.new_run(), w.now, ["raw"], [mart], job_facets=code))
    w.wait(minutes=5)
    assert w.paged == paged


def test_the_page_for_a_view_names_the_tables_beneath_it(world):
    w = world(paging())
    build(w, "inner", ["orders"], **VIEW)
    build(w, "staged", ["inner", "rates"], ("not_null", "email", False), **VIEW)
    w.wait(minutes=5)
    (step,) = lines(w.pages[0])["First step"]
    assert step.startswith("staged is a view, and holds no data. Look at rates, orders, and at")
    assert "correct the data" not in step
    assert w.plan()["prerequisites"] == [step.partition(" Then run")[0]]
