"""Keeps the list of breaches in step with findings, and knows which need explaining anew."""

from collections.abc import Iterable

from lineage_sentinel.checks.classes import is_promised
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.findings import Finding, Status
from lineage_sentinel.model.incidents import Breach, BreachKey
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import MINUTE
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause.rule1_same_fault import BadData

LONGEST_PAGE_DELAY = (
    2 * MINUTE
)  # too low pages children before their root reports; too high delays pages
_WRITES_UNTIL_GONE = 2  # measured without a check, after which that check counts as removed


class Breaches:
    def __init__(self, catalog: Catalog, write_history: WriteHistory, bad_data: BadData) -> None:
        self._catalog = catalog
        self._state = catalog.state
        self._write_history = write_history
        self._bad_data = bad_data
        self.unexplained: set[BreachKey] = set()
        self.dirty_incidents: set[int] = set()  # incidents that have lost a breach
        self._on: dict[Name, set[BreachKey]] = {}
        self._watchers: dict[Name, set[BreachKey]] = {}
        for breach in self._state.breaches.values():
            self._index(breach)

    def on(self, dataset: Name) -> list[Breach]:
        return [self._state.breaches[key] for key in sorted(self._on.get(dataset, ()))]

    def under(self, incident: int) -> list[Breach]:
        found = {
            (breach.since, key): breach
            for key, breach in self._state.breaches.items()
            for cause in breach.causes
            if cause.incident == incident
        }
        return [found[place] for place in sorted(found)]

    def open(self, breach: Breach) -> None:
        """Until it is explained, it stays under the incidents of the breach that it replaces."""
        if old := self._state.breaches.get(breach.key):
            breach.causes, breach.watching = old.causes, old.watching
        self.save(breach)
        self.unexplained.add(breach.key)

    def save(self, breach: Breach, watching: Iterable[Name] | None = None) -> None:
        if watching is not None:
            self._unwatch(breach)
            breach.watching = sorted(watching)
        self._index(self._state.breaches.save(breach.key, breach))

    def clear(self, breach: Breach) -> None:
        self._unwatch(breach)
        self._on[breach.dataset].discard(breach.key)
        self._state.breaches.drop(breach.key)
        self.unexplained.discard(breach.key)
        self.dirty_incidents |= breach.incidents

    def judged(self, write: Write, before: list[Finding]) -> None:
        """A late event has an old write judged again. That must not revive a fault that is over."""
        dataset = self._write_history.dataset_of(write)
        for finding in write.findings:
            if finding.is_breach and not (finding in before and self._is_over(write, finding)):
                self._breached(dataset, write, finding)
        for breach in self.on(dataset) if self._on.get(dataset) else ():
            if breach.write is not None and self._is_cleared_by(breach, write):
                self.clear(breach)
        self.news_of(dataset, write)

    def news_of(self, dataset: Name, write: Write | None = None) -> None:
        """Look again at the breaches that are held, or that may have read this write."""
        for key in self._watchers.get(dataset, ()):
            breach = self._state.breaches[key]
            in_time = write is not None and breach.write is not None and write.at <= breach.since
            if breach.page_delayed_until is not None or in_time:
                self.unexplained.add(key)

    def release_holds(self) -> None:
        held = (key for key, breach in self._state.breaches.items() if breach.page_delayed_until)
        self.unexplained.update(held)

    def reconcile(self) -> None:
        """Follow a change of names or contracts."""
        for breach in list(self._state.breaches.values()):
            dataset = self._catalog.graph.canonical(breach.dataset)
            self.dirty_incidents |= breach.incidents
            if not is_promised(self._catalog.contract(dataset), breach.finding):
                self.clear(breach)
                continue
            if dataset != breach.dataset:
                self.clear(breach)
                breach.dataset = dataset
            for cause in breach.causes:
                cause.dataset = self._catalog.graph.canonical(cause.dataset)
            self.save(breach)

    def _breached(self, dataset: Name, write: Write, finding: Finding) -> None:
        old = self._state.breaches.get((dataset, finding.key))
        if old is not None and old.write == write.id:
            if old.finding != finding:
                old.finding = finding
                self.open(old)
            return
        if (old is not None and write.seen(finding) < old.since) or reads.is_replaced(
            write, self._write_history
        ):
            return
        slot = max(filter(None, (write.known_slot, old.slot if old else None)), default=None)
        breach = Breach(dataset, finding, write.seen(finding), slot, write.id)
        breach.window = self._catalog.window(write)
        breach.page_delayed_until = (
            old and old.page_delayed_until
        ) or self._state.now + LONGEST_PAGE_DELAY
        self.open(breach)

    def _is_over(self, write: Write, finding: Finding) -> bool:
        dataset = self._write_history.dataset_of(write)
        if (dataset, finding.key) in self._state.breaches:
            return False
        past = Breach(dataset, finding, write.seen(finding), write.known_slot, write.id)
        return any(self._is_cleared_by(past, one) for one in self._write_history.recent(dataset))

    def _is_cleared_by(self, breach: Breach, write: Write) -> bool:
        finding = next((one for one in write.findings if one.key == breach.finding.key), None)
        if write.id == breach.write:
            return finding is None or not finding.is_breach
        if not reads.is_as_recent(write, breach.since, breach.slot, self._catalog):
            return False
        if finding is None:
            return self._is_gone(breach)
        if finding.status is Status.WARN:
            causes = self._bad_data.explain(write, finding).causes
            was_root = any(cause.dataset == breach.dataset for cause in breach.causes)
            return not was_root or all(cause.dataset != breach.dataset for cause in causes)
        return finding.status is Status.OK

    def _is_gone(self, breach: Breach) -> bool:
        without = [
            write
            for write in self._write_history.recent(breach.dataset)
            if write.at > breach.since
            and (measured := write.measurements.get(breach.finding.source))
            and not measured.error
            and all(finding.key != breach.finding.key for finding in write.findings)
        ]
        return len(without) >= _WRITES_UNTIL_GONE

    def _index(self, breach: Breach) -> None:
        self._on.setdefault(breach.dataset, set()).add(breach.key)
        for dataset in breach.watching:
            self._watchers.setdefault(dataset, set()).add(breach.key)

    def _unwatch(self, breach: Breach) -> None:
        for dataset in breach.watching:
            self._watchers.get(dataset, set()).discard(breach.key)
