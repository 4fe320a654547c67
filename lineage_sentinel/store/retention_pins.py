"""What the store must keep, however old it is."""

from collections.abc import Callable, Iterable
from datetime import datetime

from lineage_sentinel.backfill.bounds import Bounds, bounds_of
from lineage_sentinel.backfill.onset import pasts_of
from lineage_sentinel.backfill.scope import bounds_for
from lineage_sentinel.backfill.taint import Taint
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.incidents import Incident, incident_label
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, EPOCH
from lineage_sentinel.store.retention import HistorySweep

MARGIN = 40 * DAY  # plans and reports look this far behind their start, for a monthly job's write
_WRITES_BEFORE = 202  # a retro tries its checks on the 200 before a fault, and on the one it read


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
        for dataset, tainted_ranges in taint.tainted_ranges.items():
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
