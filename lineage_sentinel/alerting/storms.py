"""When a team has been paged many times in a row, further pages fold into one that lists them."""

from lineage_sentinel.alerting import message
from lineage_sentinel.alerting.routing import fallbacks_for, receivers_for
from lineage_sentinel.alerting.sender import Sender
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.incidents import Alert, Incident, Storm
from lineage_sentinel.model.notifications import Action, Kind, Notification, Section
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.time import show_duration
from lineage_sentinel.model.words import plural
from lineage_sentinel.rootcause.thresholds import PAGES_BEFORE_A_STORM, STORM_WITHIN


class Storms:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._state = catalog.state
        self._sender = Sender(catalog)

    def is_one_too_many(self, team: str | None) -> bool:
        """Counts a page, and says whether it belongs in a storm page."""
        storms, now = self._state.storms, self._state.now
        storm = storms.save(team or "", storms.get(team or "") or Storm())
        recent = [at for at in storm.pages if at > now - STORM_WITHIN]
        storm.pages = [*recent, now][-PAGES_BEFORE_A_STORM:]
        if len(recent) < PAGES_BEFORE_A_STORM:
            storm.alerts = []
        return len(recent) >= PAGES_BEFORE_A_STORM

    def announce(self, new: list[Incident]) -> list[Alert]:
        """Sends or updates the storm page for one team's incidents, and returns its alerts."""
        rules, team = self._catalog.rules, new[0].team
        storm, live = self._state.storms[team or ""], self._state.incidents.live.values()
        old = [incident for incident in live if storm.alerts and storm.alerts[0] in incident.alerts]
        if old:
            update = self._listing(Kind.UPDATE, old + new)
            self._sender.follow_up(update, Action.UPDATE, storm.alerts)
        else:
            page, key = self._listing(Kind.PAGE, new), f"{new[0].keys[-1]}/storm"
            receivers = receivers_for(team, Severity.P1, rules)
            storm.alerts = self._sender.trigger(page, key, receivers, fallbacks_for(team, rules))
        return storm.alerts

    def _listing(self, kind: Kind, members: list[Incident]) -> Notification:
        catalog, count = self._catalog, plural(len(members), "more incident")
        text = f"Page storm: {count}; first, {message.summary(members[0], catalog)}"
        notification = message.note(kind, members[0], text, catalog)
        lines = [f"{incident.label} {message.summary(incident, catalog)}" for incident in members]
        step = "Look for what these share. `lineage-sentinel incidents list --status open`"
        why = (
            f"{PAGES_BEFORE_A_STORM} pages went out within {show_duration(STORM_WITHIN)}. "
            "While that pace holds, further incidents are added here and wake nobody."
        )
        notification.sections = [
            Section("Incidents", lines),
            Section("Why one page", [why]),
            Section("First step", [step]),
            *message.escalation(members[0], catalog),
        ]
        return notification
