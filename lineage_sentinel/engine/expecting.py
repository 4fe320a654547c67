"""A person says that an incident was expected: its data was right, and the bands are to learn."""

from dataclasses import dataclass

from lineage_sentinel.checks import learning
from lineage_sentinel.checks.expected import has_stated_limit, is_learned
from lineage_sentinel.checks.wording import title
from lineage_sentinel.engine.judging import Judging
from lineage_sentinel.incidents.commands import IncidentCommands
from lineage_sentinel.incidents.manager import IncidentManager
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.lineage.write_history import in_order
from lineage_sentinel.model.commands import Expected, Outcome, RefusedError
from lineage_sentinel.model.findings import Fault, Finding
from lineage_sentinel.model.incidents import Incident, Milestone
from lineage_sentinel.model.measurements import Acceptance
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import END_OF_TIME
from lineage_sentinel.model.words import plural
from lineage_sentinel.model.writes import Write
from lineage_sentinel.quarantine.holds import holds_of

_MOST_NAMED = 5
_Faults = list[tuple[Name, Finding]]


@dataclass
class Expecting(UsesSnapshot):
    _incidents: IncidentManager
    _judging: Judging
    _on_call: IncidentCommands

    def expected(self, command: Expected) -> Outcome:
        incident = self._on_call.heir_of(command.incident)
        label = incident.label
        if not command.reason.strip():
            raise RefusedError("give a reason: it is recorded with the change")
        if incident.expected_by:
            return Outcome(
                True, f"{incident.expected_by} has said that {label} was expected", label
            )
        at_root = self._at_root(incident)
        below = self._below(incident)
        released = at_root + [write for write in below if not self._own_faults(write, incident)]
        standing = [fault for write in below for fault in self._own_faults(write, incident)]
        absent = [b for b in self._state.breaches.under(incident.id) if b.is_absence]
        standing += ((b.dataset, b.finding) for b in absent if b.finding.fault is Fault.FAILED)
        late = [(b.dataset, b.finding) for b in absent if b.finding.fault is Fault.LATE]

        sentences = [f"Released {plural(len(released), 'write')}"]
        sentences += self._teach(released, command)
        text = f"by {command.by}: {command.reason}"
        self._incidents.lifecycle.note(incident, Milestone.EXPECTED, text)
        if standing:
            self._incidents.overruled(incident)
            self._incidents.breaches.revive_below(incident)
        for write in released:
            write.released_by = command.by
            self._judging.judge(write)
        if standing:
            sentences.append(f"{label} is not over, as this still stands: {_listed(standing)}")
        else:
            self._incidents.lifecycle.end_as_expected(incident, command.by, command.reason)
            sentences.insert(0, f"{label} is resolved as expected")
        if late:
            sentences.append(f"Still late: {_listed(late)}")
        return Outcome(True, ". ".join(sentences), label)

    def _at_root(self, incident: Incident) -> list[Write]:
        """Refuses unless a learned band found all that is wrong there."""
        writes = list(filter(None, map(self._state.writes.get, incident.bad_writes)))
        writes = [write for write in writes if write.released_by is None]
        faults = [(fault.dataset, fault.finding) for fault in incident.root_faults]
        faults = [*faults, (incident.root.dataset, incident.root.finding)]
        for write in writes:
            dataset = self._history.dataset_of(write)
            shown = (f for f in write.findings if f.is_off and f.key in incident.faults)
            faults += ((dataset, finding) for finding in (*write.breaches, *shown))
        if stated := [fault for fault in faults if not self._is_learned(*fault)]:
            instead = "`quarantine release`" if writes else "`incidents resolve` or a silence"
            raise RefusedError(
                f"only what a learned band found can be expected, and this is not: "
                f"{_listed(stated)}. Put it right, change the contract, or use {instead}"
            )
        if any(write.awaiting or write.errors for write in writes):
            raise RefusedError(
                f"some checks of {incident.label}'s writes have given no verdict; "
                "wait for them, or use `quarantine release`"
            )
        if not writes:
            raise RefusedError(f"{incident.label} has no bad write that is yet to be released")
        return writes

    def _below(self, incident: Incident) -> list[Write]:
        """The writes whose breaches were traced to it, whether or not they are held."""
        numbers = {hold.write for hold in holds_of(incident, self._catalog)}
        numbers.update(b.write for b in self._state.breaches.under(incident.id) if b.write)
        for entry in incident.affected:
            for write in self._history.since(self._graph.canonical(entry.dataset), entry.since):
                is_shown = any(found.key == entry.finding.key for found in write.breaches)
                if is_shown and write.at < (entry.until or END_OF_TIME):
                    numbers.add(write.id)
        for other in self._state.incidents.live.values():
            if other.merged_into is None:
                numbers.difference_update(other.bad_writes)
        numbers.difference_update(incident.bad_writes)
        writes = filter(None, map(self._state.writes.get, sorted(numbers)))
        return [write for write in writes if write.released_by is None]

    def _own_faults(self, write: Write, incident: Incident) -> _Faults:
        """What is wrong with a write below the root, besides having followed from it."""
        dataset = self._history.dataset_of(write)
        canonical = self._graph.canonical
        ours = {hit.finding.key for hit in incident.affected if canonical(hit.dataset) == dataset}
        faults = [(dataset, error) for error in write.errors]
        for finding in write.breaches:
            breach = self._state.breaches.get((dataset, finding.key))
            is_shared = breach and breach.write == write.id and breach.incidents - {incident.id}
            if is_shared or finding.key not in ours or not self._is_learned(dataset, finding):
                faults.append((dataset, finding))
        return faults

    def _teach(self, writes: list[Write], command: Expected) -> list[str]:
        """Returns what there is to say of it."""
        acceptance = Acceptance(self._state.now, command.by, command.reason, [])
        learned: dict[str, None] = {}
        stated: _Faults = []
        for write in sorted(writes, key=in_order):
            dataset = self._history.dataset_of(write)
            contract = self._catalog.contract(dataset)
            stated += ((dataset, f) for f in write.breaches if has_stated_limit(f, contract))
            if not self._was_redone(write):
                learned |= dict.fromkeys(learning.expect(dataset, write, self._catalog, acceptance))
        sentences = [f"The bands of {', '.join(learned)} have learned from it"] if learned else []
        if stated:
            sentences.append(f"Stated thresholds stay as they are: {_listed(stated)}")
        return sentences

    def _was_redone(self, write: Write) -> bool:
        """What was loaded again in the same window may really have been wrong."""
        has_window = reads.own_window(write, self._catalog) is not None
        return has_window and reads.is_replaced(write, self._history)

    def _is_learned(self, dataset: Name, finding: Finding) -> bool:
        return is_learned(finding, self._catalog.contract(dataset))


def _listed(faults: _Faults) -> str:
    names = list(dict.fromkeys(f"{dataset}: {title(finding)}" for dataset, finding in faults))
    more = f"; and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return "; ".join(names[:_MOST_NAMED]) + more
