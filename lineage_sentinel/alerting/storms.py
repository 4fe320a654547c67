"""When a team has been paged many times in a row, further pages fold into one that lists them."""

from lineage_sentinel.alerting import message
from lineage_sentinel.alerting.routing import fallbacks_for, receivers_for
from lineage_sentinel.alerting.sender import Sender
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.incidents import Alert, Incident, Storm
from lineage_sentinel.model.notifications import Action, Kind, Notification, Section
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.time import show_duration
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.model.words import plural
from lineage_sentinel.rootcause.thresholds import (
    PAGES_BEFORE_A_STORM,
    STORM_UPDATE_AFTER,
    STORM_WITHIN,
)

STORM_UPDATE = "storm"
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

    def start_anew(self, team: str | None) -> None:
        """The next to fold gets a new storm page, since an addition to the old wakes nobody."""
        if storm := self._state.storms.get(team or ""):
            storm.alerts = []
            self._state.storms.save(team or "", storm)

    def leave(self, team: str | None, quietened: list[Alert]) -> None:
        """Nothing more is added to a storm page that a silence has acknowledged."""
        storm = self._state.storms.get(team or "")
        if storm and any(alert in quietened for alert in storm.alerts):
            self.start_anew(team)

    def announce(self, new: list[Incident]) -> list[Alert]:
        """Sends or updates the storm page for one team's incidents, and returns its alerts."""
        rules, team = self._catalog.rules, new[0].team
        storm, numbers = self._state.storms[team or ""], [incident.id for incident in new]
        old = self._state.incidents.sharing(storm.alerts[0].key) if storm.alerts else set()
        if not old:
            page, key = self._listing(Kind.PAGE, numbers), f"{new[0].keys[-1]}/storm"
            receivers = receivers_for(team, Severity.P1, rules)
            storm.alerts = self._sender.trigger(page, key, receivers, fallbacks_for(team, rules))
        elif len(old) < 2 * _LISTED_AT_EACH_END:
            has_doubled = (len(old) + len(numbers)).bit_length() > len(old).bit_length()
            self._update([*sorted(old), *numbers], storm.alerts, has_doubled)
        else:
            timer = Timer(STORM_UPDATE, storm.alerts[0].key)
            self._state.timers.set_once(timer, self._state.now + STORM_UPDATE_AFTER)
        return storm.alerts

    def update_due(self, key: str) -> None:
        """By the page's key, since its team may have a newer storm by now."""
        incidents = self._state.incidents
        if numbers := sorted(incidents.sharing(key)):
            alerts = incidents.live[numbers[-1]].alerts
            self._update(numbers, [alert for alert in alerts if alert.key == key])

    def _update(self, numbers: list[int], alerts: list[Alert], has_doubled: bool = False) -> None:
        """Once a storm is acknowledged nothing in it escalates, so each addition must be seen."""
        update, live = self._listing(Kind.UPDATE, numbers), self._state.incidents.live
        update.matters = has_doubled or any(live[number].acknowledged_by for number in numbers)
        self._sender.follow_up(update, Action.UPDATE, alerts)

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
