"""Long stretches of writes, as plans and reports read them."""

from datetime import timedelta

import pytest
import sqlalchemy as sa

from lineage_sentinel.model.time import EPOCH, Window
from lineage_sentinel.store import tables
from lineage_sentinel.store.history import HistoryQueries, StoredHistory
from lineage_sentinel.store.packing import is_packed
from tests.support.world import day, name, project

TABLES = [name("orders"), name("wide")]
LEFT_OUT = {"run_id", "batch", "measurements", "findings"}


@pytest.fixture
def week(world, database_url):
    """`orders` is judged, and changes its input midway. `wide` has writes that get packed."""
    w = world(project({"name": "orders", "volume": {"expected": 1000}}), url=database_url)
    many = [f"one_of_many_inputs_{number}" for number in range(60)]
    for number in range(7):
        w.run("orders", ["old" if number < 3 else "new"], rows=1000, window=day(number))
        w.run("wide", many, window=day(number) if number % 2 else None)
        w.wait(days=1)
    return w


def outlined(write):
    fields = {key: getattr(write, key) for key in set(write.__struct_fields__) - LEFT_OUT}
    return fields | {"awaiting": list(write.awaiting)}


def test_an_outline_says_all_that_its_write_does_but_for_the_bulk(week):
    history = StoredHistory(week.database)
    stored = week.database.rows(sa.select(sa.type_coerce(tables.writes.c.body, sa.LargeBinary)))

    outlines = history.outlines(TABLES, EPOCH)

    assert {is_packed(body) for (body,) in stored} == {True, False}
    assert {write.id: outlined(write) for write in outlines} == {
        write.id: outlined(write) for write in history.writes(TABLES, EPOCH)
    }


def test_a_period_holds_the_writes_at_both_its_ends(week):
    times = [write.at for write in week.writes("orders")]
    period, orders = Window(times[1], times[4]), name("orders")
    queries = HistoryQueries(week.database)

    assert len(StoredHistory(week.database).outlines([orders], *period)) == 4
    assert sorted(queries.write_times(period, [orders])[orders]) == times[1:5]
    assert queries.tallies(period, [orders]) == {orders: [(["volume"], 4)]}
    later = Window(times[1] + timedelta.resolution, times[4])
    assert queries.count_writes(later, [orders], at_most=10) == 3


def test_counting_stops_at_the_limit(week):
    queries = HistoryQueries(week.database)

    assert queries.count_writes(Window(EPOCH, week.now), TABLES, at_most=5) == 5
