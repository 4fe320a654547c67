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

_LISTED_AT_EACH_END = 10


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
        storm, numbers = self._state.storms[team or ""], [incident.id for incident in new]
        if old := storm.alerts and sorted(self._state.incidents.sharing(storm.alerts[0].key)):
            update = self._listing(Kind.UPDATE, [*old, *numbers])
            self._sender.follow_up(update, Action.UPDATE, storm.alerts)
        else:
            page, key = self._listing(Kind.PAGE, numbers), f"{new[0].keys[-1]}/storm"
            receivers = receivers_for(team, Severity.P1, rules)
            storm.alerts = self._sender.trigger(page, key, receivers, fallbacks_for(team, rules))
        return storm.alerts

    def _listing(self, kind: Kind, numbers: list[int]) -> Notification:
        """Of a long list, the first few and the newest."""
        catalog, count = self._catalog, plural(len(numbers), "more incident")
        left_out = max(len(numbers) - 2 * _LISTED_AT_EACH_END, 0)
        listed = numbers[:_LISTED_AT_EACH_END] + numbers[_LISTED_AT_EACH_END + left_out :]
        members = list(filter(None, map(self._state.incidents.get, listed)))
        text = f"Page storm: {count}; first, {message.summary(members[0], catalog)}"
        notification = message.note(kind, members[0], text, catalog)
        lines = [f"{incident.label} {message.summary(incident, catalog)}" for incident in members]
        if left_out:
            lines.insert(_LISTED_AT_EACH_END, f"({left_out} more)")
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
