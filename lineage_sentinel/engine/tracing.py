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
from lineage_sentinel.lineage.graph import reachable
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
from lineage_sentinel.rootcause.thresholds import CROWD

IMPACT, TAINT = "impact", "taint"
_BURST = MINUTE  # tracing reads the history, so it waits for the rest of a burst of writes


class Tracing(UsesSnapshot):
    def __init__(self, snapshot: Snapshot, incidents: IncidentManager) -> None:
        super().__init__(snapshot)
        self._incidents = incidents

    def watch_writes(self, changes: Changes) -> None:
        now = self._state.now
        for write in changes.writes if self._state.incidents.live else ():
            dataset = self._history.dataset_of(write)
            # Each restored incident keeps one piece of its taint, and waits for its rewriting.
            for incident in self._state.incidents.tainted_at(dataset):
                if incident.remaining_taint and self._may_end(incident.remaining_taint, write):
                    due = now if len(incident.affected) <= CROWD else now + _BURST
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
        customers = self._customers_reached(incident)
        if not customers:
            return
        self._incidents.record_impact(incident, customers)
        if max(incident.episode_at, incident.paged_at or incident.episode_at) < self._state.now:
            news = f"Bad data from {incident.root.dataset} has now reached customers"
            self._incidents.pager.tell(incident, news, matters=True)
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
        elif incident.is_open and self._is_report_backfilled(incident):
            self._incidents.lifecycle.end_reports(incident)

    def _customers_reached(self, incident: Incident) -> list[str]:
        """Nothing need be traced if each that could be reached reads a bad write of the root."""
        catalog, history = self._catalog, self._history
        bad = filter(None, map(self._state.writes.live.get, incident.bad_writes))
        roots = {history.dataset_of(w) for w in bad if not (w.released_by or w.backfill)}
        served = (root for root in roots if catalog.contract(root).trusted is None)
        sure = {customer for root in served for customer in customers_reading(root, catalog)}
        if sure and not incident.expected_by:
            starts = roots.union(map(self._graph.canonical, incident.all_roots))
            below = reachable(starts, self._graph.children_ever)
            if all(sure.issuperset(customers_reading(name, catalog)) for name in below):
                return sorted(sure)
        taint = Taint(bounds_of(incident, history).seeds, history)
        return customers_given_bad_data(taint.trace(), catalog)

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
        incidents, catalog = self._state.incidents, self._catalog
        contained = incidents.contained()
        if not contained or not customers_reading(dataset, catalog):
            return []
        roots = (incidents.live[number].root.dataset for number in contained)
        if len(contained) <= CROWD and all(catalog.tier(root) is not Tier.T0 for root in roots):
            return []
        above = self._graph.upstream(dataset)
        found = (incident for name in above for incident in incidents.rooted_at(name))
        return [one for one in found if one.id in contained and one.root.dataset in above]
