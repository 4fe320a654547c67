"""On a breach, a real warehouse is asked about the ancestors that nothing measured."""

import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace

from lineage_sentinel.config.connections import WarehouseSettings
from lineage_sentinel.config.project import Project
from lineage_sentinel.rootcause.thresholds import MOST_PROBES
from lineage_sentinel.warehouse.measure import Measurer
from tests.events.builders import assertions
from tests.support.world import NAMESPACE, at, dataset, event, project

GOOD, HALF_NULL, EMPTY = ["x"] * 10, ["x", None] * 5, []


@pytest.fixture
def w(world):
    return world(project(reads=["mart"], warehouses=[NAMESPACE]), live=True)


def answer(w, **tables):
    """Measures all that is asked, and returns the names of the tables."""
    path, asked = w.folder / "warehouse.db", []
    with closing(sqlite3.connect(path)) as database, database:
        for table, emails in tables.items():
            database.execute(f"drop table if exists {table}")
            database.execute(f"create table {table} (email text)")
            database.executemany(f"insert into {table} values (?)", [[one] for one in emails])
    settings = WarehouseSettings(url=f"sqlite:///{path}")
    with closing(Measurer(Project(w.folder, warehouses={NAMESPACE: settings}))) as measurer:
        while w.requests:
            asked.append(w.requests[0].dataset.name)
            found = measurer.measure(w.requests[0])
            w.answer(w.requests[0], *(replace(one, at=w.now) for one in found))
    return sorted(asked)


def build(w, **verdicts):
    w.run("clean", ["raw"])
    w.run("mart", ["clean"])
    w.test("mart", **verdicts)


@pytest.mark.parametrize(
    ("raw", "clean", "root"),
    [(HALF_NULL, HALF_NULL, "raw"), (GOOD, HALF_NULL, "clean"), (GOOD, GOOD, "mart")],
)
def test_the_page_goes_out_with_the_last_answer_and_names_the_root(w, raw, clean, root):
    build(w, email=False)
    assert not w.pages
    assert answer(w, raw=raw, clean=clean) == ["clean", "raw"]
    assert w.paged == [root]


def test_a_first_reading_clears_nobody_and_the_page_says_that_it_was_taken(w):
    build(w, email=False)
    answer(w, raw=HALF_NULL, clean=GOOD)
    assert w.paged == ["mart"]
    assert w.incident()["unconfirmed"]
    assert "Measured, but with no earlier reading to compare with: clean" in w.incident()["reason"]


def test_an_untyped_test_joins_a_root_that_only_a_probe_has_shown(w):
    w.run("books", ["raw"])
    build(w, email=False)
    answer(w, raw=HALF_NULL, clean=HALF_NULL)
    failed = dataset("books", **assertions({"assertion": "books_balance", "success": False}))
    w.send(event("FAIL", "test.books", w.new_run(), w.now, [failed]))
    w.wait(minutes=5)
    assert [one["root"]["name"] for one in w.incidents] == ["raw"]


def test_a_pass_after_a_probe_found_nulls_does_not_clear_what_read_them(w):
    w.run("other", ["raw"])
    build(w, email=False)
    answer(w, raw=HALF_NULL, clean=HALF_NULL)
    w.wait(minutes=20)
    w.test("raw", email=True)
    w.wait(minutes=5)
    assert [one["root"]["name"] for one in w.incidents] == w.paged == ["raw"]
    assert {step["outputs"][0]["name"] for step in w.plan()["steps"]} == {"clean", "mart", "other"}


def test_an_empty_source_explains_missing_rows(w):
    build(w, rows=False)
    answer(w, raw=EMPTY, clean=EMPTY)
    assert w.paged == ["raw"]


def test_a_healthy_night_asks_nothing(w):
    build(w, email=True)
    assert not w.requests


def test_a_replay_asks_nothing(world):
    w = world(project(reads=["mart"], warehouses=[NAMESPACE]))
    build(w, email=False)
    w.wait(minutes=2)
    assert (w.requests, w.paged) == ([], ["mart"])


def test_a_slow_warehouse_holds_the_page_two_minutes_and_then_reroots_it(w):
    build(w, email=False)
    failed = w.now
    w.wait(minutes=4)
    assert (w.pages[0].at - failed).total_seconds() == 120
    answer(w, raw=HALF_NULL, clean=HALF_NULL)
    assert w.paged == ["mart"]
    assert [one["root"]["name"] for one in w.incidents] == ["raw"]


def test_a_table_that_cannot_be_measured_is_asked_about_once_and_holds_nothing_up(w):
    build(w, email=True)
    build(w, email=False)
    assert answer(w) == ["clean", "raw"]
    assert w.paged == ["mart"]
    assert w.incidents[0]["unconfirmed"]


def test_a_probed_root_pages_once_while_it_is_bad_and_is_restored_with_its_reader(w):
    for number in range(3):
        w.until(at(number, "02:00"))
        build(w, email=False)
        answer(w, raw=HALF_NULL, clean=HALF_NULL)
    w.until(at(3, "02:00"))
    build(w, email=True)
    assert w.told("page", "resolve") == [("page", "raw"), ("resolve", "raw")]


def test_one_breach_has_only_so_many_tables_scanned_at_a_time(w):
    sources = [f"raw_{number}" for number in range(MOST_PROBES + 10)]
    w.run("mart", sources)
    w.test("mart", email=False)
    assert len(w.requests) == MOST_PROBES
    answer(w, **dict.fromkeys(sources, GOOD) | {"raw_9": HALF_NULL})
    assert w.paged == ["raw_9"]


def test_a_source_that_passed_its_tests_yesterday_is_measured_as_it_is_today(w):
    build(w, email=True)
    w.test("raw", email=True)
    w.until(at(1))
    build(w, email=False)
    answer(w, raw=HALF_NULL, clean=HALF_NULL)
    w.test("raw", email=False)
    w.wait(minutes=5)
    assert w.paged == ["raw"]


def test_a_source_that_is_probed_twice_and_then_fails_its_test_is_the_one_root(w):
    def night(**verdicts):
        w.wait(hours=1)
        w.run(dataset("clean", datasetType={"datasetType": "VIEW"}), ["raw"], job="build.clean")
        w.run("mart", ["clean"])
        w.run("other", ["clean"])
        for table in ("mart", "clean", "raw", "other"):
            w.test(table, **verdicts)
            answer(w, raw=[*GOOD, None], clean=[*GOOD, None])
        w.wait(minutes=5)

    night(email=True)
    night(email=False)
    causes = [cause for breach in w.snapshot.state.breaches.values() for cause in breach.causes]
    assert len(w.writes("raw")) > 1
    assert {cause.write for cause in causes} == {w.writes("raw")[-1].id}
    assert {(cause.dataset.name, cause.finding.check) for cause in causes} == {("raw", "test")}

    night(email=True)
    assert w.told("page", "ticket", "resolve") == [("page", "raw"), ("resolve", "raw")]
