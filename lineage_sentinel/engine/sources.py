"""Sources that send no events are looked at when a run reads them. A change implies a write."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from lineage_sentinel.checks import sources
from lineage_sentinel.engine.judging import Judging
from lineage_sentinel.engine.source_writes import SourceWrites
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model.events import Event
from lineage_sentinel.model.findings import Fault
from lineage_sentinel.model.incidents import Breach
from lineage_sentinel.model.log import Measured
from lineage_sentinel.model.measurements import METADATA
from lineage_sentinel.model.metadata import TableState
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.sources import Look, SourceWatch
from lineage_sentinel.model.time import EPOCH, HOUR
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.rootcause import thresholds

LOOK = "look"
LOST_AFTER = 6 * HOUR  # a request that has had no answer no longer keeps others from being asked


@dataclass
class Sources(UsesSnapshot):
    _judging: Judging

    def __post_init__(self) -> None:
        super().__post_init__()
        self._writes = SourceWrites(self._snapshot, self._judging)
        watches = self._state.sources.items()
        self._asked = {watch.look.request: name for name, watch in watches if watch.look}

    def read(self, said: Event, at: datetime) -> None:
        """A run that began `at` has read its inputs, and whatever lies behind them."""
        if not (self._state.head.live and self._catalog.rules.warehouses):
            return
        for dataset in self._tables_read(said):
            if not sources.is_watched(dataset, self._catalog):
                continue
            watch = self.watch_of(dataset)
            watch.read_at = max(at, watch.read_at or at)
            if self._is_seen(dataset, at, said.parent_id, watch):
                continue
            watch.batch, watch.owed_since = said.parent_id, min(at, watch.owed_since or at)
            self.due(dataset)

    def due(self, dataset: Name) -> None:
        """Takes the look that is owed, as soon as the pace allows."""
        watch, now = self.watch_of(dataset), self._state.now
        if watch.owed_since is None or self._is_under_way(watch):
            return
        burst = (thresholds.LOOKS_AT_ONCE - 1) * thresholds.LOOK_EVERY
        if watch.paced_until and watch.paced_until - burst > now:
            self._state.timers.set(Timer(LOOK, dataset), watch.paced_until - burst)
        else:
            self._ask(dataset, watch)

    def look(self, dataset: Name, since: datetime) -> None:
        """Though no run has read it. What has changed is dated from `since`."""
        watch = self.watch_of(dataset)
        if not self._is_under_way(watch):
            watch.owed_since = min(since, watch.owed_since or since)
            self.due(dataset)

    def has_looked_at(self, dataset: Name) -> bool:
        watch = self._state.sources.get(dataset)
        return bool(watch and watch.write) and sources.is_watched(dataset, self._catalog)

    def look_now(self, dataset: Name, *, is_probe: bool = False) -> bool:
        """For a page that waits. Returns whether an answer will come."""
        watch = self.watch_of(dataset)
        if not self._is_under_way(watch):
            watch.owed_since = watch.owed_since or (watch.read_at if is_probe else None)
            self._ask(dataset, watch, is_urgent=True, is_probe=is_probe)
        return watch.look is not None

    def awaited_by(self, breach: Breach, visited: set[Name]) -> list[Name]:
        """The sources at or above a breach whose look is still to come. It asks for any that the
        page should wait for."""
        awaited, is_late = [], breach.finding.fault is Fault.LATE
        for dataset in sorted(name for name in visited if name in self._state.sources):
            if not sources.is_watched(dataset, self._catalog):
                continue
            watch, is_below = self._state.sources[dataset], dataset != breach.dataset
            if is_below and not is_late:
                if not breach.causes:
                    self._writes.breached_below(dataset, breach)
                if breach.page_delayed_until and _is_unseen(watch.read_at, watch):
                    self.look_now(dataset, is_probe=True)
            if is_below != is_late and (self._is_under_way(watch) or watch.owed_since):
                awaited.append(dataset)
        return awaited

    def answered(self, answer: Measured) -> Name | None:
        """Returns the source that was asked about."""
        dataset = self._asked.pop(answer.request, None)
        if dataset is None:
            return None
        watch = self.watch_of(dataset)
        look, watch.look = watch.look, None
        assert look is not None
        taken = {measurement.source: measurement for measurement in answer.measurements}
        state = taken[METADATA].state if METADATA in taken else None
        if state is not None and state.is_locked:
            self._again(dataset, watch, look, self._state.now + thresholds.LOAD_SETTLES)
            return dataset
        watch.looked_at = look.asked_at
        if taken and sources.is_watched(dataset, self._catalog):
            has_changed = self._writes.enter(dataset, watch, look, taken)
            self._note_load(dataset, watch, state, has_changed)
            self._note_build(dataset, watch, look)
            watch.measured, watch.change = deepcopy(state), None
            if state and state.lags and look.read_at and taken.keys() == {METADATA}:
                shown_by = look.read_at + thresholds.METADATA_LAG
                if look.asked_at < shown_by:
                    self._again(dataset, watch, look, shown_by)
                    return dataset
        self.due(dataset)
        return dataset

    def saw(self, dataset: Name, state: TableState, after: datetime) -> None:
        """Notes its state, and a load if that shows one. It was as last seen until `after`."""
        watch, now = self.watch_of(dataset), self._state.now
        if state.is_locked:
            return
        if watch.state is None:
            if state.changed_at and state.rows != 0:
                self._landed(dataset, min(state.changed_at, now))
        elif sources.was_loaded(watch.last_listed or watch.state, state):
            is_dated = state.changed_at is not None and after <= state.changed_at <= now
            self._landed(dataset, state.changed_at if is_dated and state.changed_at else now)
        if state.token:
            watch.last_listed = None
        elif watch.state and watch.state.token:
            watch.last_listed = watch.state
        watch.state = state

    def watch_of(self, dataset: Name) -> SourceWatch:
        """To be changed."""
        watches = self._state.sources
        return watches.save(dataset, watches.get(dataset) or SourceWatch(self._state.now))

    def _tables_read(self, said: Event) -> Iterable[Name]:
        graph, names = self._graph, [ref.name for ref in said.inputs]
        for output in said.outputs:
            names += (*(output.inputs or ()), *graph.declared_inputs(graph.canonical(output.name)))
        return dict.fromkeys(
            t for name in names for t in reads.behind(graph.canonical(name), graph)
        )

    def _is_seen(self, dataset: Name, at: datetime, batch: str | None, watch: SourceWatch) -> bool:
        """Whether a look that has been asked for stands for this read too."""
        latest = self._history.latest(dataset)
        is_later = at > (watch.looked_at or EPOCH)
        if is_later and latest and watch.write and latest.id > watch.write and not watch.look:
            return False  # a test has shown a change since
        if is_later and watch.look and at < watch.look.since:
            watch.look.since = at  # a build reports its steps in any order
        return not _is_unseen(at, watch) or (batch is not None and batch == watch.batch)

    def _is_under_way(self, watch: SourceWatch) -> bool:
        return watch.look is not None and self._state.now < watch.look.asked_at + LOST_AFTER

    def _ask(
        self, dataset: Name, watch: SourceWatch, *, is_urgent: bool = False, is_probe: bool = False
    ) -> None:
        now, since, watch.owed_since = self._state.now, watch.owed_since, None
        self._state.timers.drop(Timer(LOOK, dataset))
        if watch.look:
            self._asked.pop(watch.look.request)
            watch.look = None
        if not sources.is_watched(dataset, self._catalog):
            return
        request = self._writes.request(dataset, watch)
        request.urgent = is_urgent
        number = self._state.ask(request)
        watch.look = Look(number, now, since or now, watch.read_at, is_probe)
        watch.look.is_for_a_read = bool(since and watch.read_at and since <= watch.read_at)
        watch.paced_until = max(now, watch.paced_until or now) + thresholds.LOOK_EVERY
        self._asked[number] = dataset

    def _again(self, dataset: Name, watch: SourceWatch, look: Look, at: datetime) -> None:
        watch.owed_since = min(look.since, watch.owed_since or look.since)
        if watch.paced_until:
            watch.paced_until -= thresholds.LOOK_EVERY  # the two count as one
        self._state.timers.set(Timer(LOOK, dataset), max(at, self._state.now))

    def _note_load(
        self, dataset: Name, watch: SourceWatch, state: TableState | None, has_changed: bool
    ) -> None:
        facts = self._graph.facts(dataset)
        is_shown = state is not None and state.counter is not None
        was_swept = watch.change is not None and (facts.fresh_at or EPOCH) >= watch.change.after
        if state is not None:
            self.saw(dataset, replace(state, proof=""), facts.fresh_at or EPOCH)
        if has_changed and not is_shown and not was_swept:
            self._landed(dataset, self._state.now)

    def _note_build(self, dataset: Name, watch: SourceWatch, look: Look) -> None:
        if look.read_at is None or not look.is_for_a_read:
            return
        build, builds = watch.batch or look.read_at.isoformat(), watch.builds
        is_still_idle = len(builds) > 1 and builds[-1][1] == builds[-2][1]
        fresh_at = self._graph.facts(dataset).fresh_at
        if builds and (builds[-1][0] == build or (is_still_idle and builds[-1][1] == fresh_at)):
            builds = builds[:-1]
        watch.builds = [*builds, (build, fresh_at)][-thresholds.LOADED_READS - 2 :]

    def _landed(self, dataset: Name, at: datetime) -> None:
        stored = self._state.datasets
        name = next(name for name in self._graph.spellings(dataset) if name in stored)
        if not sources.has_own_clock(dataset, self._catalog):
            facts = stored.save(name, stored[name])
            facts.fresh_at = max(at, facts.fresh_at or at)


def _is_unseen(read_at: datetime | None, watch: SourceWatch) -> bool:
    """No look has been asked for since, and metadata has not shown that it only changed later."""
    asked_at = watch.look.asked_at if watch.look else watch.looked_at
    if read_at is None or asked_at is None:
        return read_at is not None
    return read_at > asked_at and not (
        watch.change and watch.write and watch.change.after > read_at
    )
