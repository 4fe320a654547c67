"""Keeps incidents in step with breaches: explains each, files it, and has on-call told."""

from collections.abc import Callable

from lineage_sentinel.incidents.assigner import IncidentAssigner, Round
from lineage_sentinel.incidents.breaches import Breaches
from lineage_sentinel.incidents.lifecycle import Lifecycle
from lineage_sentinel.incidents.splitter import IncidentSplitter
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.reads import Read
from lineage_sentinel.lineage.runs import Runs
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.incidents import Breach, Cause, Incident, RootFault
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.time import EPOCH, MINUTE
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause.common_cause import CommonCauses
from lineage_sentinel.rootcause.explanation import Explanation
from lineage_sentinel.rootcause.job_progress import JobProgress
from lineage_sentinel.rootcause.rule1_same_fault import BadData
from lineage_sentinel.rootcause.rule2_lateness import Lateness

PAGE_DELAY = Timer("hold")
CATCH_UP = Timer("catch up")
_CATCH_UP_EVERY = 5 * MINUTE


class IncidentManager:
    def __init__(self, catalog: Catalog, write_history: WriteHistory, runs: Runs) -> None:
        self._catalog = catalog
        self._state = catalog.state
        self._write_history = write_history
        self.pace = JobProgress(catalog, runs)
        self._bad_data = BadData(catalog, write_history, runs)
        self._lateness = Lateness(catalog, write_history, self.pace)
        self.breaches = Breaches(catalog, write_history, self._bad_data)
        self.lifecycle = Lifecycle(catalog, self.breaches)
        self.filing = IncidentAssigner(catalog, write_history, self.breaches, self.lifecycle)
        self._parting = IncidentSplitter(catalog, self.pace, self.breaches, self.lifecycle)
        # Asks a warehouse about writes upstream of a breach, and says whether it has.
        self.probe: Callable[[Breach, list[Read]], bool] = lambda *_: False
        self._broken = self._find_broken()
        self._graph_version = catalog.graph.version

    def judged(self, write: Write, before: list[Finding]) -> None:
        self.breaches.judged(write, before)
        passed = {finding.key for finding in write.findings if finding.status is Status.OK}
        for incident, root_fault in self._root_faults_on(self._write_history.dataset_of(write)):
            is_news = write.id != root_fault.write and reads.is_as_recent(
                write, root_fault.since, root_fault.slot, self._catalog
            )
            if root_fault.write is not None and root_fault.finding.key in passed and is_news:
                self._lift(incident, root_fault)

    def vouched(self, incident: Incident, writes: set[int]) -> None:
        """A person says that these writes are good."""
        for root_fault in [
            root_fault for root_fault in incident.root_faults if root_fault.write in writes
        ]:
            self._lift(incident, root_fault)
        self.lifecycle.restored.append(incident)

    def is_blamed(self, dataset: Name) -> bool:
        return dataset in self._broken

    def landed(self, write: Write) -> None:
        self.freshened(self._write_history.dataset_of(write))

    def freshened(self, dataset: Name) -> None:
        """New data ends lateness and failure at its dataset."""
        for incident, root_fault in self._root_faults_on(dataset):
            absent = (
                root_fault.finding.fault in (Fault.LATE, Fault.FAILED)
                and not root_fault.is_residual
            )
            if absent and not self._is_overdue(root_fault.dataset):
                self._lift(incident, root_fault)
                self._state.timers.set(CATCH_UP, self._state.now + _CATCH_UP_EVERY)

    def moved(self, old: Write, write: Write) -> None:
        """Test results that came ahead of their write now belong to it."""
        for breach in self.breaches.on(self._write_history.dataset_of(old)):
            if breach.write == old.id:
                breach.write, breach.since, breach.slot = write.id, write.at, write.slot
                self.breaches.open(breach)
        for incident in self._state.incidents.live.values():
            if old.id in incident.bad_writes:
                incident.bad_writes[incident.bad_writes.index(old.id)] = write.id
                named: list[Cause | RootFault] = [incident.root, *incident.root_faults]
                for one in (one for one in named if one.write == old.id):
                    one.write, one.since = write.id, write.at
                self._state.incidents.save(incident)

    def catch_up(self) -> None:
        """What stays late after its root is fixed may by now have a stuck job of its own."""
        again = False
        for incident in self._state.incidents.live.values():
            if incident.common and incident.root_faults:
                self._parting.after_common_cause(incident)
                again = True
        for breach in self._state.breaches.values():
            if breach.write is None and not all(map(self._is_still_broken, breach.causes)):
                self.breaches.unexplained.add(breach.key)
                again = True
        if again:
            self._state.timers.set(CATCH_UP, self._state.now + _CATCH_UP_EVERY)

    def reconcile(self) -> None:
        self.breaches.reconcile()
        canonical = self._catalog.graph.canonical
        for incident in self._state.incidents.live.values():
            named: list[Cause | RootFault] = [incident.root, *incident.root_faults]
            for one in named:
                one.dataset = canonical(one.dataset)
            self._state.incidents.save(incident)
        self._broken = self._find_broken()

    def settle(self) -> None:
        """Explain what needs it, file each cause under an incident, and tell on-call."""
        breaches = self.breaches
        if self._graph_version != self._catalog.graph.version:
            self._follow_lineage()
        if not breaches.unexplained and not breaches.dirty_incidents:
            return
        round_ = Round()
        ready, held = self._explain_all(round_)
        if any(cause.unconfirmed for breach in ready for cause in breach.causes):
            # Those that were held for this sibling's sake can now share its root.
            breaches.release_holds()
            freed, held = self._explain_all(round_)
            ready += freed
        self._find_common_causes(ready)
        self._parting.after_acquittal([cause for breach in ready for cause in breach.causes])
        # No breach may be left under no incident, as one whose root has just been parted would be.
        stray = (b for b in self._state.breaches.values() for c in b.causes if not c.incident)
        for breach in {
            one.key: one for one in (*ready, *sorted(stray, key=lambda b: b.key))
        }.values():
            self.filing.file(breach, round_)
        # A page that goes out now should list the held breaches that it explains.
        for breach, causes in held if round_.opened else ():
            if self.filing.belongs_to(causes, round_.opened):
                breaches.dirty_incidents |= breach.incidents
                breach.causes, breach.page_delayed_until = causes, None
                self.filing.file(breach, round_)
        self._review(round_)
        self.lifecycle.pager.flush()
        self._broken = self._find_broken()
        holds = filter(
            None, (breach.page_delayed_until for breach in self._state.breaches.values())
        )
        self._state.timers.set(PAGE_DELAY, min(holds, default=None))

    def _follow_lineage(self) -> None:
        """A broken table may only now have turned out to feed a consumer that matters."""
        self._graph_version = self._catalog.graph.version
        live = self._state.incidents.live.values() if self._broken else ()
        unpaged = (one.id for one in live if one.root_faults and one.severity is not Severity.P1)
        self.breaches.dirty_incidents.update(unpaged)

    def _explain_all(self, round_: Round) -> tuple[list[Breach], list[tuple[Breach, list[Cause]]]]:
        """Returns the breaches whose causes are final, and those held, with their causes so far."""
        breaches, stored = self.breaches, self._state.breaches
        self._lateness.forget()
        live = self._state.incidents.live.values()
        split = {one.root.dataset: one.split_by for one in live if one.split_by and one.root_faults}
        self._bad_data.split = self._lateness.split = split
        # Bad data comes first, as it can explain lateness.
        keys = sorted(breaches.unexplained, key=lambda key: (not stored[key].write, key))
        breaches.unexplained.clear()
        ready, held = [], []
        for breach in (stored[key] for key in keys):
            explanation = self._explain(breach)
            breaches.save(breach, explanation.visited)
            if explanation.outstanding and (breach.page_delayed_until or EPOCH) > self._state.now:
                held.append((breach, explanation.causes))
                continue
            if _is_premature(explanation, breach):
                continue
            breaches.dirty_incidents |= breach.incidents
            for number in breach.incidents if breach.page_delayed_until is None else ():
                round_.reconsidered.setdefault(number, []).append(breach.key)
            breach.causes, breach.page_delayed_until = explanation.causes, None
            ready.append(breach)
        return ready, held

    def _explain(self, breach: Breach) -> Explanation:
        if breach.write is None:
            incidents = filter(None, map(self._state.incidents.get, breach.incidents))
            late = {
                root_fault.dataset
                for one in incidents
                for root_fault in one.root_faults
                if root_fault.write is None
            }
            return self._lateness.explain(breach, late)
        write = self._state.writes.get(breach.write)
        if write is None:
            return Explanation(breach.causes)
        explanation = self._bad_data.explain(write, breach.finding)
        if breach.page_delayed_until is not None and self.probe(breach, explanation.unmeasured):
            explanation.outstanding = True
        return explanation

    def _find_common_causes(self, ready: list[Breach]) -> None:
        """Give late roots that share a cause one group, and unite those announced before."""
        causes = [cause for breach in ready for cause in breach.causes if cause.is_lateness]
        if not causes:
            return
        live = self._state.incidents.live.values()
        late = [
            one for one in live if one.root_faults and one.root.is_lateness and not one.split_by
        ]
        roots = {one.dataset for one in causes} | {
            s.dataset for one in late for s in one.root_faults
        }
        common = CommonCauses(self._catalog, self.pace, roots)
        shared = {root: common.of(root) for root in sorted(roots)}
        if any(shared.values()) and CATCH_UP not in self._state.timers:
            self._state.timers.set(CATCH_UP, self._state.now + _CATCH_UP_EVERY)
        for cause in causes:
            if words := shared[cause.dataset]:
                cause.common, cause.groups = words, (*cause.groups, words)
        first: dict[str, Incident] = {}
        for incident in sorted(
            late, key=lambda one: (one.notified_severity or Severity.P3, one.id)
        ):
            if words := incident.common or shared.get(incident.root.dataset):
                heir = first.setdefault(words, incident)
                self.lifecycle.share_cause(heir, words)
                if heir is not incident:
                    self.lifecycle.absorb(incident, heir)

    def _review(self, round_: Round) -> None:
        dirty_incidents = [
            self._state.incidents.get(one) for one in sorted(self.breaches.dirty_incidents)
        ]
        self.breaches.dirty_incidents.clear()
        reviewed = []
        for incident in filter(None, dirty_incidents):
            was_broken = bool(incident.root_faults)
            incident.root_faults = [
                s for s in incident.root_faults if self.filing.is_supported(incident, s)
            ]
            moved = (self._state.breaches[key] for key in round_.reconsidered.get(incident.id, ()))
            heirs = {number for breach in moved for number in breach.incidents} - {incident.id}
            heir = self._state.incidents.get(min(heirs)) if heirs else None
            if was_broken and not incident.root_faults and heir is not None:
                self.lifecycle.merge(incident, heir)
            else:
                reviewed.append(incident)
        heirs = self.breaches.dirty_incidents - {incident.id for incident in reviewed}
        self.breaches.dirty_incidents.clear()
        for incident in (*reviewed, *filter(None, map(self._state.incidents.get, sorted(heirs)))):
            self.lifecycle.review(incident)

    def _is_still_broken(self, cause: Cause) -> bool:
        incident = self._state.incidents.get(cause.incident) if cause.incident else None
        return incident is not None and any(
            s.dataset == cause.dataset for s in incident.root_faults
        )

    def _is_overdue(self, dataset: Name) -> bool:
        return any(breach.is_absence for breach in self.breaches.on(dataset))

    def _lift(self, incident: Incident, root_fault: RootFault) -> None:
        incident.root_faults.remove(root_fault)
        self.breaches.dirty_incidents.add(incident.id)

    def _root_faults_on(self, dataset: Name) -> list[tuple[Incident, RootFault]]:
        if dataset not in self._broken:
            return []
        live = self._state.incidents.live.values()
        return [
            (one, root_fault)
            for one in live
            for root_fault in one.root_faults
            if root_fault.dataset == dataset
        ]

    def _find_broken(self) -> set[Name]:
        return {
            root_fault.dataset
            for one in self._state.incidents.live.values()
            for root_fault in one.root_faults
        }


def _is_premature(explanation: Explanation, breach: Breach) -> bool:
    """Bad data keeps its confirmed root until a write that was reported late has been measured."""
    was_confirmed = breach.causes and not any(cause.unconfirmed for cause in breach.causes)
    is_filed = (
        breach.write is not None and breach.page_delayed_until is None and bool(was_confirmed)
    )
    return is_filed and explanation.outstanding and any(c.unconfirmed for c in explanation.causes)
