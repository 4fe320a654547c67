"""Holds the writes that breached, until they are rewritten well or a person releases them."""

from lineage_sentinel.checks.classes import is_promised
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.reads import extent_of
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.measurements import TESTS
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import MINUTE, Window
from lineage_sentinel.model.writes import QuarantinedWrite, Write

TESTS_WAIT = 10 * MINUTE  # too low lets readers in ahead of slow tests; too high stalls them


class Quarantine:
    def __init__(self, snapshot: Snapshot) -> None:
        self._catalog = snapshot.catalog
        self._state = snapshot.state
        self._write_history = snapshot.write_history

    def on(self, dataset: Name) -> list[QuarantinedWrite]:
        """Oldest first."""
        names = self._catalog.graph.spellings(dataset)
        return [hold for name in names for hold in self._state.holds.get(name, ())]

    def all(self) -> list[QuarantinedWrite]:
        holds = (hold for holds in self._state.holds.values() for hold in holds)
        return sorted(holds, key=lambda hold: (hold.since, hold.write))

    def judged(self, write: Write) -> None:
        dataset = self._write_history.dataset_of(write)
        faults = self._faults(dataset, write)
        holds = self.on(dataset)
        for hold in holds:
            if hold.write == write.id:
                hold.findings = faults
                hold.windows = hold.windows or self._windows(write)  # a warehouse may find them
                self.save(hold) if faults else self.lift(hold)
            elif self._overrules(write, hold):
                self._rewritten(hold, write)
        is_new = faults and all(hold.write != write.id for hold in holds)
        if is_new and not reads.is_replaced(write, self._write_history):
            hold = QuarantinedWrite(write.id, write.dataset, write.seen(faults[0]), faults)
            hold.windows = self._windows(write)
            self._state.holds.save(hold.dataset, [*self._state.holds.get(hold.dataset, ()), hold])

    def save(self, hold: QuarantinedWrite) -> None:
        self._state.holds.changed.add(hold.dataset)

    def lift(self, hold: QuarantinedWrite) -> None:
        rest = [other for other in self._state.holds[hold.dataset] if other is not hold]
        self._state.holds.save(hold.dataset, rest) if rest else self._state.holds.drop(hold.dataset)

    def reconcile(self) -> None:
        """A check that has left the contract holds nothing."""
        for hold in self.all():
            contract = self._catalog.contract(self._catalog.graph.canonical(hold.dataset))
            withdrawn = self._state.writes.get(hold.write) is None
            holding = (one for one in hold.findings if one.is_breach or contract.hold_on == "warn")
            if withdrawn or not any(is_promised(contract, one) for one in holding):
                self.lift(hold)

    def is_unjudged(self, write: Write) -> str | None:
        """Why a verdict on this write is still to come, if one is."""
        if write.awaiting:
            return "it is being checked"
        tested = self._catalog.contract(self._write_history.dataset_of(write)).tests
        if not tested or TESTS in write.measurements or self._state.now >= write.at + TESTS_WAIT:
            return None
        previous = self._write_history.previous(write)
        if previous is not None and TESTS in previous.measurements:
            return "the tests that normally follow it have not reported"
        return None

    def passed(self, write: Write) -> bool:
        if write.released_by is not None:
            return True
        if write.superseded or errors_of(write) or self.is_unjudged(write):
            return False
        return not self._faults(self._write_history.dataset_of(write), write)

    def _windows(self, write: Write) -> list[Window]:
        window = extent_of(write, self._catalog).bad_window
        return [window] if window else []

    def _faults(self, dataset: Name, write: Write) -> list[Finding]:
        if self._catalog.contract(dataset).hold_on == "warn":
            return [finding for finding in write.findings if finding.in_contract and finding.is_off]
        return write.breaches

    def _overrules(self, write: Write, hold: QuarantinedWrite) -> bool:
        """A later write does if it passes every check that the held one failed, or is held too."""
        if write.at < hold.since and write.id < hold.write:
            return False
        if write.awaiting or write.superseded:
            return False  # only the warehouse may know which rows it wrote
        judged = {one.key for one in write.findings if one.is_verdict or _is_refill(write, one)}
        open_ = [finding for finding in hold.findings if finding.key not in judged]
        gone = all(self._is_gone(finding, write) for finding in open_)
        return write.released_by is not None or (gone and not (open_ and errors_of(write)))

    def _is_gone(self, finding: Finding, write: Write) -> bool:
        """A test or expectation that has been deleted can never pass."""
        siblings = [one for one in write.findings if one.check == finding.check]
        if not any(one.is_verdict for one in siblings) or finding.key in (s.key for s in siblings):
            return False
        previous = self._write_history.previous(write)
        return finding.source != TESTS or (
            previous is not None and all(one.key != finding.key for one in previous.findings)
        )

    def _rewritten(self, hold: QuarantinedWrite, write: Write) -> None:
        left = reads.not_rewritten(hold.windows, extent_of(write, self._catalog))
        if left is None:
            self.lift(hold)
        else:
            hold.windows = left
            self.save(hold)


def _is_refill(write: Write, finding: Finding) -> bool:
    """A full refresh has no like write to be counted against. It is enough that it has rows."""
    return write.rebuild and finding.fault is Fault.ROWS and bool(finding.value)


def errors_of(write: Write) -> list[Finding]:
    return [one for one in write.findings if one.in_contract and one.status is Status.ERROR]
