"""Past five pages in ten minutes, a team's further pages fold into one that lists them."""

from lineage_sentinel.alerting import message
from lineage_sentinel.alerting.routing import fallbacks_for, receivers_for
from lineage_sentinel.alerting.sender import Sender
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.incidents import Incident, Storm
from lineage_sentinel.model.notifications import Action, Kind, Section
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.time import MINUTE, show_duration

PAGES_BEFORE_A_STORM = 5
STORM_WITHIN = 10 * MINUTE


class Storms:
    def __init__(self, catalog: Catalog, sender: Sender) -> None:
        self._catalog = catalog
        self._state = catalog.state
        self._sender = sender
        self._folded: dict[str, list[Incident]] = {}

    def folds(self, incident: Incident) -> bool:
        """Count a page. If it is one too many, keep it for `flush`."""
        team, now = incident.team or "", self._state.now
        storm = self._state.storms.save(team, self._state.storms.get(team) or Storm())
        recent = [at for at in storm.pages if at > now - STORM_WITHIN]
        storm.pages = [*recent, now][-PAGES_BEFORE_A_STORM:]
        if len(recent) < PAGES_BEFORE_A_STORM:
            storm.alerts = []
            return False
        self._folded.setdefault(team, []).append(incident)
        return True

    def flush(self) -> None:
        """Those folded at one moment are told of together."""
        for team, incidents in self._folded.items():
            if waiting := [one for one in incidents if one.notified_severity is not None]:
                self._announce(self._state.storms[team], waiting)
        self._folded.clear()

    def _announce(self, storm: Storm, new: list[Incident]) -> None:
        rules, team = self._catalog.rules, new[0].team
        live = self._state.incidents.live.values()
        old = [one for one in live if storm.alerts and storm.alerts[0] in one.alerts]
        members = [*old, *new]
        count = f"{len(members)} more incident{'s' * (len(members) > 1)}"
        text = f"Page storm: {count}; first, {message.summary(members[0], self._catalog)}"
        kind = Kind.UPDATE if old else Kind.PAGE
        notification = message.note(kind, members[0], text, self._catalog)
        lines = [f"{one.label} {message.summary(one, self._catalog)}" for one in members]
        step = "Look for what these share. `lineage-sentinel incidents list --status open`"
        why = (
            f"{PAGES_BEFORE_A_STORM} pages went out within {show_duration(STORM_WITHIN)}. "
            "While that pace holds, further incidents are added here and wake nobody."
        )
        notification.sections = [
            Section("Incidents", lines),
            Section("Why one page", [why]),
            Section("First step", [step]),
            *message.escalation(members[0], self._catalog),
        ]
        if old:
            self._sender.follow_up(notification, Action.UPDATE, storm.alerts)
        else:
            key = f"{new[0].keys[-1]}/storm"
            receivers = receivers_for(team, Severity.P1, rules)
            storm.alerts = self._sender.trigger(
                notification, key, receivers, fallbacks_for(team, rules)
            )
        for incident in new:
            incident.alerts += storm.alerts
            incident.keys.append(storm.alerts[0].key)
