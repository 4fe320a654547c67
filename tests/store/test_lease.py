import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from lineage_sentinel.model.time import SECOND
from lineage_sentinel.store.lease import LEASE_TIME, FencedError, Lease
from tests.support.world import at


def fence(database, lease, position, new_position):
    with database.writing() as connection:
        lease.fence(connection, position, new_position)


def test_of_many_who_ask_at_once_one_gets_the_lease(database):
    leases = [Lease(database, lambda: at(0)) for _ in range(5)]
    with ThreadPoolExecutor(5) as pool:
        assert sum(pool.map(Lease.take, leases)) == 1


def test_a_holder_that_renews_keeps_its_epoch_until_it_lets_go(database):
    now = at(0)
    holder, standby = (Lease(database, lambda: now) for _ in range(2))
    for _ in range(5):
        assert holder.take()
        now += LEASE_TIME / 2
        assert not standby.take()
    standby.release()
    assert not standby.take()

    holder.release()
    assert standby.take()
    assert (holder.epoch, standby.epoch) == (1, 2)


def test_a_holder_that_stalled_is_fenced_once_another_takes_over(database):
    stalled, standby = Lease(database, lambda: at(0)), Lease(database, lambda: at(0) + LEASE_TIME)
    assert stalled.take()
    assert standby.take()

    with pytest.raises(FencedError):
        fence(database, stalled, 0, 1)
    assert not stalled.take()
    fence(database, standby, 0, 1)


def leave_lease(database, monkeypatch, process_space):
    """Takes the lease as a process that has since ended, and never lets it go."""
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        pass
    with monkeypatch.context() as patch:
        patch.setattr("lineage_sentinel.store.lease._process_space", lambda: process_space)
        patch.setattr("os.getpid", lambda: ended.pid)
        left = Lease(database, lambda: at(0))
    assert left.take()


def test_a_lease_left_on_another_machine_is_taken_once_it_lapses(database, monkeypatch):
    leave_lease(database, monkeypatch, "another-machine")
    now = at(0) + LEASE_TIME - SECOND
    standby = Lease(database, lambda: now)
    assert not standby.take()

    now += SECOND
    assert standby.take()
    fence(database, standby, 0, 1)


def test_a_lease_left_on_this_machine_is_taken_at_once(database, monkeypatch):
    monkeypatch.setattr("lineage_sentinel.store.lease._process_space", lambda: "this-machine")
    leave_lease(database, monkeypatch, "this-machine")
    assert Lease(database, lambda: at(0)).take()


def test_the_same_entries_cannot_be_committed_twice(database):
    lease = Lease(database, lambda: at(0))
    lease.take()
    fence(database, lease, 0, 5)
    with pytest.raises(FencedError):
        fence(database, lease, 0, 5)
