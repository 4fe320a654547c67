"""Turns an incident's changes into pages, tickets, escalations, updates and resolves."""

import hashlib

from lineage_sentinel.alerting import message, routing
from lineage_sentinel.alerting.sender import Sender
from lineage_sentinel.alerting.storms import Storms
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.incidents import Alert, Breach, Incident
from lineage_sentinel.model.notifications import Action, Kind
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.time import show_duration
from lineage_sentinel.model.tracking import Timer

ESCALATE = "escalate"


class Pager:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._state = catalog.state
        self.sender = Sender(catalog)
        self._storms = Storms(catalog, self.sender)
        self._handovers: list[tuple[Incident, list[Alert], str, Incident]] = []

    def announce(
        self, incident: Incident, severity: Severity, breaches: list[Breach], news: str | None
    ) -> None:
        """Say it once for each episode, and again only if it gets worse or changes hands."""
        team = routing.team_for(incident, self._catalog)
        told = incident.notified_severity or Severity.P3
        handed_over = incident.notified_severity is not None and team != incident.team
        if handed_over and news is None and severity >= told:
            return  # a changed project alone wakes nobody
        incident.team = team
        former = [alert for alert in incident.alerts if alert.team != team]
        if handed_over and not breaches:
            self._fall_silent(incident)  # the new team hears when the silence ends
        elif severity < told or handed_over:
            self._trigger(incident, min(severity, told), breaches)
        elif news is not None and incident.notified_severity is not None:
            notification = message.alarm(Kind.UPDATE, incident, breaches, self._catalog, news)
            self.sender.follow_up(notification, Action.UPDATE, self._own_alerts(incident))
        if former:
            self._handovers.append((incident, former, f"Handed over to {team}", incident))
        if incident.notified_severity is not None:
            self._inform(incident, breaches)

    def flush(self) -> None:
        """A page that another replaces is resolved only after that one has been delivered."""
        self._storms.flush()
        for incident, alerts, text, heir in self._handovers:
            self._close(incident, alerts, text, heir.keys[-1] if heir.alerts else None)
        self._handovers.clear()

    def escalate(self, incident: Incident, breaches: list[Breach], *, silenced: bool) -> None:
        """The incidents of a storm page escalate as one."""
        now, sharers = self._state.now, self._sharers(incident)
        rungs = routing.ladder(incident.team, self._catalog.rules)[incident.escalations :]
        is_answered = any(one.acknowledged_by for one in (incident, *sharers))
        if not rungs or incident.notified_severity is not Severity.P1 or is_answered:
            return
        rung, timer = rungs[0], Timer(ESCALATE, incident.id)
        if silenced:
            self._state.timers.set(timer, now + rung.after)
            return
        incident.escalations += 1
        self._state.incidents.save(incident)
        if rungs[1:]:  # counted from now, so that a rung that comes late still gets its time
            self._state.timers.set(timer, now + rungs[1].after - rung.after)
        if any(other.escalations >= incident.escalations for other in sharers):
            return
        notification = message.alarm(Kind.ESCALATION, incident, breaches, self._catalog)
        waited = show_duration(now - (incident.paged_at or now))
        storm = f" (and {len(sharers)} more in a page storm)" if sharers else ""
        notification.summary = f"Not acknowledged in {waited}{storm}: {notification.summary}"
        key = f"{self._key(incident, Severity.P1)}/{rung.role}"
        alerts = self.sender.trigger(notification, key, rung.receivers)
        for one in (incident, *sharers):
            one.note(now, "escalated", f"to the {rung.role}")
            one.alerts += alerts
            one.keys.append(key)
            self._state.incidents.save(one)

    def acknowledged(self, incident: Incident) -> None:
        self.update(incident, f"Acknowledged by {incident.acknowledged_by}", Action.ACKNOWLEDGE)

    def update(self, incident: Incident, text: str, action: Action = Action.UPDATE) -> None:
        if incident.alerts:
            notification = message.note(Kind.UPDATE, incident, text, self._catalog)
            self.sender.follow_up(notification, action, incident.alerts)

    def resolve(self, incident: Incident, text: str) -> None:
        self._close(incident, list(incident.alerts), text, None)
        self._fall_silent(incident)

    def hand_over(self, incident: Incident, heir: Incident) -> None:
        """If the heir would only wake the same team again, it takes over the open page."""
        is_louder = incident.notified_severity is not None and incident.notified_severity < (
            heir.notified_severity or Severity.P3
        )
        text = f"{incident.label} is part of {heir.label}, at {heir.root.dataset}"
        if is_louder and routing.team_for(heir, self._catalog) == incident.team:
            heir.team, heir.notified_severity, heir.paged_at = (
                incident.team,
                incident.notified_severity,
                incident.paged_at,
            )
            heir.acknowledged_by, heir.escalations = incident.acknowledged_by, incident.escalations
            heir.peak_severity = incident.peak_severity
            heir.alerts += incident.alerts
            heir.keys += incident.keys
            incident.alerts = []
            self._watch(heir)
            self.update(heir, text)
        elif is_louder:
            heir.quiet_until = None  # its own team must take over now
        self._handovers.append((incident, list(incident.alerts), text, heir))
        self._fall_silent(incident)

    def forget_unsent(self, incident: Incident) -> None:
        """What a replay or shadow mode decided has reached nobody."""
        unsent = [alert for alert in incident.alerts if not alert.sent]
        incident.alerts = [alert for alert in incident.alerts if alert.sent]
        if not incident.alerts:
            self._fall_silent(incident)
            incident.quiet_until = None
            incident.peak_severity = None if incident.is_open else incident.peak_severity
        elif unsent and all(map(_is_ticket, incident.alerts)):
            incident.notified_severity = Severity.P2  # its ticket went out, and its page did not

    def _trigger(self, incident: Incident, severity: Severity, breaches: list[Breach]) -> None:
        now, rules = self._state.now, self._catalog.rules
        if incident.notified_severity is None:
            incident.episode += 1
            incident.episode_at = now
        incident.notified_severity, incident.acknowledged_by = severity, None
        incident.peak_severity = min(severity, incident.peak_severity or severity)
        incident.keys.append(key := self._key(incident, severity))
        pages = severity is Severity.P1
        if pages:
            incident.paged_at, incident.escalations = now, 0
            self._watch(incident)
        if pages and self._storms.folds(incident):
            incident.note(now, "paged", f"{incident.team}, in a storm page")
            return
        incident.note(now, "paged" if pages else "ticketed", incident.team or "")
        kind = Kind.PAGE if pages else Kind.TICKET
        notification = message.alarm(kind, incident, breaches, self._catalog)
        receivers = routing.receivers_for(incident.team, severity, rules)
        fallbacks = routing.fallbacks_for(incident.team, rules) if pages else ()
        incident.alerts += self.sender.trigger(notification, key, receivers, fallbacks)

    def _inform(self, incident: Incident, breaches: list[Breach]) -> None:
        """Each other team hears once for each page or ticket, as soon as it is concerned."""
        informed: set[str] = set()
        for moment in reversed(incident.timeline):
            if moment.what in ("paged", "ticketed"):
                break
            if moment.what == "informed":
                informed.add(moment.text)
        teams = [one for one in routing.informed_of(incident, self._catalog) if one not in informed]
        if not teams:
            return
        for team in teams:
            incident.note(self._state.now, "informed", team)
        notification = message.alarm(Kind.UPDATE, incident, breaches, self._catalog)
        notification.summary = f"For your information: {notification.summary}"
        notification.sections = message.facts(incident, self._catalog)
        has_it = {alert.receiver for alert in incident.alerts}
        tickets = (one for team in teams for one in self._catalog.rules.teams[team].ticket)
        topic = f"{incident.label}/inform/{teams[0]}"
        self.sender.copy(notification, topic, (one for one in tickets if one not in has_it))

    def _watch(self, incident: Incident) -> None:
        rungs = routing.ladder(incident.team, self._catalog.rules)[incident.escalations :]
        due = incident.paged_at + rungs[0].after if rungs and incident.paged_at else None
        self._state.timers.set(Timer(ESCALATE, incident.id), due)

    def _fall_silent(self, incident: Incident) -> None:
        incident.notified_severity = None
        self._state.timers.drop(Timer(ESCALATE, incident.id))

    def _close(self, incident: Incident, alerts: list[Alert], text: str, after: str | None) -> None:
        """A storm page is resolved with the last of its incidents."""
        owed = [alert for alert in self._own_alerts(incident) if alert in alerts]
        incident.alerts = [alert for alert in incident.alerts if alert not in alerts]
        if owed:
            notification = message.note(Kind.RESOLVE, incident, text, self._catalog)
            notification.team = owed[-1].team
            self.sender.follow_up(notification, Action.RESOLVE, owed, after)

    def _own_alerts(self, incident: Incident) -> list[Alert]:
        shared = [alert for other in self._sharers(incident) for alert in other.alerts]
        return [alert for alert in incident.alerts if alert not in shared]

    def _sharers(self, incident: Incident) -> list[Incident]:
        keys = {alert.key for alert in incident.alerts}
        return [
            other
            for other in self._state.incidents.live.values()
            if other is not incident and any(alert.key in keys for alert in other.alerts)
        ]

    def _key(self, incident: Incident, severity: Severity) -> str:
        """The episode's start is in it, so that a store made anew repeats no key."""
        subject = repr((incident.root.dataset, incident.team, incident.episode_at.isoformat()))
        root = hashlib.blake2b(subject.encode(), digest_size=6).hexdigest()
        episode = f"{incident.label}.{incident.episode}"
        return f"{self._catalog.rules.name[:100]}/{root}/{episode}/{severity}"


def _is_ticket(alert: Alert) -> bool:
    return alert.key.endswith(f"/{Severity.P2}")
