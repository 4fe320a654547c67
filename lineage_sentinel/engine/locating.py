"""Finds out what changed when a root went bad, and has the warehouse say in which rows."""

from dataclasses import dataclass

from lineage_sentinel.backfill.last_good import changes_before
from lineage_sentinel.checks.symptoms import location_in, segment_request
from lineage_sentinel.checks.wording import headline
from lineage_sentinel.incidents.manager import IncidentManager
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model.changes import Changes
from lineage_sentinel.model.incidents import Incident, SegmentSearch
from lineage_sentinel.model.log import Measured
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.segments import Location
from lineage_sentinel.model.tracking import Timer

SEGMENT_SEARCH = "segments"
_MOST_ROOTS = 3  # of one incident; each costs a scan


@dataclass
class Locating(UsesSnapshot):
    _incidents: IncidentManager

    def note_onsets(self, changes: Changes) -> None:
        """Ahead of the page, which then tells it. Each root write is looked at once."""
        for incident in filter(None, map(self._state.incidents.get, sorted(changes.spreading))):
            number = incident.root.write
            is_noted = incident.onset is not None and incident.onset.write == number
            if number and not is_noted and (write := self._state.writes.get(number)):
                found = changes_before(write, incident.faults, self._history)
                self._incidents.record_onset(incident, write, found)

    def schedule(self, incident: Incident) -> None:
        """On a timer, which fires once the page has been decided."""
        if self._state.head.live and self._catalog.rules.warehouses:
            self._state.timers.set(Timer(SEGMENT_SEARCH, incident.id), self._state.now)

    def ask(self, number: int) -> None:
        incident = self._state.incidents.get(number)
        if incident is None or incident.merged_into:
            return
        broken = (fault.dataset for fault in incident.root_faults if not fault.is_residual)
        for dataset in list(dict.fromkeys(broken))[:_MOST_ROOTS]:
            self._ask_about(dataset, incident)

    def measured(self, answer: Measured) -> bool:
        """Returns whether the answer was one of ours."""
        for incident in self._state.incidents.awaiting(answer.request):
            for search in () if incident.merged_into else incident.searches:
                if search.request == answer.request:
                    self._answered(incident, search, answer)
                    return True
        return False

    def _ask_about(self, dataset: Name, incident: Incident) -> None:
        """Once for each way in which it is broken, and not again for each bad write."""
        faults = [fault for fault in incident.faults_at(dataset) if fault.write]
        write = faults and self._state.writes.get(max(fault.write or 0 for fault in faults))
        if not write or reads.is_overtaken(write, self._history):
            return
        keys = sorted(fault.finding.key for fault in faults)
        last = next((search for search in incident.searches if search.dataset == dataset), None)
        if last is not None and last.request is not None:
            return  # its answer leads here again
        if last is not None and last.write == write.id and set(keys) <= set(last.faults):
            return
        if last is not None and (not incident.is_current(last) or self._has_passed_since(last)):
            last = None
        if last and last.location and last.location.is_answer and set(keys) <= set(last.faults):
            return
        findings = [found for found in write.findings if found.in_contract or found.key in keys]
        if request := segment_request(dataset, write, findings, self._history):
            search = SegmentSearch(dataset, write.id, keys, self._state.ask(request))
            search.location = last.location if last else None  # until there is a newer one
            self._incidents.record_search(incident, search)

    def _has_passed_since(self, search: SegmentSearch) -> bool:
        """Another fault can keep an incident open while this one ends and comes back."""
        write = self._state.writes.get(search.write)
        later = self._history.since(search.dataset, write.at) if write else ()
        return any(all(map(other.passes, search.faults)) for other in later)

    def _answered(self, incident: Incident, search: SegmentSearch, answer: Measured) -> None:
        write, told = self._state.writes.get(search.write), search.location
        found = location_in(answer.measurements)
        if write is None or reads.is_overtaken(write, self._history):
            found = Location(["not known: its rows were written again before they were read"])
        search.request = None
        if found and (found.is_answer or not (told and told.is_answer)):
            search.location = found
        self._incidents.record_search(incident, search)
        is_old = found and told and told.is_answer and told.segments == found.segments
        if found and found.is_answer and not is_old and incident.is_current(search):
            # A receiver may put this in place of the page's own summary, so it names the fault too.
            for fault in incident.faults_at(search.dataset)[:1]:
                news = f"{search.dataset} {headline(fault.finding)}: {found.answer}"
                self._incidents.pager.tell(incident, news)
        self.schedule(incident)
