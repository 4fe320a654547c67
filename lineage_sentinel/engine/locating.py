"""Finds out what changed when a root went bad."""

from dataclasses import dataclass

from lineage_sentinel.backfill.last_good import changes_before
from lineage_sentinel.incidents.manager import IncidentManager
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model.changes import Changes


@dataclass
class Locating(UsesSnapshot):
    _incidents: IncidentManager

    def note_onsets(self, changes: Changes) -> None:
        """Ahead of the page, which then tells it. Each root write is looked at once."""
        for incident in filter(None, map(self._state.incidents.get, sorted(changes.spreading))):
            number = incident.root.write
            write = self._state.writes.get(number) if number else None
            if write is not None and (incident.onset is None or incident.onset.write != write.id):
                found = changes_before(write, incident.faults, self._history)
                self._incidents.record_onset(incident, write, found)
