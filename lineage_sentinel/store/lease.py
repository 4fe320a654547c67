"""The right to run the engine. One holder has it at a time, and each taking starts a new epoch."""

import os
import time
import uuid
from datetime import datetime
from functools import cache
from pathlib import Path

import sqlalchemy as sa

from lineage_sentinel.clock import Clock
from lineage_sentinel.model.time import EPOCH, SECOND
from lineage_sentinel.store import tables
from lineage_sentinel.store.bulk import execute_many
from lineage_sentinel.store.database import Database

LEASE_TIME = 10 * SECOND  # too low loses the lease to a hiccup; too high delays a takeover
RENEW_EVERY = LEASE_TIME / 4
_LONG_LAPSED, _LOOKS = 3 * LEASE_TIME, 40
_CLAIM = sa.select(tables.progress.c.epoch, tables.progress.c.holder, tables.progress.c.held_until)
# Built once: it runs at every commit, and building it costs more than running it.
_MOVE = tables.progress.update().where(
    tables.progress.c.epoch == sa.bindparam("our_epoch"),
    tables.progress.c.position == sa.bindparam("old_position"),
)


class FencedError(Exception):
    """Another engine has taken over, so this one may commit nothing more."""


class Lease:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock
        self._holder = f"{_process_space() or 'unknown'} {os.getpid()} {uuid.uuid4().hex[:8]}"
        self._ours = tables.progress.c.holder == self._holder
        self._held_until = EPOCH
        self.epoch = 0

    @property
    def is_held(self) -> bool:
        """Judged by the clock alone, so it also turns false in a process that was frozen."""
        return self._clock() < self._held_until

    def is_taken(self, now: datetime) -> bool:
        """Whether another process has it."""
        _, holder, held_until = self._database.rows(_CLAIM)[0]
        return self._is_anothers(holder, held_until, now)

    def take(self) -> bool:
        """Take the lease if it is free, or keep it if it is ours."""
        now = self._clock()
        if now < self._held_until - LEASE_TIME + RENEW_EVERY:
            return True
        if self.is_taken(now):  # a standby must not queue for the row's lock
            self._held_until = EPOCH
            return False
        with self._database.writing() as connection:
            epoch, holder, held_until = connection.execute(_CLAIM.with_for_update()).one()
            if self._is_anothers(holder, held_until, now):
                self._held_until = EPOCH
                return False
            if holder != self._holder:
                epoch += 1
            claim = {"epoch": epoch, "holder": self._holder, "held_until": now + LEASE_TIME}
            connection.execute(tables.progress.update().values(claim))
        self.epoch, self._held_until = epoch, now + LEASE_TIME
        return True

    def renew(self) -> None:
        """Keep the lease if it is still ours. Safe beside the thread that runs the engine."""
        until = self._clock() + LEASE_TIME
        with self._database.writing() as connection:
            renewal = tables.progress.update().where(self._ours).values(held_until=until)
            is_ours = connection.execute(renewal).rowcount == 1
        self._held_until = until if is_ours else EPOCH

    def fence(self, connection: sa.Connection, position: int, new_position: int) -> None:
        """Move the engine's position, unless someone else has moved it or taken the lease."""
        values = {"our_epoch": self.epoch, "old_position": position, "position": new_position}
        if execute_many(connection, _MOVE, [values]) != 1:
            self._held_until = EPOCH
            raise FencedError

    def release(self) -> None:
        self._held_until = EPOCH
        with self._database.writing() as connection:
            connection.execute(tables.progress.update().where(self._ours).values(holder=None))

    def _is_anothers(self, holder: str | None, held_until: datetime, now: datetime) -> bool:
        return holder not in (None, self._holder) and held_until > now and not _has_died(holder)


def holders_time(database: Database, now: datetime) -> datetime | None:
    """The time of another process that still renews a lease which by `now` lapsed long ago."""
    _, holder, first = database.rows(_CLAIM)[0]
    if (
        holder is None
        or now - first < _LONG_LAPSED
        or _has_died(holder)
        or _is_this_process(holder)
    ):
        return None
    for _ in range(_LOOKS):
        time.sleep(1.5 * RENEW_EVERY.total_seconds() / _LOOKS)
        held_until: datetime = database.rows(_CLAIM)[0].held_until
        if held_until != first:
            return held_until - LEASE_TIME
    return None


def _is_this_process(holder: str) -> bool:
    return holder.split()[:2] == [_process_space() or "unknown", str(os.getpid())]


def _has_died(holder: str | None) -> bool:
    """Whether the holder ran on this machine and is gone, so that its lease is free at once."""
    space, pid, _ = str(holder).split()
    return space == _process_space() and not Path("/proc", pid).exists()


@cache
def _process_space() -> str | None:
    """An id shared by the processes that can see one another's pids. None except on Linux."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}/{Path('/proc/self/ns/pid').stat().st_ino}/{os.getuid()}"
    except OSError:
        return None
