"""When each consumer was served wrong or late data by an incident."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache

from lineage_sentinel.backfill.bounds import Bounds
from lineage_sentinel.backfill.exposure import served
from lineage_sentinel.backfill.scope import bounds_for, scope_of
from lineage_sentinel.backfill.taint import Taint
from lineage_sentinel.backfill.taint_index import TaintedRange
from lineage_sentinel.checks.freshness import calendar_of
from lineage_sentinel.config.routing import Consumer
from lineage_sentinel.lineage.graph import reachable
from lineage_sentinel.lineage.write_history import in_order
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, EPOCH, HOUR, Window, joined
from lineage_sentinel.model.writes import Write
from lineage_sentinel.reports.report import ReportContext

_WRITES_A_REPORT = 25_000  # too low turns figures into estimates; too high makes reports slow
_DATING_COST = 3  # a root's writes are read whole, and some are judged again
_TABLE_COST = 5  # in writes
_LONGEST_CYCLE = 35 * DAY

Periods = dict[str, list[Window]]  # by consumer, in clock time


@dataclass
class ImpactPeriods:
    incident: Incident
    bounds: Bounds
    wrong: Periods = field(default_factory=dict)
    late: Periods = field(default_factory=dict)  # past a promised deadline
    missing: Periods = field(default_factory=dict)  # never written, or built without an input
    is_estimate: bool = False

    @property
    def periods(self) -> Periods:
        kinds = (self.wrong, self.late, self.missing)
        found: Periods = {}
        for name in sorted({name for kind in kinds for name in kind}):
            found[name] = joined(period for kind in kinds for period in kind.get(name, ()))
        return found


def hours_in(periods: Iterable[Window], within: Window | None = None) -> float:
    """Time that two periods share counts once."""
    total = 0.0
    for start, end in joined(periods):
        first, last = (max(start, within.start), min(end, within.end)) if within else (start, end)
        total += max((last - first) / HOUR, 0)
    return total


class Tracer:
    """Follows taint write by write, until one report has read its share of the history."""

    def __init__(self, context: ReportContext) -> None:
        self._context = context
        self._catalog, self._graph = context.catalog, context.graph
        self._allowance = _WRITES_A_REPORT
        readers = ((name, self._catalog.readers(name)) for name in self._graph.datasets)
        self.readers: dict[Name, tuple[Consumer, ...]] = {n: some for n, some in readers if some}
        self._feeding = set(reachable(self.readers, self._graph.datasets.predecessors))
        feeding, children = self._feeding, self._graph.children_ever
        self._feeding_below = cache(lambda name: feeding.intersection(children(name)))

    def trace_all(self, incidents: list[Incident]) -> list[ImpactPeriods]:
        """The smallest first, so that one giant does not turn all the others into estimates."""
        regions = {incident.id: self._region(incident) for incident in incidents}
        ordered = sorted(incidents, key=lambda incident: (len(regions[incident.id]), -incident.id))
        found = {incident.id: self._trace(incident, regions[incident.id]) for incident in ordered}
        return [found[incident.id] for incident in incidents]

    def times_tainted(self, incident: Incident, dataset: Name) -> list[Window]:
        """When its taint was in the dataset. With too many writes to trace: until it resolved."""
        snapshot, now = self._context.snapshot, self._context.now
        roots = self._roots(incident)
        estimate = [Window(incident.root.since, incident.resolved_at or now)]
        region = self._graph.with_downstream(roots) & {dataset, *self._graph.upstream(dataset)}
        if not self._affords(roots, Window(EPOCH, now), _DATING_COST):
            return estimate
        seeds = bounds_for(scope_of(incident, snapshot.state), snapshot.write_history).seeds
        since = min((seed.since for seed in seeds.values()), default=now)
        if not self._affords(region, Window(since, now)):
            return estimate
        writes = self._outlines(region | seeds.keys(), since, now)
        taint = Taint(seeds, snapshot.write_history, writes).trace()
        ranges = served(taint, dataset, self._catalog)
        return [Window(tainted.since, tainted.until or now) for tainted in ranges]

    def _trace(self, incident: Incident, region: set[Name]) -> ImpactPeriods:
        snapshot, now = self._context.snapshot, self._context.now
        end = min(incident.resolved_at or now, now)
        bounds = Bounds(incident.root.since, incident.restored_at)
        if self._affords(self._roots(incident), Window(EPOCH, now), _DATING_COST):
            bounds = bounds_for(scope_of(incident, snapshot.state), snapshot.write_history)
        impact = ImpactPeriods(incident, bounds)
        self._add_lateness(impact, end)
        since = min((seed.since for seed in bounds.seeds.values()), default=bounds.onset)
        if bounds.seeds and self._affords(region, Window(since, end)):
            writes = self._outlines(region | bounds.seeds.keys(), since, end)
            taint = Taint(bounds.seeds, snapshot.write_history, writes).trace()
            for dataset in self.readers.keys() & taint.region:
                for tainted in served(taint, dataset, self._catalog):
                    self._add_tainted(impact, dataset, tainted, end)
        elif not incident.root.is_lateness:
            for dataset in self.readers.keys() & region:
                impact.is_estimate = True
                self._add(impact.wrong, dataset, Window(bounds.onset, end))
        impact.wrong = {name: joined(periods) for name, periods in impact.wrong.items()}
        return impact

    def _add_tainted(
        self, impact: ImpactPeriods, dataset: Name, tainted: TaintedRange, end: datetime
    ) -> None:
        """Absent data is not missed until due."""
        end = min(tainted.until or end, end)
        if not tainted.missing:
            self._add(impact.wrong, dataset, Window(tainted.since, end))
        elif tainted.write or self._catalog.contract(dataset).freshness is None:
            start = max(tainted.since, impact.bounds.onset)
            self._add(impact.missing, dataset, Window(start, end))

    def _add_lateness(self, impact: ImpactPeriods, end: datetime) -> None:
        """A table that promises no freshness is taken to be late while one above it is."""
        for entry in impact.incident.affected:
            if entry.was_late:
                late = self._graph.canonical(entry.dataset)
                start = self._overdue_from(late, entry.since)
                period = Window(start, min(entry.until or end, self._context.now))
                for dataset in reachable([late], self._readers_with_no_deadline):
                    self._add(impact.late, dataset, period)

    def _readers_with_no_deadline(self, dataset: Name) -> list[Name]:
        below = self._feeding.intersection(self._graph.children(dataset))
        return [name for name in below if self._catalog.contract(name).freshness is None]

    def _overdue_from(self, dataset: Name, since: datetime) -> datetime:
        """A breach that was foreseen dates from the forecast. Nobody waited until the deadline."""
        calendar = calendar_of(dataset, self._catalog)
        if calendar is None:
            return since
        names, before = self._graph.spellings(dataset), Window(since - _LONGEST_CYCLE, since)
        landings = self._context.history_queries.write_times(before, names).values()
        deadline = calendar.unmet(since, max(map(max, landings), default=None))
        return max(since, deadline.due) if deadline else since

    def _add(self, periods: Periods, dataset: Name, period: Window) -> None:
        if period.start < period.end:
            for consumer in self.readers.get(dataset, ()):
                periods.setdefault(consumer.name, []).append(period)

    def _roots(self, incident: Incident) -> set[Name]:
        return set(map(self._graph.canonical, incident.all_roots))

    def _region(self, incident: Incident) -> set[Name]:
        """The tables between its roots and any consumer."""
        return set(reachable(self._roots(incident) & self._feeding, self._feeding_below))

    def _affords(self, datasets: set[Name], period: Window, cost: int = 1) -> bool:
        price = len(datasets) * _TABLE_COST
        if price > self._allowance:
            return False
        names = (name for dataset in datasets for name in self._graph.spellings(dataset))
        too_many = (self._allowance - price) // cost + 1
        price += cost * self._context.history_queries.count_writes(period, names, too_many)
        if price > self._allowance:
            return False
        self._allowance -= price
        return True

    def _outlines(
        self, region: set[Name], since: datetime, end: datetime
    ) -> dict[Name, list[Write]]:
        found: dict[Name, list[Write]] = {dataset: [] for dataset in region}
        known_as = {name: dataset for dataset in region for name in self._graph.spellings(dataset)}
        for write in self._context.history.outlines(list(known_as), since, end):
            found[known_as[write.dataset]].append(write)
        return {dataset: sorted(writes, key=in_order) for dataset, writes in found.items()}
