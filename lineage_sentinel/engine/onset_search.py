"""Has old partitions measured as soon as an incident opens, while the warehouse still shows it."""

from lineage_sentinel.backfill.partition_probes import answered, keep, next_partition_probe
from lineage_sentinel.engine.parts import Parts
from lineage_sentinel.engine.repairs import Repairs
from lineage_sentinel.model.commands import DateIncident, Outcome, RefusedError
from lineage_sentinel.model.incidents import Incident, incident_label
from lineage_sentinel.model.log import Measured
from lineage_sentinel.model.tracking import Timer

ONSET_SEARCH = "dating"


class OnsetSearch:
    def __init__(self, parts: Parts, repairs: Repairs) -> None:
        self._parts = parts
        self._state = parts.state
        self._repairs = repairs

    def watch(self, incident: Incident) -> None:
        """On a timer, so that nothing here can hold up or undo a page."""
        if self._state.head.live and self._parts.catalog.rules.warehouses:
            self._state.timers.set(Timer(ONSET_SEARCH, incident.id), self._state.now)

    def ask(self, number: int) -> None:
        parts, incident = self._parts, self._state.incidents.get(number)
        if incident is None or incident.merged_into or incident.is_being_dated:
            return
        if found := next_partition_probe(incident, parts.catalog, parts.write_history):
            partition_probe, request = found
            partition_probe.request = request.id = self._state.next_id("request")
            keep(incident, partition_probe)
            self._state.incidents.save(incident)
            self._state.effects.requests.append(request)

    def measured(self, answer: Measured) -> bool:
        """Returns whether the answer was one of ours."""
        parts = self._parts
        for incident in self._state.incidents.live.values():
            for asked in incident.partition_probes:
                if asked.request == answer.request:
                    incident.partition_probes.remove(asked)
                    got = answered(
                        asked, answer.measurements, incident, parts.catalog, parts.write_history
                    )
                    if got is not None:
                        keep(incident, got)
                    # After an error, the root's next bad write or `backfill plan` tries again.
                    if got is None or not got.error:
                        self.watch(incident)
                    self._changed(incident)
                    return True
        return False

    def take(self, command: DateIncident) -> Outcome:
        incident = self._state.incidents.get(command.incident)
        if incident is None:
            raise RefusedError(f"there is no incident {incident_label(command.incident)}")
        for partition_probe in command.partition_probes:
            keep(incident, partition_probe)
        self._changed(incident)
        return Outcome(True, f"Dated {incident.label}", incident.label)

    def _changed(self, incident: Incident) -> None:
        self._state.incidents.save(incident)
        self._repairs.restored(incident)
