"""Between reads, sources are watched by metadata: one request for all those of a warehouse."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from lineage_sentinel.checks import sources
from lineage_sentinel.checks.held_windows import holds_on
from lineage_sentinel.checks.requests import stored_as
from lineage_sentinel.engine.sources import LOST_AFTER, Sources
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model.findings import Finding, Status
from lineage_sentinel.model.log import Measured
from lineage_sentinel.model.measurements import METADATA, MeasureRequest
from lineage_sentinel.model.metadata import SweepTask, TableState
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.sources import Change, SourceWatch, Sweep
from lineage_sentinel.model.time import EPOCH, HOUR
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.rootcause import thresholds

SWEEP = "sweep"


@dataclass
class Sweeps(UsesSnapshot):
    _sources: Sources

    def watch(self, dataset: Name) -> None:
        if self._state.head.live and (namespace := self._namespace_of(dataset)):
            due = self._state.now + thresholds.LOAD_SETTLES
            self._state.timers.set_once(Timer(SWEEP, namespace), due)

    def due(self, namespace: str, *, is_urgent: bool = False) -> None:
        tokens: dict[str, str | None] = {}
        for dataset, table in self._watched(namespace).items():
            watch = self._state.sources.get(dataset)
            token = watch.state.token if watch and watch.state else None
            tokens[table] = token if tokens.get(table, token) == token else None
        if not tokens:
            return
        sweeps, now = self._state.sweeps, self._state.now
        sweep = sweeps.save(namespace, sweeps.get(namespace) or Sweep())
        request = MeasureRequest(0, 0, Name(namespace, ""), urgent=is_urgent)
        request.sweep = SweepTask(tokens)
        sweep.request, sweep.asked_at = self._state.ask(request), now
        self._state.timers.set(Timer(SWEEP, namespace), now + LOST_AFTER)

    def ask_if_loaded(self, dataset: Name) -> bool:
        """Of a source that seems late. Returns whether an answer will come."""
        namespace = self._namespace_of(dataset)
        if not (namespace and self._state.head.live) or sources.has_own_clock(
            dataset, self._catalog
        ):
            return False
        state = self._sources.watch_of(dataset).state
        if state is None or state.counter is None:
            return self._sources.look_now(dataset)
        if not self.is_under_way(dataset):
            self.due(namespace, is_urgent=True)
        return True

    def is_under_way(self, dataset: Name) -> bool:
        sweep = self._state.sweeps.get(self._namespace_of(dataset) or "")
        return sweep is not None and sweep.request is not None

    def has_failed(self, dataset: Name) -> bool:
        """Whether the sweeps that used to show its loads now fail."""
        sweep = self._state.sweeps.get(self._namespace_of(dataset) or "")
        return bool(sweep and sweep.seen_at and sweep.has_failed)

    def is_seldom_seen(self, dataset: Name) -> bool:
        """So that it may have been loaded a good while ago, unnoticed."""
        namespace = self._namespace_of(dataset)
        sweep = self._state.sweeps.get(namespace or "")
        seen_at = sweep.seen_at if sweep and sweep.seen_at else EPOCH
        return namespace is not None and seen_at < self._state.now - thresholds.LOOK_EVERY

    def answered(self, answer: Measured) -> list[Name]:
        """Returns the sources of which there is news: they have changed, or are still late."""
        sweeps, now = self._state.sweeps, self._state.now
        namespace = next((name for name in sweeps if sweeps[name].request == answer.request), None)
        if namespace is None:
            return []
        sweep, watched = sweeps.save(namespace, sweeps[namespace]), self._watched(namespace)
        sweep.request = None
        taken = next(iter(answer.measurements), None)
        sweep.has_failed = bool(taken and taken.error)
        changed = taken.swept.changed if taken and taken.swept else {}
        if taken and taken.swept:
            for dataset, table in watched.items():
                if table in changed:
                    self._changed(dataset, changed[table], sweep)
                self._look_if_due(dataset)
            sweep.seen_at, sweep.every = sweep.asked_at, taken.swept.every
            wait = self._wait(timedelta(seconds=sweep.every), list(watched))
        else:
            if taken and taken.error and watched:
                detail = f"the sources in {namespace} are not watched between reads: {taken.error}"
                finding = Finding(METADATA, Status.ERROR, detail=detail, source=METADATA)
                self._state.add_to_digest(min(watched), finding, now)
            for dataset in watched:
                watch = self._state.sources.get(dataset)
                if watch and self._may_mend_unseen(dataset, watch):
                    self._sources.look(dataset, now)
            wait = HOUR if sweep.every is None else timedelta(seconds=sweep.every)
        self._state.timers.set(Timer(SWEEP, namespace), now + wait)
        breaches = self._state.breaches
        return [name for name, table in watched.items() if table in changed or breaches.on(name)]

    def _namespace_of(self, dataset: Name) -> str | None:
        stored = sources.is_watched(dataset, self._catalog) and stored_as(dataset, self._catalog)
        return stored.namespace if stored else None

    def _watched(self, namespace: str) -> dict[Name, str]:
        """Each with the name of its table."""
        catalog, found = self._catalog, {}
        for dataset in sorted(name for name in self._graph.datasets if self._namespace_of(name)):
            if (stored := stored_as(dataset, catalog)) and stored.namespace == namespace:
                found[dataset] = catalog.contract(dataset).table or stored.name
        return found

    def _changed(self, dataset: Name, state: TableState, sweep: Sweep) -> None:
        watch, now = self._sources.watch_of(dataset), self._state.now
        if (watch.looked_at or EPOCH) > (sweep.asked_at or EPOCH):
            return  # a look has overtaken this sweep
        if watch.state and watch.state.token == state.token:
            return
        after = max(sweep.seen_at or EPOCH, watch.looked_at or EPOCH)
        if state.lags or state.is_locked:
            after = max(after - thresholds.METADATA_LAG, watch.looked_at or EPOCH)
        if after == EPOCH or watch.state is None:
            after = watch.looked_at or now
        watch.change = watch.change or Change(after, now, now)
        watch.change.last_seen = min(max(state.changed_at or now, after), now)
        self._sources.saw(dataset, state, after)

    def _look_if_due(self, dataset: Name) -> None:
        watch, now = self._state.sources.get(dataset), self._state.now
        if watch is None or watch.state is None:
            return
        if watch.change and watch.write is None and not self._is_worth_a_first_look(dataset, watch):
            self._sources.watch_of(dataset).change = None
        if watch.change:
            if now >= self._settles_at(dataset, watch, watch.change):
                is_held = bool(holds_on(dataset, self._catalog))
                self._sources.look(dataset, now if is_held else watch.change.after)
        elif self._may_mend_unseen(dataset, watch):
            self._sources.look(dataset, now)

    def _is_worth_a_first_look(self, dataset: Name, watch: SourceWatch) -> bool:
        """A monitor then has something to compare the first read with."""
        is_there = watch.state is not None and bool(watch.state.token) and watch.state.rows != 0
        return is_there and self._catalog.contract(dataset).monitor is not None

    def _settles_at(self, dataset: Name, watch: SourceWatch, change: Change) -> datetime:
        """When a load that no run has read is taken to be over."""
        still = thresholds.LOAD_SETTLES
        if sources.has_shrunk(watch.measured, watch.state):
            is_repair = watch.state and watch.state.rows and self._state.breaches.on(dataset)
            still = still if is_repair else thresholds.REFILL_WITHIN
        return min(change.last_seen + still, change.first_seen + thresholds.LONGEST_LOAD)

    def _may_mend_unseen(self, dataset: Name, watch: SourceWatch) -> bool:
        """A shut gate keeps readers away, so no read would show that it is good again."""
        latest = self._history.latest(dataset)
        if self._state.now < (watch.looked_at or EPOCH) + thresholds.LOOK_EVERY:
            return False
        if latest and latest.errors:
            return not sources.is_no_table(dataset, self._catalog)  # a sweep shows if it appears
        is_blind = watch.state is None or watch.state.counter is None
        return is_blind and latest is not None and bool(latest.breaches)

    def _wait(self, every: timedelta, watched: list[Name]) -> timedelta:
        """A warehouse that is seldom asked is asked sooner while a source in it shuts a gate."""
        for dataset in watched if every > thresholds.REFILL_WITHIN else ():
            watch = self._state.sources.get(dataset)
            if watch and watch.change and sources.has_shrunk(watch.measured, watch.state):
                return max(thresholds.REFILL_WITHIN, every / 8)
            if holds_on(dataset, self._catalog):
                return min(every, max(HOUR, every / 4))
        return every
