"""Has old partitions measured as soon as an incident opens, while the warehouse still shows it."""

from dataclasses import dataclass

from lineage_sentinel.backfill.partition_probes import answered, next_partition_probe, with_probes
from lineage_sentinel.incidents.manager import IncidentManager
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model.commands import DateIncident, Outcome, RefusedError
from lineage_sentinel.model.incidents import Incident, PartitionProbe, incident_label
from lineage_sentinel.model.log import Measured
from lineage_sentinel.model.tracking import Timer

ONSET_SEARCH = "dating"


@dataclass
class OnsetSearch(UsesSnapshot):
    _incidents: IncidentManager

    def schedule(self, incident: Incident) -> None:
        if self._state.head.live and self._catalog.rules.warehouses:
            self._state.timers.set(Timer(ONSET_SEARCH, incident.id), self._state.now)

    def ask(self, number: int) -> None:
        incident = self._state.incidents.get(number)
        if incident is None or incident.merged_into or incident.is_being_dated:
            return
        if wanted := next_partition_probe(incident, self._history):
            probe, request = wanted
            probe.request = self._state.ask(request)
            self._incidents.record_probes(incident, with_probes(incident, [probe]))

    def measured(self, answer: Measured) -> bool:
        """Returns whether the answer was one of ours."""
        for incident in self._state.incidents.awaiting(answer.request):
            for asked in incident.partition_probes:
                if asked.request == answer.request:
                    self._answered(incident, asked, answer)
                    return True
        return False

    def take(self, command: DateIncident) -> Outcome:
        incident = self._state.incidents.get(command.incident)
        if incident is None:
            raise RefusedError(f"there is no incident {incident_label(command.incident)}")
        self._incidents.record_probes(incident, with_probes(incident, command.partition_probes))
        self._state.changes.mending.add(incident.id)
        return Outcome(True, f"Dated {incident.label}", incident.label)

    def _answered(self, incident: Incident, asked: PartitionProbe, answer: Measured) -> None:
        others = [probe for probe in incident.partition_probes if probe is not asked]
        self._incidents.record_probes(incident, others)
        probe = answered(asked, answer.measurements, incident, self._history)
        if probe is not None:
            self._incidents.record_probes(incident, with_probes(incident, [probe]))
        # After an error, the root's next bad write or `backfill plan` tries again.
        if probe is None or not probe.error:
            self.schedule(incident)
        self._state.changes.mending.add(incident.id)
