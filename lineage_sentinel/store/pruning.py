"""Prunes the store while the lease is held."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta

from lineage_sentinel.background import Repeater
from lineage_sentinel.clock import Clock
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.state import Head
from lineage_sentinel.model.time import DAY, EPOCH, HOUR, MINUTE
from lineage_sentinel.store.checkpoints import Checkpoints
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.prune_marks import LOG, PruneMarks
from lineage_sentinel.store.retention import EventSweep, HistorySweep
from lineage_sentinel.store.retention_pins import MARGIN, RetentionPins
from lineage_sentinel.store.view import View

logger = logging.getLogger(__name__)
CHECKPOINT_EVERY = 7 * DAY  # too low fills the store with copies; too high keeps events longer
FIRST_ROUND_AFTER = 2 * MINUTE  # a server that has just taken over has a backlog to see to
_WORK_FOR = 0.01  # seconds at a stretch, or one batch if that takes longer
_REST = 4  # times as long as the work took
_LONGEST_REST = 5  # seconds


def prune(project: Project, database: Database, now: datetime, pause: Callable[[], None]) -> None:
    """One round. It may be cut short at any `pause`, and the next round carries on."""
    snapshot = View.load(project, database, as_served=True).snapshot
    state, retention = snapshot.state, project.retention
    if not state.head.live:
        return
    now = min(now, state.now)  # an engine that is behind still needs what it would have then
    checkpoints = Checkpoints(database)
    heads = checkpoints.heads()
    if not heads or state.now - heads[-1].now >= CHECKPOINT_EVERY:
        checkpoints.take(pause)
    start = next((one for one in reversed(heads) if now - one.now >= retention.events), Head())
    tried = {one.run for job in state.jobs.values() for one in job.tries}
    latest = {(one.job, one.run_id) for one in state.writes.live.values() if one.job and one.run_id}
    EventSweep(database, pause).run(start, tried, latest)

    # Running the log again reads the history behind it.
    horizon = min(_ago(now, retention.history), PruneMarks(database).of(LOG).at)
    sweep = HistorySweep(database, pause, horizon - MARGIN, horizon)
    if sweep.has_work():
        needs = RetentionPins(snapshot, sweep, horizon - MARGIN, pause)
        # Incidents go first, so that none is ever left without what its retro reads.
        sweep.incidents(needs.spent)
        sweep.notifications(needs.labels)
        sweep.outbox(needs.labels, needs.keys)
        for dataset in state.datasets:
            sweep.writes(dataset, needs.writes_from(dataset))
        sweep.digests()


def _ago(now: datetime, span: timedelta) -> datetime:
    return now - min(span, now - EPOCH)


class _StoppedError(Exception):
    """The lease is being given up."""


class Pruner:
    def __init__(self, project: Project, database: Database, clock: Clock) -> None:
        self._project = project
        self._database = database
        self._clock = clock
        self._thread = Repeater(
            "pruner",
            self._round,
            DAY.total_seconds(),
            on_error=_report,
            retry_after=HOUR.total_seconds(),
        )
        self._rested = 0.0

    def start(self) -> None:
        self._thread.start(after=FIRST_ROUND_AFTER.total_seconds())

    def stop(self) -> None:
        self._thread.stop()

    def _round(self) -> None:
        self._rested = time.monotonic()
        with suppress(_StoppedError):
            prune(self._project, self._database, self._clock(), self._pause)

    def _pause(self) -> None:
        """The slower the store answers, the longer it is left alone."""
        if (worked := time.monotonic() - self._rested) >= _WORK_FOR:
            self._thread.sleep(min(_REST * worked, _LONGEST_REST))
            self._rested = time.monotonic()
        if self._thread.is_stopping():
            raise _StoppedError


def _report(error: Exception) -> None:
    if isinstance(error, UnavailableError):
        logger.warning("pruning will be tried again in an hour: %s", error)
    else:
        logger.exception("pruning failed, and will be tried again in an hour")
