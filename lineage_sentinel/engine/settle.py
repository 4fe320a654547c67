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
from lineage_sentinel.model.incidents import Breach, BreachKey
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.model.writes import Write
from lineage_sentinel.quarantine.holds import Quarantine
from lineage_sentinel.rootcause.explain import explain
from lineage_sentinel.rootcause.explanation import RootSearch
from lineage_sentinel.rootcause.job_progress import JobProgress
from lineage_sentinel.rootcause.probes import Probe, probes_wanted
from lineage_sentinel.rootcause.thresholds import CROWD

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
        self._paths = MonitoredPaths(self._snapshot)
        self._graph.take_news()  # the state has been settled with all that it holds
        self._stages: list[Callable[[Changes], None]] = [
            self._follow_graph,
            self._watch_datasets,
            self._tracing.watch_writes,
        ]
        self._incident_stages: list[Callable[[Changes], None]] = [
            self._explain,
            self._incidents.splitter.group_common_causes,
            self._incidents.splitter.split_cleared_roots,
            self._incidents.assigner.file,
            self._incidents.assigner.drop_former_roots,
            self._incidents.status.update_status,
            self._locating.note_onsets,
            self._incidents.pager.alert,
            self._schedule_delayed_pages,
            self._schedule_tracing,
        ]

    def settle(self) -> None:
        while True:
            changes = self._state.changes
            for stage in self._stages:
                stage(changes)
            if not changes.concerns_incidents:
                changes.datasets.clear()
                changes.writes.clear()
                return
            for stage in self._incident_stages:
                stage(changes)
            # Splitting an incident can leave breaches to be explained again.
            self._state.changes = Changes(unexplained=changes.unexplained)
            if not changes.unexplained:
                return

    def _follow_graph(self, changes: Changes) -> None:
        graph, timers = self._graph, self._state.timers
        if (news := graph.take_news()) is None:
            return
        remapped = list(graph.datasets) if news.is_rebuilt else sorted(news.remapped)
        rewired = [*remapped, *news.rewired]
        moved = self._paths.moved(rewired)
        changes.datasets += moved
        unmonitored = [name for name in moved if self._catalog.contract(name).monitor is None]
        if news.is_rebuilt or remapped or unmonitored:
            names = None if news.is_rebuilt else [*remapped, *unmonitored]
            self._incidents.follow_names(names)
            Quarantine(self._snapshot).follow_contracts(names)
        known = (name for name in remapped if name in graph.datasets)
        changes.datasets += (name for name in known if Timer(DEADLINE, name) not in timers)
        self._incidents.follow_lineage(rewired, [*remapped, *news.cut_off])

    def _watch_datasets(self, changes: Changes) -> None:
        for dataset in map(self._graph.canonical, changes.datasets):
            self._deadlines.watch(dataset)
            self._polling.watch(dataset)
            self._sweeps.watch(dataset)

    def _explain(self, changes: Changes) -> None:
        if not changes.unexplained:
            return
        self._explain_each()
        if len(self._state.breaches.delayed()) > CROWD:
            changes.unexplained |= self._waiting_for_the_same(changes)
            self._explain_each()
        elif any(cause.unconfirmed for breach in changes.explained for cause in breach.causes):
            # Breaches that were waiting for such a sibling can now share its root.
            self._incidents.breaches.explain_delayed()
            self._explain_each()

    def _waiting_for_the_same(self, changes: Changes) -> set[BreachKey]:
        """Those of a crowd whose scouts have had their news, or whose root is about to page."""
        breaches, incidents = self._state.breaches, self._state.incidents
        delayed = breaches.delayed()
        datasets = {name for name, keys in changes.scouts.items() if not delayed >= set(keys)}
        for cause in (cause for breach in changes.explained for cause in breach.causes):
            roots = [cause.dataset, *(suspect.dataset for suspect in cause.suspects)]
            is_known = incidents.broken_at(cause.dataset) or any(
                map(incidents.suspecting, cause.suspects)
            )
            datasets.update(() if is_known else roots)
        return {key for dataset in datasets for key in breaches.delayed_for(dataset)}

    def _explain_each(self) -> None:
        """Then those that took their causes from one of them, before anything is filed."""
        breaches, search = self._incidents.breaches, RootSearch(self._snapshot, self._progress)
        self._explain_in_turn(breaches.take_unexplained(), search)
        for _ in range(len(self._state.breaches)):  # only a cycle could go on for longer
            if not (followers := breaches.take_followers()):
                break
            self._explain_in_turn(followers, search)

    def _explain_in_turn(self, unexplained: list[Breach], search: RootSearch) -> None:
        """One by one, since each sees the causes of those before it, and their probes."""
        breaches = self._incidents.breaches
        # A test of no known kind may be explained by what the others turn out to be caused by.
        for breach in sorted(unexplained, key=_turn):
            explanation = explain(breach, search)
            awaited = self._sources.awaited_by(breach, explanation.visited)
            for probe in probes_wanted(breach, explanation, self._snapshot):
                if probe.dataset not in awaited:
                    self._request(probe)
                    search.writes_changed()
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
            self._state.timers.set(PAGE_DELAY, self._state.breaches.first_delay_ends())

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
