"""Commits, crashes and the engine's own bugs, on both kinds of store."""

import json
from contextlib import contextmanager

import pytest
import sqlalchemy as sa

from lineage_sentinel.engine.deadlines import Deadlines
from lineage_sentinel.engine.run_processor import RunProcessor
from lineage_sentinel.events.parse import parse_event
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.log import Tick
from lineage_sentinel.store import tables
from lineage_sentinel.store.driver import Driver
from lineage_sentinel.store.history import StoredHistory
from lineage_sentinel.store.lease import FencedError, Lease
from tests.support.world import NAMESPACE, at, event, project

PROMISES = [{"name": one, "namespace": NAMESPACE, "freshness": {"by": "09:00"}} for one in "ab"]


@pytest.fixture
def platform(world, database_url):
    """Tables `a` and `b` are due at 09:00, and each is worth a page."""
    return world(
        project(*PROMISES, reads=["a", "b"], digest_at="23:00"), url=database_url, live=True
    )


def landed(table):
    said = event("COMPLETE", f"build.{table}", table, at(0, "08:00"), [], [table])
    return at(0, "08:00"), parse_event(json.dumps(said).encode())


def stored(platform):
    """The roots of the stored notifications, and the receivers in the outbox."""
    told = StoredHistory(platform.database).notifications()
    with platform.database.reading() as connection:
        query = sa.select(tables.outbox.c.receiver).order_by(tables.outbox.c.id)
        return [one.root and one.root.name for one in told], connection.scalars(query).all()


def pages(platform):
    roots, receivers = stored(platform)
    assert receivers.count("pager") >= len([root for root in roots if root])
    return [root for root in roots if root]


@pytest.mark.parametrize("went_through", [False, True])
def test_a_failed_commit_loses_no_page_and_decides_none_twice(platform, monkeypatch, went_through):
    platform.log.append([landed("b"), (at(0, "09:30"), Tick())])
    writing = platform.database.writing

    @contextmanager
    def connection_lost():
        with writing() as connection:
            yield connection
            if not went_through:
                raise UnavailableError
        raise UnavailableError

    with monkeypatch.context() as patch:
        patch.setattr(platform.database, "writing", connection_lost)
        with pytest.raises(UnavailableError):
            platform.driver.step()
    assert pages(platform) == ["a"] * went_through

    platform.driver.step()
    assert pages(platform) == ["a"]
    assert stored(platform)[1].count("pager") == 1
    assert platform.log.lag().entries == 0


def test_an_engine_that_lost_its_lease_commits_nothing(platform):
    platform.log.append([landed("b"), (at(0, "09:30"), Tick())])
    standby = Lease(platform.database, lambda: at(1))
    assert standby.take()

    with pytest.raises(FencedError):
        platform.driver.step()
    assert stored(platform) == ([], [])

    Driver(platform.database, standby).step()
    assert pages(platform) == ["a"]


def test_entries_are_applied_once_each_whoever_appended_them(platform):
    platform.log.append([landed("b")])
    own = platform.log.append([(at(0, "09:30"), Tick())])

    assert [one.root.name for one in platform.driver.apply(own).notifications] == ["a"]
    assert platform.driver.apply(platform.log.read(0, 10)).notifications == []
    assert len(platform.writes("b")) == 1


def break_after_landing(monkeypatch, table, error):
    apply = RunProcessor.apply

    def faulty(self, said):
        apply(self, said)
        if said.run_id == table:
            raise error

    monkeypatch.setattr(RunProcessor, "apply", faulty)


def test_an_entry_that_raises_is_set_aside_and_the_rest_go_on(platform, monkeypatch):
    break_after_landing(monkeypatch, "c", ValueError("postgres://user:hunter2@db"))
    _, bad, *_ = platform.log.append([*map(landed, "bcd"), (at(0, "09:30"), Tick())])

    page, report = platform.driver.step().notifications

    assert page.root.name == "a"
    assert f"log entry {bad.position} was set aside: ValueError" in report.summary
    assert "hunter2" not in report.summary
    assert len(stored(platform)[1]) >= 2
    assert StoredHistory(platform.database).outcome(bad.position) is not None
    assert [len(platform.writes(table)) for table in "bcd"] == [1, 0, 1]
    assert platform.driver.step() is None


def test_an_entry_is_not_set_aside_because_the_store_is_out_of_reach(platform, monkeypatch):
    platform.log.append([landed("b")])
    with monkeypatch.context() as patch:
        break_after_landing(patch, "b", UnavailableError())
        with pytest.raises(UnavailableError):
            platform.driver.step()

    assert platform.driver.step().notifications == []
    assert len(platform.writes("b")) == 1


def test_a_timer_that_raises_is_skipped_and_the_rest_go_on(platform, monkeypatch):
    passed = Deadlines.passed

    def faulty(self, dataset):
        passed(self, dataset)
        if dataset.name == "a":
            raise KeyError("oops")

    monkeypatch.setattr(Deadlines, "passed", faulty)
    platform.restart()
    platform.log.append([(at(0, "09:30"), Tick()), landed("c")])

    page, report = platform.driver.step().notifications

    assert page.root.name == "b"
    assert "timer of a was skipped: KeyError" in report.summary
    assert len(platform.writes("c")) == 1


def test_a_deadline_that_once_raised_is_still_watched_the_next_day(platform, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Deadlines, "passed", lambda *_: 1 / 0)
        platform.restart()
        platform.log.append([landed("b"), (at(0, "09:30"), Tick())])
        platform.driver.step()
    platform.restart()

    platform.until(at(1, "09:30"))

    assert "a" in platform.paged
