"""Decides what the store must keep, and prunes the rest."""

from collections.abc import Callable, Iterable
from datetime import datetime
from itertools import chain

from lineage_sentinel.backfill.bounds import Bounds, bounds_of
from lineage_sentinel.backfill.onset import pasts_of
from lineage_sentinel.backfill.scope import bounds_for
from lineage_sentinel.backfill.taint import Taint
from lineage_sentinel.config.project import Project
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.incidents import Incident, incident_label
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.state import Head
from lineage_sentinel.model.time import DAY, END_OF_TIME, EPOCH
from lineage_sentinel.store import job_sql
from lineage_sentinel.store.catalogue_outbox import CatalogueOutbox
from lineage_sentinel.store.checkpoints import Checkpoints
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.retention import LOG, EventSweep, HistorySweep, PruneMarks
from lineage_sentinel.store.view import View

CHECKPOINT_EVERY = 7 * DAY  # too low fills the store with copies; too high keeps events longer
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
    old_enough = [head for head in heads if now - head.now >= retention.events]
    tried = {attempt.run for job in state.jobs.values() for attempt in job.tries}
    writes = state.writes.live.values()
    latest = {(write.job, write.run_id) for write in writes if write.job and write.run_id}
    EventSweep(database, pause).run(old_enough[-1] if old_enough else Head(), tried, latest)
    if snapshot.catalog.rules.keep_sql:
        job_sql.prune(database, now - MARGIN, {write.code for write in writes}, pause)
    else:
        job_sql.prune(database, END_OF_TIME, (), pause)
    if not project.has_catalogue:
        CatalogueOutbox(database).clear()

    # `what-if` runs the log again from its checkpoint, and reads the history before that.
    oldest_wanted = now - min(retention.history, now - EPOCH)
    whole_from = min(oldest_wanted, PruneMarks(database).of(LOG).at)
    sweep = HistorySweep(database, pause, whole_from - MARGIN, whole_from)
    if sweep.has_work():
        pins = RetentionPins(snapshot, sweep, whole_from - MARGIN, pause)
        # Incidents go first, so that none is ever left without what its retro reads.
        sweep.incidents(pins.expired)
        sweep.notifications(pins.labels)
        sweep.outbox(pins.labels, pins.keys)
        for dataset in chain(state.datasets, sweep.datasets_besides(state.datasets)):
            sweep.writes(dataset, pins.writes_from(dataset))
        sweep.digests()


class RetentionPins:
    """What must be kept, however old. Only incidents that ended `before` that time may go."""

    def __init__(
        self, snapshot: Snapshot, sweep: HistorySweep, before: datetime, pause: Callable[[], None]
    ) -> None:
        self._state, self._graph = snapshot.state, snapshot.graph
        self._catalog, self._history = snapshot.catalog, snapshot.write_history
        self._sweep = sweep
        self._pause = pause
        self._writes_from: dict[Name, datetime] = {}
        self._downstream_from: dict[Name, datetime] = {}
        self.labels: set[str] = set()
        self.keys = {alert.key for storm in self._state.storms.values() for alert in storm.alerts}
        self.expired = self._sort_incidents(before)
        self._keep_working_set()

    def writes_from(self, name: Name) -> datetime | None:
        return self._writes_from.get(self._graph.canonical(name))

    def _sort_incidents(self, before: datetime) -> list[int]:
        """Pins what the kept incidents need, and returns the numbers of the rest."""
        ended: dict[int, Incident] = {}
        linked: list[int | None] = []
        reported: list[Incident] = []
        for incident in self._sweep.every_incident():
            is_live = incident.id in self._state.incidents.live
            if not is_live and incident.resolved_at and incident.resolved_at < before:
                ended[incident.id] = incident
                continue
            self._keep(incident)
            linked.append(incident.merged_into)
            if incident.found_by:
                reported.append(incident)
        # The retro of a fault that a person reported names the incidents that were open then.
        linked += (
            other.id
            for report in reported
            for other in ended.values()
            if other.opened_at <= report.opened_at <= (other.restored_at or report.opened_at)
        )
        while linked:
            if kept := ended.pop(linked.pop() or 0, None):
                self._keep(kept)
                linked.append(kept.merged_into)
        return list(ended)

    def _keep(self, incident: Incident) -> None:
        history, graph = self._history, self._graph
        self.labels.add(incident_label(incident.id))
        self.keys.update(incident.keys, (alert.key for alert in incident.alerts))
        bounds = bounds_of(incident, history)
        start = min(_start(bounds), incident.opened_at)
        roots = set(map(graph.canonical, incident.all_roots))
        affected = (graph.canonical(table.dataset) for table in incident.affected)
        above = (parent for root in roots for parent in graph.parents(root))
        for dataset in {*roots, *affected, *above}:
            self._keep_leading_up_to(dataset, start)
        for root in roots:
            earlier = (write for write in history.since(root) if write.at < start)
            landed = [write.at for write in earlier if write.job and not write.backfill]
            self._keep_from(root, min(landed[-_WRITES_BEFORE:], default=start))
        for past in pasts_of(incident, history):
            furthest = past.points[min(past.widest.limit, len(past.points) - 1)]
            self._keep_from(past.dataset, furthest.at)
            for parent in history.inputs(past.first):
                self._keep_from(parent, start)
        self._keep_downstream(roots | bounds.seeds.keys(), start)
        if incident.resolved_at is None or incident.resolved_by:
            self._keep_for_backfill(bounds)
        self._pause()

    def _keep_working_set(self) -> None:
        state = self._state
        numbers = [hold.write for holds in state.holds.values() for hold in holds]
        for breach in state.breaches.values():
            numbers += filter(None, (breach.write, *(cause.write for cause in breach.causes)))
        for write in filter(None, map(state.writes.get, numbers)):
            self._keep_leading_up_to(self._history.dataset_of(write), write.at)
        for backfill in state.backfills.values():
            bounds = bounds_for(backfill.scope, self._history)
            self._keep_downstream(bounds.seeds, _start(bounds))
            self._keep_for_backfill(bounds)
            self._pause()

    def _keep_for_backfill(self, bounds: Bounds) -> None:
        """A tainted run may have redone an old window, on which all later ones build."""
        taint = Taint(bounds.seeds, self._history).trace()
        for dataset, ranges in taint.ranges.items():
            windows = filter(None, (tainted.window for tainted in ranges.standing))
            if starts := [window.start for window in windows]:
                self._keep_from(dataset, min(starts))

    def _keep_downstream(self, datasets: Iterable[Name], start: datetime) -> None:
        queue = list(datasets)
        while queue:
            dataset = queue.pop()
            if dataset not in self._downstream_from or start < self._downstream_from[dataset]:
                self._downstream_from[dataset] = start
                self._keep_from(dataset, start)
                queue += self._graph.children_ever(dataset)

    def _keep_leading_up_to(self, dataset: Name, at: datetime) -> None:
        names = self._graph.spellings(dataset)
        self._keep_from(dataset, self._sweep.write_before(names, at, _WRITES_BEFORE) or EPOCH)

    def _keep_from(self, dataset: Name, at: datetime) -> None:
        since = max(at, EPOCH) - MARGIN
        self._writes_from[dataset] = min(since, self._writes_from.get(dataset, since))


def _start(bounds: Bounds) -> datetime:
    seeds = (seed.since for seed in bounds.seeds.values())
    return min(bounds.onset, bounds.earliest or bounds.onset, *seeds)
