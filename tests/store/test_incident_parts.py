"""An incident's record stays small however wide it is, and every reader gets all of it."""

import random
from copy import deepcopy

import pytest
import sqlalchemy as sa

from lineage_sentinel.model.commands import Resolve
from lineage_sentinel.model.time import EPOCH
from lineage_sentinel.store import incident_parts, tables
from lineage_sentinel.store.checkpoints import Checkpoints
from lineage_sentinel.store.database import encode, throwaway_store
from lineage_sentinel.store.following import Follower
from lineage_sentinel.store.history import StoredHistory
from lineage_sentinel.store.records import load_state
from lineage_sentinel.store.retention import HistorySweep
from tests.store.test_following import rules, something_happens
from tests.store.test_written_once import written
from tests.support.world import dataset, event, project

BODY = sa.select(tables.incidents.c.body)


@pytest.fixture
def w(world, database_url):
    return world(project({"name": "*", "volume": {"expected": 1000}}), url=database_url, live=True)


def load(w, tables, rows):
    outputs = [dataset(f"t{number}", rows=rows) for number in tables]
    w.wait(minutes=1)
    w.send(event("COMPLETE", "load", w.new_run(), w.now, [], outputs))
    w.wait(minutes=5)
    return w.snapshot.state.incidents.get(1)


def parts(w):
    return w.database.rows(tables.incident_parts.select())


def test_the_record_does_not_grow_with_the_tables(w):
    load(w, range(120), 10)
    size = len(w.database.scalar(BODY))
    incident = load(w, range(360), 10)
    assert len(incident.affected) == len(incident.root_faults) == 360
    assert len(w.database.scalar(BODY)) < 1.05 * size


def test_a_change_at_one_table_writes_only_its_parts(w):
    load(w, range(360), 10)
    w.restart()
    with written() as counts:
        load(w, [250], 20)
    assert 0 < counts["INSERT incident_parts"] <= 5 < len(parts(w)) / 2


def test_every_reader_gets_all_of_it(w):
    follower, checkpoints = Follower(w.database), Checkpoints(w.database)
    load(w, range(110), 10)
    follower.snapshot(w.project.rules)
    incident, history = load(w, range(210), 10), StoredHistory(w.database)
    assert [history.incident(1)] == history.incidents() == [incident]
    assert load_state(w.database).incidents.live == {1: incident}
    assert follower.snapshot(w.project.rules).state.incidents.live == {1: incident}
    assert list(HistorySweep(w.database, list, EPOCH, EPOCH).every_incident()) == [incident]

    checkpoints.take(list)
    as_it_was = deepcopy(incident)
    load(w, range(210), 1000)
    with throwaway_store() as scratch:
        state = checkpoints.unpack(checkpoints.heads()[0], scratch, load_state)
        assert state.incidents.live == {1: as_it_was}


def test_it_leaves_the_working_set_whole_and_leaves_no_parts(w):
    load(w, range(110), 10)
    incident = load(w, range(110), 1000)
    w.command(Resolve("ops", "INC-1", "mended"))
    w.wait(days=60)
    load(w, [0], 1000)
    w.wait(hours=2)
    assert not w.snapshot.state.incidents.live and not parts(w)
    assert StoredHistory(w.database).incident(1).affected == incident.affected


def test_a_record_that_was_stored_whole_is_parted_when_it_is_next_saved(w):
    incident = load(w, range(110), 10)
    with w.database.writing() as connection:
        connection.execute(tables.incident_parts.delete())
        connection.execute(tables.incidents.update().values(body=encode(incident)))
    w.restart()
    assert w.snapshot.state.incidents.live == {1: incident}

    incident = load(w, [0], 20)
    assert parts(w) and load_state(w.database).incidents.live == {1: incident}


@pytest.mark.parametrize("seed", range(2))
def test_parts_follow_every_kind_of_change(world, seed, monkeypatch):
    monkeypatch.setattr(incident_parts, "ITEMS", 1)
    w, rng = world(rules(), live=True), random.Random(seed)
    for step in range(150):
        something_happens(w, rng)
        assert load_state(w.database).incidents.live == w.snapshot.state.incidents.live, step
        if step % 40 == 0:
            w.restart()
    assert parts(w)
