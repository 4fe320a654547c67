"""Marks an incident customer-impacting once its bad data has reached a T0 consumer."""

from lineage_sentinel.alerting import message
from lineage_sentinel.backfill.bounds import bounds_of
from lineage_sentinel.backfill.taint import Taint
from lineage_sentinel.engine.parts import Parts
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.notifications import Kind
from lineage_sentinel.model.severity import Tier
from lineage_sentinel.model.time import MINUTE
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.model.writes import Write

IMPACT = "impact"


class Impact:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._state = parts.state
        self._catalog = parts.catalog

    def watch(self, incident: Incident) -> None:
        if not incident.impacted and self._catalog.tier(incident.root.dataset) is Tier.T0:
            self._state.timers.set(Timer(IMPACT, incident.id), self._state.now)

    def written(self, dataset: Name, _: Write) -> None:
        """Tracing reads the history, so it waits a minute for the rest of a burst of writes."""
        contained = [
            one
            for one in self._state.incidents.live.values()
            if not one.impacted and one.resolved_at is None and not one.root.is_lateness
        ]
        if not contained or not self._customers(dataset):
            return
        above = self._parts.graph.upstream(dataset)
        for incident in contained:
            timer = Timer(IMPACT, incident.id)
            if timer not in self._state.timers and incident.root.dataset in above:
                self._state.timers.set(timer, self._state.now + MINUTE)

    def trace(self, number: int) -> None:
        parts, incident = self._parts, self._state.incidents.get(number)
        if incident is None or incident.impacted or incident.merged_into:
            return
        seeds = bounds_of(incident, parts.catalog, parts.write_history).seeds
        taint = Taint(seeds, parts.catalog, parts.write_history).trace()
        reached = (
            name
            for dataset in taint.region
            for name in self._customers(dataset)
            if any(not tainted.missing for tainted in taint.exposed(dataset))
            and not self._is_shielded(dataset)
        )
        incident.impacted = sorted(set(reached))
        if incident.impacted:
            self._announce(incident)

    def _announce(self, incident: Incident) -> None:
        text = f"bad data has reached {', '.join(incident.impacted)}"
        incident.note(self._state.now, "impact", f"customer-impacting: {text}")
        self._state.incidents.save(incident)
        if receivers := self._catalog.rules.customer_impact:
            summary = f"Customer-impacting: {message.summary(incident, self._catalog)}"
            notification = message.note(Kind.UPDATE, incident, summary, self._catalog)
            notification.sections = message.facts(incident, self._catalog)
            sender = self._parts.board.lifecycle.pager.sender
            sender.inform(notification, f"{incident.label}/impact", receivers)

    def _customers(self, dataset: Name) -> list[str]:
        return [one.name for one in self._catalog.readers(dataset) if one.tier is Tier.T0]

    def _is_shielded(self, dataset: Name) -> bool:
        """Its readers get a trusted view, and the bad write was held back from it."""
        has_view = self._catalog.contract(dataset).trusted is not None
        return has_view and bool(self._parts.quarantine.on(dataset))
