"""Resolves a restored incident once no taint is left."""

from lineage_sentinel.backfill.scope import bounds_for, scope_of
from lineage_sentinel.backfill.taint import Taint
from lineage_sentinel.checks.classes import REPORTED
from lineage_sentinel.engine.parts import Parts
from lineage_sentinel.lineage.reads import extent_of
from lineage_sentinel.model.incidents import Incident, IncidentStatus, RemainingTaint
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import MINUTE
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.model.writes import Write

TAINT = "taint"
_SMALL_INCIDENT = 20  # breaches; the taint of a larger one is traced at most once a minute


class Repairs:
    """Tracing a taint reads the history. So each incident remembers one piece of tainted data,
    and is traced again only when that piece has been rewritten."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._state = parts.state
        self._watched = self._find_watched()

    def written(self, dataset: Name, write: Write) -> None:
        for incident in self._watched.get(dataset, ()):
            if incident.remaining_taint and self._may_heal(write, incident.remaining_taint):
                timer = Timer(TAINT, incident.id)
                wait = MINUTE * (len(incident.affected) > _SMALL_INCIDENT)
                if timer not in self._state.timers:
                    self._state.timers.set(timer, self._state.now + wait)

    def restored(self, incident: Incident) -> None:
        self._state.timers.set(Timer(TAINT, incident.id), self._state.now)

    def trace(self, number: int) -> None:
        parts = self._parts
        incident = self._state.incidents.get(number)
        if incident is not None and incident.is_open:
            self._restore_reported(incident)
        if incident is None or incident.status is not IncidentStatus.RESTORED:
            return
        seeds = bounds_for(
            scope_of(incident, self._state), parts.catalog, parts.write_history
        ).seeds
        incident.remaining_taint = Taint(seeds, parts.catalog, parts.write_history).first_leftover()
        if incident.remaining_taint is None and not incident.is_being_dated:
            parts.board.lifecycle.resolve(incident, None, "No tainted data is left")
        self._state.incidents.save(incident)
        self._watched = self._find_watched()

    def _restore_reported(self, incident: Incident) -> None:
        """No check can pass for a fault that a person reported. Its backfill ends it."""
        parts, breaches = self._parts, self._parts.board.breaches
        reports = [one for one in breaches.under(incident.id) if one.finding.check == REPORTED]
        if not reports or incident.label not in self._state.backfills:
            return
        if bounds_for(
            scope_of(incident, self._state), parts.catalog, parts.write_history
        ).restoration:
            for breach in reports:
                breaches.clear(breach)
            incident.root_faults = [
                one for one in incident.root_faults if one.finding.check != REPORTED
            ]
            breaches.dirty_incidents.add(incident.id)

    def _may_heal(self, write: Write, taint: RemainingTaint) -> bool:
        extent = extent_of(write, self._parts.catalog)
        if write.backfill or write.job is None or extent.replaces_all:
            return True
        if taint.window is None:
            return taint.missing
        return extent.window is not None and extent.window.overlaps(taint.window)

    def _find_watched(self) -> dict[Name, list[Incident]]:
        watched: dict[Name, list[Incident]] = {}
        for incident in self._state.incidents.live.values():
            if incident.remaining_taint is not None:
                watched.setdefault(incident.remaining_taint.dataset, []).append(incident)
        return watched
