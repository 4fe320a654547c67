"""Holds the writes that breached, until they are rewritten well or a person releases them."""

from collections.abc import Iterable

from lineage_sentinel.checks.held_windows import holds_on, is_fault
from lineage_sentinel.checks.registry import is_promised
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.observations import is_test_gone
from lineage_sentinel.lineage.reads import Extent, extent_of
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model.findings import Fault, Finding
from lineage_sentinel.model.incidents import Affected, Incident
from lineage_sentinel.model.measurements import DBT_WRITTEN, EVENTS, TESTS
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import END_OF_TIME, MINUTE, Window
from lineage_sentinel.model.writes import QuarantinedWrite, Write

TESTS_WAIT = 10 * MINUTE  # too low lets readers in ahead of slow tests; too high stalls them


class Quarantine(UsesSnapshot):
    def on(self, dataset: Name) -> list[QuarantinedWrite]:
        return holds_on(dataset, self._catalog)

    def near(self, write: Write) -> list[QuarantinedWrite]:
        """Its own hold, and any that it may rewrite."""
        table = self._state.holds
        spellings = self._graph.spellings(self._history.dataset_of(write)) if table else []
        if not (names := [name for name in spellings if name in table]):
            return []
        extent = extent_of(write, self._catalog)
        window = None if extent.replaces_all else extent.window
        return [hold for name in names for hold in table.near(name, write.id, window)]

    def has_turned_away(self, dataset: Name) -> bool:
        return any(hold.has_turned_away for hold in self.on(dataset))

    def note_turned_away(self, dataset: Name, writes: list[int]) -> None:
        for hold in self.on(dataset):
            if hold.write in writes:
                hold.has_turned_away = True
                self._save(hold)

    def all(self) -> list[QuarantinedWrite]:
        holds = (hold for holds in self._state.holds.values() for hold in holds)
        return sorted(holds, key=lambda hold: (hold.since, hold.write))

    def judged(self, write: Write) -> None:
        dataset = self._history.dataset_of(write)
        faults = [fault for fault in self._faults(dataset, write) if not fault.is_lasting]
        if self._catalog.contract(dataset).hold_on == "never":
            faults = []
        holds = self.near(write)
        for hold in holds:
            if hold.write == write.id:
                hold.findings = faults
                hold.windows = hold.windows or self._windows(write)  # a warehouse may find them
                self._save(hold)
                if not faults:
                    self.lift(hold)
            elif self._supersedes(write, hold):
                self._rewritten(hold, write)
        is_new = faults and all(hold.write != write.id for hold in holds)
        if is_new and not reads.is_replaced(write, self._history):
            hold = QuarantinedWrite(write.id, write.dataset, write.seen(faults[0]), faults)
            hold.windows = self._windows(write)
            self._state.holds.append(hold)

    def lift(self, hold: QuarantinedWrite) -> None:
        if rest := [other for other in self._state.holds[hold.dataset] if other is not hold]:
            self._state.holds.save(hold.dataset, rest)
        else:
            self._state.holds.drop(hold.dataset)

    def follow_contracts(self, names: Iterable[Name] | None) -> None:
        """A check that has left the contract holds nothing. None: of any dataset."""
        datasets = set(map(self._graph.canonical, names or ()))
        for hold in self.all() if names is None else [h for d in datasets for h in self.on(d)]:
            contract = self._catalog.contract(self._catalog.graph.canonical(hold.dataset))
            withdrawn = self._state.writes.get(hold.write) is None
            holding = (finding for finding in hold.findings if is_fault(finding, contract))
            is_wanted = any(is_promised(contract, finding) for finding in holding)
            if withdrawn or not is_wanted or contract.hold_on == "never":
                self.lift(hold)

    def is_unjudged(self, write: Write) -> str | None:
        """Why a verdict on this write is still to come, if one is."""
        if write.awaiting:
            return "it is being checked"
        tested = self._catalog.contract(self._history.dataset_of(write)).tests
        if not tested or TESTS in write.measurements or self._state.now >= write.at + TESTS_WAIT:
            return None
        watch = self._state.sources.get(self._history.dataset_of(write))
        if watch and watch.write == write.id:
            return None  # a source's tests wait for the next build
        previous = self._history.previous(write)
        if previous is not None and TESTS in previous.measurements:
            return "the tests that normally follow it have not reported"
        return None

    def passed(self, write: Write) -> bool:
        if write.released_by is not None:
            return True
        if write.superseded or write.errors or self.is_unjudged(write):
            return False
        return not self._faults(self._history.dataset_of(write), write)

    def _save(self, hold: QuarantinedWrite) -> None:
        self._state.holds.save(hold.dataset, self._state.holds[hold.dataset])

    def _windows(self, write: Write) -> list[Window]:
        faults = self._faults(self._history.dataset_of(write), write)
        if faults and all(fault.parts for fault in faults):
            return sorted({window for fault in faults for window in fault.parts})
        extent = extent_of(write, self._catalog)
        return extent.pieces if extent.bad_window else []

    def _faults(self, dataset: Name, write: Write) -> list[Finding]:
        contract = self._catalog.contract(dataset)
        return [finding for finding in write.findings if is_fault(finding, contract)]

    def _supersedes(self, write: Write, hold: QuarantinedWrite) -> bool:
        """Whether a later write has a verdict from each check that the held one failed.

        It then takes over the rows that it rewrote: if it failed too, it is held itself.
        """
        if write.at < hold.since and write.id < hold.write:
            return False
        if write.awaiting or write.superseded:
            return False  # only the warehouse may know which rows it wrote
        if write.released_by is not None:
            return True
        extent = extent_of(write, self._catalog)
        verdicts = (
            f for f in write.each_finding if f.is_verdict and _answers_for_old_rows(f, extent)
        )
        judged = {f.key for f in (*verdicts, *(f for f in write.findings if _is_refill(write, f)))}
        unjudged = [finding for finding in hold.findings if finding.key not in judged]
        if unjudged and write.errors:
            return False
        return all(self._is_gone(finding, write) for finding in unjudged)

    def _is_gone(self, finding: Finding, write: Write) -> bool:
        """A test or expectation that has been deleted can never pass."""
        siblings = [other for other in write.findings if other.check == finding.check]
        if write.finding(finding.key) or not any(sibling.is_verdict for sibling in siblings):
            return False
        return finding.source != TESTS or is_test_gone(finding, write, self._history)

    def _rewritten(self, hold: QuarantinedWrite, write: Write) -> None:
        held = self._state.writes.get(hold.write)
        left = reads.not_rewritten(hold.windows, held, write, self._catalog)
        if left is None:
            self.lift(hold)
        elif left is not hold.windows:
            hold.windows = left
            self._save(hold)


def _answers_for_old_rows(finding: Finding, extent: Extent) -> bool:
    """The numbers that a run reports of the rows that it added say nothing of the others."""
    if extent.window or extent.replaces_all or finding.source not in (EVENTS, DBT_WRITTEN):
        return True
    return extent.merges and finding.fault in (Fault.ROWS, Fault.SCHEMA)


def _is_refill(write: Write, finding: Finding) -> bool:
    """A full refresh has no baseline for its count of rows. It is enough that it has some."""
    return write.rebuild and finding.fault is Fault.ROWS and bool(finding.value)


def holds_of(incident: Incident, catalog: Catalog) -> list[QuarantinedWrite]:
    """Those of its roots' bad writes, and those that the tables below took in from them."""
    state, graph = catalog.state, catalog.graph
    shown: dict[Name, list[Affected]] = {graph.canonical(root): [] for root in incident.roots}
    for entry in incident.affected:
        shown.setdefault(graph.canonical(entry.dataset), []).append(entry)

    bad_writes = set(incident.bad_writes)

    def is_ours(hold: QuarantinedWrite, entries: list[Affected]) -> bool:
        if hold.write in bad_writes:
            return True
        keys = {finding.key for finding in hold.findings}
        was_shown = any(
            entry.finding.key in keys and entry.since <= hold.since < (entry.until or END_OF_TIME)
            for entry in entries
        )
        return was_shown and not state.incidents.blaming(hold.write)

    return [
        hold
        for dataset, entries in shown.items()
        for hold in holds_on(dataset, catalog)
        if is_ours(hold, entries)
    ]
