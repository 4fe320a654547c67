"""What a healthy event writes to the store, counted in rows and bytes."""

import re
import zlib
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta, timezone
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import sqlalchemy as sa

from lineage_sentinel.events.parse import parse_event
from lineage_sentinel.model.measurements import WAREHOUSE, Measurement
from lineage_sentinel.model.names import Name
from lineage_sentinel.rootcause.thresholds import ATTEMPTS_KEPT
from lineage_sentinel.store import bulk, tables
from lineage_sentinel.store.database import digest, encode
from lineage_sentinel.store.packing import unpack
from lineage_sentinel.store.records import load_state
from tests.support.world import NAMESPACE, World, at, dataset, day, event, project

JOB = Name("etl", "build.orders")


@pytest.fixture
def w(tmp_path, database_url):
    rules = project({"name": "orders", "volume": True})
    world = World(tmp_path, rules, url=database_url, live=True)
    yield world
    world.database.close()


def nights(w, numbers):
    for number in numbers:
        w.run("orders", ["raw"], start=at(number, "02:00"), window=day(number - 1), rows=1000)


@contextmanager
def written():
    """Counts rows by verb and table, as in "INSERT tries", and under "bytes" all their bodies."""
    counts = Counter()

    def count(_connection, _cursor, sql, parameters, _context, is_many):
        if found := re.match(r"(INSERT|UPDATE|DELETE) (?:INTO |FROM )?(\w+)", sql):
            for row in parameters if is_many else [parameters]:
                counts[" ".join(found.groups())] += 1
                values = row.values() if isinstance(row, dict) else row
                values = [getattr(value, "obj", value) for value in values]  # a driver's wrapper
                counts["bytes"] += sum(len(one) for one in values if isinstance(one, bytes))

    def counting_driver(connection):
        """On SQLite, rows in bulk go past SQLAlchemy."""
        driver = driver_of(connection)

        def executemany(sql, rows):
            count(None, None, sql, rows := list(rows), None, True)
            return driver.executemany(sql, rows)

        return SimpleNamespace(execute=driver.execute, executemany=executemany)

    driver_of = bulk.driver_of
    sa.event.listen(sa.Engine, "before_cursor_execute", count)
    try:
        with patch.object(bulk, "driver_of", counting_driver):
            yield counts
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", count)


def stored_tries(w):
    return load_state(w.database).jobs[JOB].tries


def test_a_start_adds_one_try_and_writes_no_more_for_a_job_with_a_long_past(w):
    def start(number):
        w.until(at(number, "02:00"))
        with written() as counts:
            w.run("orders", ["raw"], window=day(number - 1), end=None)
        return counts

    nights(w, [1])
    young = start(2)
    nights(w, range(3, 3 + ATTEMPTS_KEPT))
    old = start(3 + ATTEMPTS_KEPT)

    assert (young["INSERT tries"], young["DELETE tries"]) == (1, 0)
    assert (old["INSERT tries"], old["DELETE tries"]) == (1, 1)
    assert 0 < old["bytes"] < young["bytes"] + 100 < 2000
    assert stored_tries(w) == w.snapshot.state.jobs[JOB].tries
    assert len(stored_tries(w)) == ATTEMPTS_KEPT


def test_a_timer_that_comes_and_goes_between_two_commits_is_never_written(w):
    nights(w, [1, 2])
    w.until(at(3, "02:00"))
    run = w.new_run()
    sent = [
        event("START", JOB.name, run, w.now, ["raw"], ["orders"]),
        event("COMPLETE", JOB.name, run, w.now, ["raw"], [dataset("orders", rows=1000)]),
    ]
    with written() as counts:
        w.enter(*(parse_event(encode(one)) for one in sent))
    assert (counts["DELETE records"], counts["INSERT tries"], counts["INSERT runs"]) == (0, 1, 1)
    assert load_state(w.database).timers == w.snapshot.state.timers


def test_a_run_is_retired_without_its_body_and_a_late_event_still_finds_it(w):
    started, _ = w.run("orders", ["raw"], rows=1000)
    with written() as counts:
        w.wait(hours=3)
    assert (counts["UPDATE runs"], counts["INSERT runs"]) == (1, 0)
    assert not load_state(w.database).runs.live

    w.restart()
    w.send(started | {"eventType": "FAIL", "eventTime": at(0, "00:07").isoformat()})
    assert [tried.outcome for tried in stored_tries(w)] == ["failed"]
    assert not load_state(w.database).writes.live


def test_a_failure_that_has_been_reported_stays_so_after_a_restart(w):
    w.run("orders", ["raw"], end="FAIL")
    assert [tried.reported for tried in stored_tries(w)] == [False]
    w.wait(hours=3)
    assert [tried.reported for tried in stored_tries(w)] == [True]


def test_tries_in_a_job_s_record_move_to_their_own_rows_when_it_is_next_saved(w):
    nights(w, [1, 2, 3])
    job, records = w.snapshot.state.jobs[JOB], tables.records
    with w.database.writing() as connection:
        connection.execute(tables.tries.delete())
        its_record = (records.c.kind == "job") & (records.c.key == digest(JOB))
        connection.execute(records.update().where(its_record).values(body=encode((JOB, job))))
    assert stored_tries(w) == job.tries

    w.restart()
    nights(w, [4])
    assert stored_tries(w)[:3] == job.tries
    assert len(w.database.rows(tables.tries.select())) == 4
    assert b"tries" not in w.database.scalar(sa.select(records.c.body).where(its_record))


@pytest.mark.parametrize("size", [0, 400, 401, 5_000, 10_000, 100_000])
def test_rows_that_are_written_in_bulk_are_the_same_as_any_others(database, size):
    table, insert = tables.catalogue_outbox, tables.catalogue_outbox.insert()
    body = (b'{"a":' * size)[:size]
    times = [datetime(2026, 3, 2, tzinfo=UTC), at(0).astimezone(timezone(timedelta(hours=5)))]
    with database.writing() as connection:
        rows = [{"id": n, "created": time, "body": body} for n, time in enumerate(times, 1)]
        bulk.execute_many(connection, insert, rows)
        connection.execute(insert, {"id": 3, "created": at(0), "body": body})
    found = database.rows(table.select().where(table.c.created == at(0)).order_by(table.c.id))
    assert found == [(number, at(0), body) for number in (1, 2, 3)]


def test_a_body_can_be_read_however_it_was_once_compressed():
    body = b'{"entry":"event","time":"2026-03-02T00:00:00Z","type":"START"}'
    with_the_common_text = bytes.fromhex("486a7a4d396dc3e34b23335d03635d0323147b50fc5d0b00345d1115")
    assert unpack(with_the_common_text) == unpack(zlib.compress(body)) == body


def test_a_write_is_not_saved_again_when_it_is_learned_nor_learned_again_after_a_restart(w):
    def night(number):
        nulls = {"email": number}
        w.run("orders", start=at(number, "02:00"), window=day(number - 1), rows=1000, nulls=nulls)

    for number in range(1, 6):
        night(number)
        w.restart()
    with written() as counts:
        night(6)
    assert counts["INSERT writes"] == 1
    (baseline,) = (one for one in load_state(w.database).baselines.values() if one.null_rates)
    assert baseline.null_rates["email"] == [0.001, 0.002, 0.003, 0.004, 0.005]


def test_a_write_that_is_measured_after_a_later_one_was_learned_is_learned_too(w):
    w.load(project({"name": "orders", "volume": True}, warehouses=[NAMESPACE]))

    def night(number, *, rows=None):
        w.run("orders", start=at(number, "02:00"), window=day(number - 1))
        if rows:
            w.answer(w.requests[-1], Measurement(WAREHOUSE, w.now, rows))
        w.restart()

    def learned():
        rows = load_state(w.database).baselines[Name(NAMESPACE, "orders"), WAREHOUSE].rows
        return sorted(count for counts in rows.values() for _, count in counts)

    night(1)
    night(2, rows=1002)
    night(3, rows=1003)
    assert learned() == [1002]
    w.answer(w.requests[0], Measurement(WAREHOUSE, w.now, 1001))
    night(4)
    assert learned() == [1001, 1002, 1003]
