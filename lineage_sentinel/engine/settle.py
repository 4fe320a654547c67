"""After each entry or timer: from what has changed, to pages. `model/changes.py` has the fields."""

from collections.abc import Callable
from dataclasses import dataclass

from lineage_sentinel.checks.requests import locate, profile_for
from lineage_sentinel.engine.deadlines import DEADLINE, Deadlines
from lineage_sentinel.engine.judging import Judging
from lineage_sentinel.engine.locating import Locating
from lineage_sentinel.engine.monitored_paths import MonitoredPaths
from lineage_sentinel.engine.onset_search import OnsetSearch
from lineage_sentinel.engine.polling import Polling
from lineage_sentinel.engine.sources import Sources
from lineage_sentinel.engine.stalled_sources import StalledSources
from lineage_sentinel.engine.sweeps import Sweeps
from lineage_sentinel.engine.tracing import Tracing
from lineage_sentinel.incidents.manager import IncidentManager
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model.changes import Changes
from lineage_sentinel.model.findings import Fault
from lineage_sentinel.model.incidents import Breach
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.model.writes import Write
from lineage_sentinel.quarantine.holds import Quarantine
from lineage_sentinel.rootcause.explain import explain
from lineage_sentinel.rootcause.explanation import RootSearch
from lineage_sentinel.rootcause.job_progress import JobProgress
from lineage_sentinel.rootcause.probes import Probe, probes_wanted

PAGE_DELAY = Timer("hold")


@dataclass
class Settling(UsesSnapshot):
    _progress: JobProgress
    _incidents: IncidentManager
    _judging: Judging
    _deadlines: Deadlines
    _polling: Polling
    _sources: Sources
    _sweeps: Sweeps
    _tracing: Tracing
    _onset_search: OnsetSearch
    _locating: Locating

    def __post_init__(self) -> None:
        super().__post_init__()
        self._stalled = StalledSources(self._snapshot)
        self._mapping_version = self._graph.mapping_version
        self._graph_version = self._graph.version
        self._paths = MonitoredPaths(self._snapshot)
        self._stages: list[Callable[[Changes], None]] = [
            self._follow_graph,
            self._watch_datasets,
            self._tracing.watch_writes,
            self._explain,
            self._incidents.splitter.group_common_causes,
            self._incidents.splitter.split_cleared_roots,
            self._incidents.assigner.file,
            self._incidents.assigner.drop_former_roots,
            self._incidents.status.update_status,
            self._locating.note_onsets,
            self._incidents.pager.alert,
            self._incidents.note_blamed,
            self._schedule_delayed_pages,
            self._schedule_tracing,
        ]

    def settle(self) -> None:
        while True:
            changes = self._state.changes
            for stage in self._stages:
                stage(changes)
            # Splitting an incident can leave breaches to be explained again.
            self._state.changes = Changes(unexplained=changes.unexplained)
            if not changes.unexplained:
                return

    def _follow_graph(self, changes: Changes) -> None:
        graph, catalog, timers = self._graph, self._catalog, self._state.timers
        is_remapped = graph.mapping_version != self._mapping_version
        moved = self._paths.moved(everywhere=is_remapped)
        changes.datasets += moved
        if is_remapped or any(catalog.contract(name).monitor is None for name in moved):
            self._incidents.follow_names()
            Quarantine(self._snapshot).follow_contracts()
        if is_remapped:
            unwatched = (name for name in graph.datasets if Timer(DEADLINE, name) not in timers)
            changes.datasets += unwatched
        if graph.version != self._graph_version:
            self._incidents.follow_lineage()
        self._mapping_version, self._graph_version = graph.mapping_version, graph.version

    def _watch_datasets(self, changes: Changes) -> None:
        for dataset in map(self._graph.canonical, changes.datasets):
            self._deadlines.watch(dataset)
            self._polling.watch(dataset)
            self._sweeps.watch(dataset)

    def _explain(self, changes: Changes) -> None:
        if not changes.unexplained:
            return
        self._explain_each()
        if any(cause.unconfirmed for breach in changes.explained for cause in breach.causes):
            # Breaches that were waiting for such a sibling can now share its root.
            changes.delayed.clear()
            self._incidents.breaches.explain_delayed()
            self._explain_each()

    def _explain_each(self) -> None:
        """One by one, since each sees the causes of those before it, and their probes."""
        breaches, search = self._incidents.breaches, RootSearch(self._snapshot, self._progress)
        # A test of no known kind may be explained by what the others turn out to be caused by.
        for breach in sorted(breaches.take_unexplained(), key=_turn):
            explanation = explain(breach, search)
            awaited = self._sources.awaited_by(breach, explanation.visited)
            for probe in probes_wanted(breach, explanation, self._snapshot):
                if probe.dataset not in awaited:
                    self._request(probe)
                explanation.outstanding = True
            if awaited or (breach.is_absence and self._sweeps.is_under_way(breach.dataset)):
                explanation.outstanding = True
            is_final = not (explanation.outstanding and self._may_wait(breach))
            if is_final and not awaited and (stalled := self._stalled.behind(explanation.causes)):
                for late in stalled:
                    breaches.open(late)
                    breaches.accept(late, explain(late, search))
                explanation = explain(breach, search)
            breaches.accept(breach, explanation)

    def _may_wait(self, breach: Breach) -> bool:
        return breach.page_delayed_until is not None and breach.page_delayed_until > self._state.now

    def _request(self, probe: Probe) -> None:
        (dataset, write), catalog = probe, self._catalog
        if not isinstance(write, Write):
            write = self._judging.imply(dataset, write, None)
            write.during_breach = True
        write.was_probed = True
        request = locate(dataset, write, catalog)
        request.profile = profile_for(dataset, request.dataset, catalog)
        request.profile.all_nulls = request.urgent = True
        request.partitions = None
        self._state.ask(request, write)

    def _schedule_delayed_pages(self, changes: Changes) -> None:
        if changes.delayed or changes.dirty_incidents:
            times = (breach.page_delayed_until for breach in self._state.breaches.delayed())
            self._state.timers.set(PAGE_DELAY, min(filter(None, times), default=None))

    def _schedule_tracing(self, changes: Changes) -> None:
        """On timers, so that reading the history cannot hold up or undo a page."""
        for incident in filter(None, map(self._state.incidents.get, changes.spreading)):
            self._tracing.schedule_impact(incident)
            self._onset_search.schedule(incident)
            self._locating.schedule(incident)
        for number in changes.mending:
            self._tracing.schedule_taint(number)


def _turn(breach: Breach) -> tuple[bool, bool]:
    return not breach.write, bool(breach.write) and breach.finding.fault is Fault.UNKNOWN
