"""Dating a fault from old partitions, in a real SQLite warehouse."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
import yaml

from lineage_sentinel.config.loader import load_project
from lineage_sentinel.model.backfills import Scope
from lineage_sentinel.queries.plans import backfill_plan
from lineage_sentinel.runners.verifying import date_fault
from lineage_sentinel.store.view import View
from lineage_sentinel.warehouse.measure import Measurer
from tests.support.plans import BAD, EMAILS, landed, load, rules, says, work
from tests.support.world import NAMESPACE, at, dataset, day, event

CONTRACT = EMAILS | {"table": "raw", "partition_by": "day"}
TODAY = 20


@pytest.fixture
def fill(tmp_path):
    (tmp_path / "sentinel.yml").write_text(f"warehouses: {{'{NAMESPACE}': 'sqlite:///w.db'}}")

    def with_days(days, bad_from):
        rows = [
            (at(number).date().isoformat(), None if number >= bad_from and n < 4 else "a@b")
            for number in days
            for n in range(10)
        ]
        with closing(sqlite3.connect(tmp_path / "w.db")) as db, db:
            db.execute("drop table if exists raw")
            db.execute("create table raw (day date, email text)")
            db.executemany("insert into raw values (?, ?)", rows)

    return with_days


def found_today(world, first=0, *, live=True):
    """Runs are recorded from day `first`. The check is added today."""
    w = world(rules({"name": "raw"}, warehouses=[NAMESPACE]), live=live)
    for number in range(first, TODAY):
        load(w, number, None)
    w.run("child", ["raw"], window=day(TODAY - 1))
    w.load(rules(CONTRACT, warehouses=[NAMESPACE]))
    load(w, TODAY, BAD)
    return w


def serve(w):
    """Answers every request, and returns those that were for dating."""
    asked = []
    with closing(Measurer(load_project(w.folder))) as measurer:
        while w.requests:
            request = w.requests[0]
            asked += [request] * (request.write == 0)
            w.answer(request, *measurer.measure(request))
            w.restart()
    return asked


@pytest.mark.parametrize("onset", [20, 19, 7])
def test_the_engine_bisects_as_soon_as_the_incident_opens_and_keeps_the_answer(world, fill, onset):
    fill(range(TODAY + 1), bad_from=onset)
    w = found_today(world)
    asked = serve(w)
    fill(range(TODAY + 1), bad_from=99)

    plan = w.plan()
    assert (plan["onset"], plan["onset_exact"]) == (landed(onset), True)
    assert work(plan)["raw"] == list(range(onset, TODAY + 1))
    assert len(asked) <= max(1, 2 * (TODAY - onset).bit_length())
    assert not any(request.urgent for request in asked)
    assert w.paged == ["raw"]


@pytest.mark.parametrize("begins", [-40, -10], ids=["good before", "empty before"])
def test_partitions_older_than_any_run_are_dated_and_their_readers_redone(world, fill, begins):
    fill([n for n in range(begins, TODAY + 1) if n not in (11, 12)], bad_from=-10)
    w = found_today(world, first=18)
    serve(w)
    plan = w.plan()
    assert (plan["onset"], plan["onset_exact"]) == (landed(-10), False)
    assert {-10, 0, 19} <= set(work(plan)["child"])
    assert (work(plan)["raw"][0], work(plan)["child"][0]) == (-10, -10)
    assert says(plan, "from before its first recorded run")


def scratch_view(w):
    view = View.load(w.project, w.database, scratch=True)
    view.now = w.now
    return view


def test_a_partition_that_was_rewritten_meanwhile_is_no_evidence(world, fill):
    fill(range(TODAY + 1), bad_from=TODAY)
    w = found_today(world, live=False)
    load(w, TODAY - 1, None)
    w.project.warehouses.update(load_project(w.folder).warehouses)
    date_fault(scratch_view(w), Scope(1), w.command)
    assert w.plan()["onset_range"] == {"start": landed(TODAY - 1), "end": landed(TODAY)}


def test_a_warehouse_error_stops_the_search_and_a_plan_takes_it_up(world, fill):
    fill(range(TODAY + 1), bad_from=15)
    w = found_today(world)
    (w.folder / "w.db").unlink()
    assert len(serve(w)) == 1
    assert says(w.plan(), "The fault is undated")

    fill(range(TODAY + 1), bad_from=15)
    w.project.warehouses.update(load_project(w.folder).warehouses)
    view = scratch_view(w)
    date_fault(view, Scope(1), w.command)
    assert backfill_plan(view, "INC-1") == w.plan()
    assert (w.plan()["onset"], says(w.plan(), "undated")) == (landed(15), False)


def test_backfill_plan_dates_a_replayed_store_once_it_can_reach_the_warehouse(fill, tmp_path):
    def sentinel(*arguments, **variables):
        command = [sys.executable, "-m", "lineage_sentinel", *arguments]
        ran = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, check=True)
        return ran.stdout.decode()

    fill(range(TODAY + 1), bad_from=15)
    (tmp_path / "sentinel.yml").write_text(f"warehouses: {{'{NAMESPACE}': '${{URL}}'}}")
    (tmp_path / "expectations").mkdir()
    (tmp_path / "expectations/raw.yml").write_text(yaml.safe_dump({"datasets": [CONTRACT]}))
    raw, run = dataset("raw", rows=1000, nulls={"email": BAD}), "0" * 32
    bad = event("COMPLETE", "load", run, at(TODAY + 1, "01:05"), [], [raw], window=day(TODAY))
    (tmp_path / "events.jsonl").write_text(json.dumps(bad))
    sentinel("replay", "events.jsonl", "--db", "sqlite:///sentinel.db")
    plan = ("backfill", "plan", "INC-1")

    undated = " ".join(sentinel(*plan).split())
    assert "or earlier" in undated
    assert "variables of the warehouse" in undated
    dated = sentinel(*plan, "--json", URL="sqlite:///w.db")
    assert json.loads(dated)["onset"] == landed(15)
    assert sentinel(*plan, "--json") == dated
