"""Turns an incident's changes into pages, tickets, escalations, updates and resolves."""

from datetime import datetime

from lineage_sentinel.alerting import message, routing
from lineage_sentinel.alerting.sender import Sender
from lineage_sentinel.alerting.severity import severity_of
from lineage_sentinel.alerting.silences import Silences
from lineage_sentinel.alerting.storms import Storms
from lineage_sentinel.checks.held_windows import holds_on
from lineage_sentinel.lineage.snapshot import Snapshot, UsesSnapshot
from lineage_sentinel.model.changes import Changes, GoodAgain, Handover, StillBroken, Touched
from lineage_sentinel.model.incidents import IN_A_STORM_PAGE, Alert, Breach, Incident, Milestone
from lineage_sentinel.model.notifications import Action, Kind, Silence, delivery_key, is_ticket_key
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.time import show_duration
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.rootcause import thresholds

ESCALATE, QUIET = "escalate", "quiet"


class Pager(UsesSnapshot):
    def __init__(self, snapshot: Snapshot, silences: Silences) -> None:
        super().__init__(snapshot)
        self._silences = silences
        self._sender = Sender(snapshot.catalog)
        self.storms = Storms(snapshot.catalog)

    def alert(self, changes: Changes) -> None:
        for status in changes.statuses:
            incident = status.incident
            if isinstance(status, GoodAgain):
                self.end_episode(incident, self._good_again(incident))
            elif incident.is_quiet(status.severity, self._state.now):
                self._state.timers.set(Timer(QUIET, incident.id), incident.quiet_until)
            else:
                self._announce(status, changes)
        for incidents in changes.folded.values():
            alerts = self.storms.announce(incidents)
            for incident in incidents:
                incident.alerts += [alert for alert in alerts if alert not in incident.alerts]
                incident.keys.append(alerts[0].key)
                self._state.incidents.save(incident)
        for incident, alerts, text, heir in changes.handovers:
            self._resolve(incident, alerts, text, heir)

    def end_episode(self, incident: Incident, text: str) -> None:
        """Resolves its pages. If its root stays or goes bad, they repeat only after a while."""
        if incident.notified_severity is not None or incident.root_faults:
            incident.quiet_until = self._state.now + thresholds.SAME_INCIDENT_WITHIN
        if incident.root_faults:
            self._state.timers.set(Timer(QUIET, incident.id), incident.quiet_until)
        self._resolve(incident, list(incident.alerts), text)
        self._fall_silent(incident)

    def _good_again(self, incident: Incident) -> str:
        """Of its newest data. It must not read as if the older were repaired."""
        root = incident.root.dataset
        if holds_on(root, self._catalog):
            return f"{root} is good again, but older data is still held"
        lasts = map(self._history.latest, self._graph.downstream(root))
        if any(last and last.job and last.started >= incident.root.since for last in lasts):
            return f"{root} is good again; see the plan for what was built from it meanwhile"
        return f"{root} is good again"

    def escalate(self, number: int) -> None:
        """The incidents of a storm page escalate as one."""
        incident = self._state.incidents.get(number)
        if incident is None or incident.notified_severity is not Severity.P1:
            return
        now, rungs = self._state.now, routing.rungs_left(incident, self._catalog.rules)
        sharers = self._sharers(incident) if rungs else []
        if not rungs or any(other.acknowledged_by for other in (incident, *sharers)):
            return
        rung, timer = rungs[0], Timer(ESCALATE, incident.id)
        breaches = self._state.breaches.under(number)
        # A silence that is just ending pages on-call again, who is to hear before the secondary.
        unsilenced = self._silences.unsilenced(breaches, incident, self._silences.begun())
        is_urgent = any(severity_of(breach, self._snapshot) is Severity.P1 for breach in unsilenced)
        if len(unsilenced) < len(breaches) and not is_urgent:
            self._state.timers.set(timer, now + rung.after)
            return
        incident.escalations += 1
        self._state.incidents.save(incident)
        if rungs[1:]:  # counted from now, so that a rung that comes late still gets its time
            self._state.timers.set(timer, now + rungs[1].after - rung.after)
        if any(other.escalations >= incident.escalations for other in sharers):
            return
        notification = message.alarm(Kind.ESCALATION, incident, unsilenced, self._catalog)
        waited = show_duration(now - (incident.paged_at or now))
        storm = f" (and {len(sharers)} more in a page storm)" if sharers else ""
        notification.summary = f"Not acknowledged in {waited}{storm}: {notification.summary}"
        key = f"{delivery_key(self._catalog.rules.name, incident, Severity.P1)}/{rung.role}"
        alerts = self._sender.trigger(notification, key, rung.receivers)
        for escalated in (incident, *sharers):
            escalated.note(now, Milestone.ESCALATED, f"to the {rung.role}")
            escalated.alerts += alerts
            escalated.keys.append(key)
            self._state.incidents.save(escalated)

    def update(
        self,
        incident: Incident,
        text: str,
        action: Action = Action.UPDATE,
        *,
        matters: bool = False,
    ) -> None:
        if incident.alerts:
            notification = message.note(Kind.UPDATE, incident, text, self._catalog)
            notification.matters = matters
            self._sender.follow_up(notification, action, incident.alerts)

    def tell(self, incident: Incident, news: str, *, matters: bool = False) -> None:
        """The whole story again, to those who have its page or ticket. It wakes nobody."""
        breaches, alerts = self._unsilenced(incident), self._own_alerts(incident)
        if breaches and alerts and incident.notified_severity is not None:
            notification = message.alarm(Kind.UPDATE, incident, breaches, self._catalog, news)
            notification.matters = matters
            self._sender.follow_up(notification, Action.UPDATE, alerts)

    def quieten(self, incident: Incident, text: str) -> None:
        """Or a pager's own policy would go on escalating what a person has silenced."""
        is_last = all(map(self.is_silenced, self._sharers(incident)))
        if alerts := incident.alerts if is_last else self._own_alerts(incident):
            notification = message.note(Kind.UPDATE, incident, text, self._catalog)
            self._sender.follow_up(notification, Action.ACKNOWLEDGE, alerts)
            self.storms.leave(incident.team, alerts)

    def is_silenced(self, incident: Incident) -> bool:
        return bool(self._state.breaches.keys_under(incident.id)) and not self._unsilenced(incident)

    def remind(self, incident: Incident, silences: list[Silence], end: datetime, why: str) -> None:
        """Says again what these silences kept quiet until `end`. A ticket is only updated."""
        notified, breaches = incident.notified_severity, self._unsilenced(incident)
        loud = [breach for breach in breaches if severity_of(breach, self._snapshot) is notified]
        if not loud or self._silences.unsilenced(loud, incident, silences):
            return
        # In shadow mode a new page would reach nobody, and yet close the real one.
        must_keep_page = not self._sender.is_sending and any(one.sent for one in incident.alerts)
        if notified is not Severity.P1 or must_keep_page:
            self.tell(incident, f"{why}, and {incident.root.dataset} is still broken", matters=True)
        elif incident.paged_at is None or incident.paged_at < end:  # two silences may end at once
            self._state.changes.reminders.add(incident.id)

    def hand_over(self, incident: Incident, heir: Incident) -> None:
        """If the heir would only wake the same team again, it takes over the open page."""
        notified = incident.notified_severity
        is_worse = notified is not None and notified < (heir.notified_severity or Severity.P3)
        text = f"{incident.label} is part of {heir.label}, at {heir.root.dataset}"
        if is_worse and routing.team_for(heir, self._catalog) == incident.team:
            heir.team, heir.paged_at = incident.team, incident.paged_at
            heir.notified_severity, heir.peak_severity = notified, incident.peak_severity
            heir.acknowledged_by, heir.escalations = incident.acknowledged_by, incident.escalations
            heir.alerts += incident.alerts
            heir.keys += incident.keys
            incident.alerts = []
            self._silences.follow_merge(incident, heir)
            self._state.incidents.save(incident)
            self._state.incidents.save(heir)
            self._schedule_escalation(heir)
            self.update(heir, text, matters=True)
        elif is_worse:
            heir.quiet_until = None  # its own team must take over now
        self._state.changes.handovers.append(Handover(incident, list(incident.alerts), text, heir))
        self._fall_silent(incident)

    def forget_unsent(self, incident: Incident) -> None:
        """What a replay or shadow mode decided has reached nobody."""
        has_unsent = not all(alert.sent for alert in incident.alerts)
        incident.alerts = [alert for alert in incident.alerts if alert.sent]
        if not incident.alerts:
            self._fall_silent(incident)
            incident.quiet_until = None
            if incident.is_open:
                incident.peak_severity = None
        elif has_unsent and all(is_ticket_key(alert.key) for alert in incident.alerts):
            incident.notified_severity = Severity.P2  # its ticket went out, and its page did not
        self._state.incidents.save(incident)

    def _announce(self, status: StillBroken, changes: Changes) -> None:
        """Says it once for each episode, and again only if it gets worse or changes hands."""
        incident, severity, touched = status
        news = changes.news.get(incident.id)
        team = routing.team_for(incident, self._catalog)
        notified = incident.notified_severity or Severity.P3
        changes_hands = incident.notified_severity is not None and team != incident.team
        is_reminder = incident.id in changes.reminders
        if changes_hands and news is None and severity >= notified and not is_reminder:
            return  # a changed project alone wakes nobody
        incident.team = team
        if former := [alert for alert in incident.alerts if alert.team != team]:
            handover = Handover(incident, former, f"Handed over to {team}", incident)
            changes.handovers.append(handover)
        if changes_hands and not self._unsilenced(incident):
            self._fall_silent(incident)  # the new team hears when the silence ends
        elif severity < notified or changes_hands:
            self._trigger(incident, min(severity, notified), self._unsilenced(incident))
            touched.is_whole = True  # other teams hear anew
        elif is_reminder:
            self._page_again(incident, changes)
        elif news is not None and incident.notified_severity is not None:
            breaches = self._unsilenced(incident)
            notification = message.alarm(Kind.UPDATE, incident, breaches, self._catalog, news)
            notification.matters = bool(breaches)
            self._sender.follow_up(notification, Action.UPDATE, self._own_alerts(incident))
        if incident.notified_severity is not None:
            self._inform_other_teams(incident, touched)

    def _page_again(self, incident: Incident, changes: Changes) -> None:
        """Under a new key, since a pager takes the old one for what was acknowledged."""
        text = f"Not over: {incident.label} has a new page, now that its silence has ended"
        changes.handovers.append(Handover(incident, list(incident.alerts), text, incident))
        incident.episode += 1
        self.storms.start_anew(incident.team)
        self._trigger(incident, Severity.P1, self._unsilenced(incident))

    def _trigger(self, incident: Incident, severity: Severity, breaches: list[Breach]) -> None:
        now, rules = self._state.now, self._catalog.rules
        if incident.notified_severity is None:
            incident.episode += 1
            incident.episode_at = now
        incident.notified_severity, incident.acknowledged_by = severity, None
        incident.peak_severity = min(severity, incident.peak_severity or severity)
        key = delivery_key(rules.name, incident, severity)
        incident.keys.append(key)
        is_page = severity is Severity.P1
        if is_page:
            incident.paged_at, incident.escalations = now, 0
            self._schedule_escalation(incident)
            self._replace_tickets(incident)
            if self.storms.is_one_too_many(incident.team):
                incident.note(now, Milestone.PAGED, f"{incident.team}{IN_A_STORM_PAGE}")
                self._state.changes.folded.setdefault(incident.team or "", []).append(incident)
                return
        incident.note(now, Milestone.PAGED if is_page else Milestone.TICKETED, incident.team or "")
        kind = Kind.PAGE if is_page else Kind.TICKET
        notification = message.alarm(kind, incident, breaches, self._catalog)
        receivers = routing.receivers_for(incident.team, severity, rules)
        fallbacks = routing.fallbacks_for(incident.team, rules) if is_page else ()
        incident.alerts += self._sender.trigger(notification, key, receivers, fallbacks)
        self._state.incidents.save(incident)

    def _replace_tickets(self, incident: Incident) -> None:
        rules = self._catalog.rules
        paged = routing.kinds_of(routing.receivers_for(incident.team, Severity.P1, rules), rules)
        repeating = {name for name, kind in paged.items() if kind.repeats_each_severity}
        own = (alert for alert in incident.alerts if alert.team == incident.team)
        tickets = [a for a in own if is_ticket_key(a.key) and a.receiver in repeating]
        if tickets:
            text = f"Not over: {incident.label} is now a P1, which has an alert of its own"
            self._state.changes.handovers.append(Handover(incident, tickets, text, incident))

    def _inform_other_teams(self, incident: Incident, touched: Touched) -> None:
        """Each hears once for each page or ticket, as soon as it is concerned."""
        concerned = routing.informed_of(incident, self._catalog, touched)
        teams = sorted(concerned - incident.informed_teams) if concerned else []
        if not teams:
            return
        for team in teams:
            incident.note(self._state.now, Milestone.INFORMED, team)
        breaches = self._unsilenced(incident)
        notification = message.alarm(Kind.UPDATE, incident, breaches, self._catalog)
        notification.summary = f"For your information: {notification.summary}"
        notification.sections = message.facts(incident, self._catalog)
        have_it = {alert.receiver for alert in incident.alerts}
        receivers = (name for team in teams for name in self._catalog.rules.teams[team].ticket)
        topic = f"{incident.label}/inform/{teams[0]}"
        self._sender.copy(notification, topic, [name for name in receivers if name not in have_it])

    def _schedule_escalation(self, incident: Incident) -> None:
        rungs = routing.rungs_left(incident, self._catalog.rules)
        due = incident.paged_at + rungs[0].after if rungs and incident.paged_at else None
        self._state.timers.set(Timer(ESCALATE, incident.id), due)

    def _fall_silent(self, incident: Incident) -> None:
        incident.notified_severity = None
        self._state.timers.drop(Timer(ESCALATE, incident.id))

    def _resolve(
        self, incident: Incident, alerts: list[Alert], text: str, heir: Incident | None = None
    ) -> None:
        """A storm page is resolved with the last of its incidents."""
        owed = [alert for alert in self._own_alerts(incident) if alert in alerts]
        incident.alerts = [alert for alert in incident.alerts if alert not in alerts]
        self._state.incidents.save(incident)
        if owed:
            notification = message.note(Kind.RESOLVE, incident, text, self._catalog)
            notification.team, notification.moved = owed[-1].team, heir is not None
            after = heir.keys[-1] if heir and heir.alerts else None
            self._sender.follow_up(notification, Action.RESOLVE, owed, after)

    def _own_alerts(self, incident: Incident) -> list[Alert]:
        incidents = self._state.incidents

        def is_shared(alert: Alert) -> bool:
            others = (number for number in incidents.sharing(alert.key) if number != incident.id)
            return any(alert in incidents.live[number].alerts for number in others)

        return [alert for alert in incident.alerts if not is_shared(alert)]

    def _unsilenced(self, incident: Incident) -> list[Breach]:
        return self._silences.unsilenced(self._state.breaches.under(incident.id), incident)

    def _sharers(self, incident: Incident) -> list[Incident]:
        """The other incidents of its storm page."""
        incidents = self._state.incidents
        numbers = set[int]().union(*(incidents.sharing(alert.key) for alert in incident.alerts))
        return [incidents.live[number] for number in sorted(numbers - {incident.id})]
