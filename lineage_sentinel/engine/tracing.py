"""Traces an incident's taint when it may have changed: to a customer, and until none is left."""

from lineage_sentinel.alerting import message
from lineage_sentinel.alerting.sender import Sender
from lineage_sentinel.backfill.bounds import Bounds, bounds_of
from lineage_sentinel.backfill.exposure import customers_given_bad_data, customers_reading
from lineage_sentinel.backfill.proof import proviso, unproven
from lineage_sentinel.backfill.scope import bounds_for, scope_of
from lineage_sentinel.backfill.taint import Taint
from lineage_sentinel.checks.registry import REPORTED
from lineage_sentinel.incidents.manager import IncidentManager
from lineage_sentinel.lineage.reads import extent_of
from lineage_sentinel.lineage.snapshot import Snapshot, UsesSnapshot
from lineage_sentinel.model.changes import Changes
from lineage_sentinel.model.incidents import Incident, IncidentStatus, RemainingTaint
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.notifications import Kind
from lineage_sentinel.model.severity import Tier
from lineage_sentinel.model.time import MINUTE
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.model.writes import Write

IMPACT, TAINT = "impact", "taint"
_BURST = MINUTE  # tracing reads the history, so it waits for the rest of a burst of writes
_SMALL_INCIDENT = 20  # breaches; the taint of one so small is traced at once


class Tracing(UsesSnapshot):
    def __init__(self, snapshot: Snapshot, incidents: IncidentManager) -> None:
        super().__init__(snapshot)
        self._incidents = incidents
        # Each restored incident keeps one piece of its taint, and waits for that to be rewritten.
        self._waiting_on = self._by_remaining_taint()

    def watch_writes(self, changes: Changes) -> None:
        now = self._state.now
        for write in changes.writes:
            dataset = self._history.dataset_of(write)
            for incident in self._waiting_on.get(dataset, ()):
                if incident.remaining_taint and self._may_end(incident.remaining_taint, write):
                    due = now if len(incident.affected) <= _SMALL_INCIDENT else now + _BURST
                    self._state.timers.set_once(Timer(TAINT, incident.id), due)
            for incident in self._may_reach_a_customer_through(dataset):
                self._state.timers.set_once(Timer(IMPACT, incident.id), now + _BURST)

    def schedule_impact(self, incident: Incident) -> None:
        if not incident.impacted and self._catalog.tier(incident.root.dataset) is Tier.T0:
            self._state.timers.set(Timer(IMPACT, incident.id), self._state.now)

    def schedule_taint(self, number: int) -> None:
        self._state.timers.set(Timer(TAINT, number), self._state.now)

    def trace_impact(self, number: int) -> None:
        incident, catalog = self._state.incidents.get(number), self._catalog
        if incident is None or incident.impacted or incident.merged_into:
            return
        seeds = bounds_of(incident, self._history).seeds
        customers = customers_given_bad_data(Taint(seeds, self._history).trace(), catalog)
        if not customers:
            return
        self._incidents.record_impact(incident, customers)
        if receivers := catalog.rules.customer_impact:
            summary = f"Customer-impacting: {message.summary(incident, catalog)}"
            notification = message.note(Kind.UPDATE, incident, summary, catalog)
            notification.sections = message.facts(incident, catalog)
            Sender(catalog).inform(notification, f"{incident.label}/impact", receivers)

    def trace_taint(self, number: int) -> None:
        incident = self._state.incidents.get(number)
        if incident is None:
            return
        if incident.status is IncidentStatus.RESTORED:
            taint = Taint(self._bounds(incident).seeds, self._history)
            remaining = taint.first_remaining() or next(
                iter(unproven(incident, self._catalog)), None
            )
            self._incidents.record_taint(incident, remaining, None if remaining else proviso(taint))
            self._waiting_on = self._by_remaining_taint()
        elif incident.is_open and self._is_report_backfilled(incident):
            self._incidents.lifecycle.end_reports(incident)

    def _bounds(self, incident: Incident) -> Bounds:
        return bounds_for(scope_of(incident, self._state), self._history)

    def _is_report_backfilled(self, incident: Incident) -> bool:
        breaches = self._state.breaches.under(incident.id)
        is_reported = any(breach.finding.check == REPORTED for breach in breaches)
        is_begun = incident.label in self._state.backfills
        return is_reported and is_begun and self._bounds(incident).restoration is not None

    def _may_end(self, taint: RemainingTaint, write: Write) -> bool:
        extent = extent_of(write, self._catalog)
        if write.job is None and taint.window and write.window and not extent.replaces_all:
            return write.window.overlaps(taint.window)
        if taint.is_unproven or write.backfill or write.job is None or extent.replaces_all:
            return True
        if taint.window is None:
            return taint.missing
        return extent.window is not None and extent.window.overlaps(taint.window)

    def _may_reach_a_customer_through(self, dataset: Name) -> list[Incident]:
        if not customers_reading(dataset, self._catalog):
            return []
        contained = [
            incident
            for incident in self._state.incidents.live.values()
            if not (incident.impacted or incident.resolved_at or incident.root.is_lateness)
        ]
        above = self._catalog.graph.upstream(dataset) if contained else set()
        return [incident for incident in contained if incident.root.dataset in above]

    def _by_remaining_taint(self) -> dict[Name, list[Incident]]:
        waiting: dict[Name, list[Incident]] = {}
        for incident in self._state.incidents.live.values():
            if incident.remaining_taint is not None:
                waiting.setdefault(incident.remaining_taint.dataset, []).append(incident)
        return waiting
