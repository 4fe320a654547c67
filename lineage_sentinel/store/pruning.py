"""Decides what the store must keep, and prunes the rest once a day."""

import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, timedelta

from lineage_sentinel.backfill.bounds import Bounds, bounds_of
from lineage_sentinel.backfill.onset import pasts_of
from lineage_sentinel.backfill.scope import bounds_for
from lineage_sentinel.backfill.taint import Taint
from lineage_sentinel.background import Repeater
from lineage_sentinel.clock import Clock
from lineage_sentinel.config.project import Project
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.incidents import Incident, incident_label
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.state import Head
from lineage_sentinel.model.time import DAY, EPOCH, HOUR, MINUTE
from lineage_sentinel.store.checkpoints import Checkpoints
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.retention import LOG, EventSweep, HistorySweep, PruneMarks
from lineage_sentinel.store.view import View

logger = logging.getLogger(__name__)
CHECKPOINT_EVERY = 7 * DAY  # too low fills the store with copies; too high keeps events longer
FIRST_ROUND_AFTER = 2 * MINUTE  # a server that has just taken over has a backlog to see to
_WORK_FOR = 0.01  # seconds at a stretch, or one batch if that takes longer
_REST = 4  # times as long as the work took
_LONGEST_REST = 5  # seconds
MARGIN = 40 * DAY  # plans and reports look this far behind their start, for a monthly job's write
_WRITES_BEFORE = 202  # a retro tries its checks on the 200 before a fault, and on the one it read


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


class RetentionPins:
    """Incidents that ended `before` that time may go, with whatever only they need."""

    def __init__(
        self, snapshot: Snapshot, sweep: HistorySweep, before: datetime, pause: Callable[[], None]
    ) -> None:
        self._snapshot = snapshot
        self._sweep = sweep
        self._pause = pause
        self._writes_from: dict[Name, datetime] = {}
        self._region_from: dict[Name, datetime] = {}
        self.labels: set[str] = set()
        self.keys = {one.key for storm in snapshot.state.storms.values() for one in storm.alerts}
        self.spent = self._sort_incidents(before)
        self._keep_the_working_set()

    def writes_from(self, name: Name) -> datetime | None:
        return self._writes_from.get(self._snapshot.graph.canonical(name))

    def _sort_incidents(self, before: datetime) -> list[int]:
        ended: dict[int, Incident] = {}
        heirs: list[int | None] = []
        reports: list[Incident] = []
        for incident in self._sweep.every_incident():
            is_live = incident.id in self._snapshot.state.incidents.live
            if not is_live and incident.resolved_at and incident.resolved_at < before:
                ended[incident.id] = incident
                continue
            self._keep(incident)
            heirs.append(incident.merged_into)
            reports += [incident] if incident.found_by else []
        # A retro of what a person found names the alarm that was sounding at the time.
        heirs += (
            one.id
            for report in reports
            for one in ended.values()
            if one.opened_at <= report.opened_at <= (one.restored_at or report.opened_at)
        )
        while heirs:
            if kept := ended.pop(heirs.pop() or 0, None):
                self._keep(kept)
                heirs.append(kept.merged_into)
        return list(ended)

    def _keep(self, incident: Incident) -> None:
        catalog, write_history, graph = (
            self._snapshot.catalog,
            self._snapshot.write_history,
            self._snapshot.graph,
        )
        self.labels.add(incident_label(incident.id))
        self.keys.update(incident.keys, (alert.key for alert in incident.alerts))
        bounds = bounds_of(incident, catalog, write_history)
        start = min(_start(bounds), incident.opened_at)
        roots = set(map(graph.canonical, (incident.root.dataset, *incident.roots)))
        affected = (graph.canonical(one.dataset) for one in incident.affected)
        above = (parent for root in roots for parent in graph.parents(root))
        for dataset in {*roots, *affected, *above}:
            self._keep_leading_up_to(dataset, start)
        for root in roots:
            landed = [
                w.at for w in write_history.since(root) if w.at < start and w.job and not w.backfill
            ]
            self._keep_from(root, min(landed[-_WRITES_BEFORE:], default=start))
        for past in pasts_of(incident, catalog, write_history):
            furthest = past.points[min(past.widest.limit, len(past.points) - 1)]
            self._keep_from(past.dataset, furthest.at)
            for parent in write_history.inputs(past.first):
                self._keep_from(parent, start)
        self._keep_below(roots | bounds.seeds.keys(), start)
        if incident.resolved_at is None or incident.resolved_by:
            self._keep_the_repair(bounds)
        self._pause()

    def _keep_the_working_set(self) -> None:
        state = self._snapshot.state
        numbers = [hold.write for holds in state.holds.values() for hold in holds]
        for breach in state.breaches.values():
            numbers += filter(None, (breach.write, *(cause.write for cause in breach.causes)))
        for write in filter(None, map(state.writes.get, numbers)):
            self._keep_leading_up_to(self._snapshot.write_history.dataset_of(write), write.at)
        for backfill in state.backfills.values():
            bounds = bounds_for(
                backfill.scope, self._snapshot.catalog, self._snapshot.write_history
            )
            self._keep_below(bounds.seeds, _start(bounds))
            self._keep_the_repair(bounds)
            self._pause()

    def _keep_the_repair(self, bounds: Bounds) -> None:
        """A tainted run may have redone an old window, on which all later ones build."""
        taint = Taint(bounds.seeds, self._snapshot.catalog, self._snapshot.write_history).trace()
        for dataset, tainted_ranges in taint.ranges.items():
            if starts := [
                tainted.window.start for tainted in tainted_ranges.standing if tainted.window
            ]:
                self._keep_from(dataset, min(starts))

    def _keep_below(self, datasets: Iterable[Name], start: datetime) -> None:
        queue = list(datasets)
        while queue:
            dataset = queue.pop()
            if dataset not in self._region_from or start < self._region_from[dataset]:
                self._region_from[dataset] = start
                self._keep_from(dataset, start)
                queue += self._snapshot.graph.children_ever(dataset)

    def _keep_leading_up_to(self, dataset: Name, at: datetime) -> None:
        names = self._snapshot.graph.spellings(dataset)
        self._keep_from(dataset, self._sweep.write_before(names, at, _WRITES_BEFORE) or EPOCH)

    def _keep_from(self, dataset: Name, at: datetime) -> None:
        since = max(at, EPOCH) - MARGIN
        self._writes_from[dataset] = min(since, self._writes_from.get(dataset, since))


def _start(bounds: Bounds) -> datetime:
    seeds = (seed.since for seed in bounds.seeds.values())
    return min(bounds.onset, bounds.earliest or bounds.onset, *seeds)
