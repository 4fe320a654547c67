"""Lateness waits while events may be missing: after downtime, and behind a broker's backlog."""

from datetime import datetime

from lineage_sentinel.alerting.routing import emergency_receivers
from lineage_sentinel.engine.deadlines import DEADLINE, FORECAST, STALL, WARNING
from lineage_sentinel.engine.failures import RETRIES
from lineage_sentinel.engine.parts import Parts
from lineage_sentinel.engine.silencing import SILENCE
from lineage_sentinel.incidents.lifecycle import QUIET
from lineage_sentinel.incidents.manager import CATCH_UP
from lineage_sentinel.model.log import Backlog
from lineage_sentinel.model.notifications import Kind, Notification, Section
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.time import MINUTE, SECOND, show_duration, show_time
from lineage_sentinel.model.tracking import Timer

GRACE_TIME = 10 * MINUTE  # too low pages before missed events are sent again; too high delays pages
LONGEST_WAIT = 5 * MINUTE  # too low pages for events that are queued; too high delays pages
BACKLOG_LAPSES = 90 * SECOND  # unless repeated, so that a dead server holds nothing up for long
_GRACE = Timer("grace")
_BEHIND, _WAITING = "behind", "waiting "
_NEED_EVENTS = (DEADLINE, WARNING, FORECAST, STALL, RETRIES, CATCH_UP.kind, SILENCE, QUIET)
_WAITS_FOR = {_WAITING + kind: kind for kind in _NEED_EVENTS}


class DowntimeGrace:
    """A timer that must wait is replaced by one of another kind, which no event moves."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._state = parts.state
        self._behind = {timer for timer in self._state.timers if timer.kind == _BEHIND}
        self._waiting = {timer for timer in self._state.timers if timer.kind in _WAITS_FOR}

    def admit(self, timer: Timer) -> Timer | None:
        """Given a timer that has fallen due, the one to handle now."""
        if timer.kind in _WAITS_FOR:
            self._waiting.discard(timer)
            return self._resumed(Timer(_WAITS_FOR[timer.kind], timer.subject))
        if timer.kind == _BEHIND:
            self._caught_up(timer, self._state.now)
            return None
        if timer == _GRACE or (timer.kind in _NEED_EVENTS and self._defer(timer)):
            return None
        return timer

    def backlog(self, news: Backlog, at: datetime) -> None:
        """Called before any timer that fell due since the last entry has fired."""
        state, timer = self._state, Timer(_BEHIND, news.consumer)
        if news.behind:
            state.head.now = max(state.now, at)  # time with no server up is not time waited
            self._behind.add(timer)
            state.timers.set(timer, state.now + BACKLOG_LAPSES)
        else:
            self._caught_up(timer, at)

    def ended(self, at: datetime) -> None:
        """Called before any timer that fell due meanwhile has fired."""
        state = self._state
        began, state.head.now = state.now, max(state.now, at)
        is_same_outage = _GRACE in state.timers
        calm_until = state.now + GRACE_TIME
        for timer in (_GRACE, *self._waiting):
            state.timers.set(timer, calm_until)
        if not is_same_outage:
            self._report(began, at, calm_until)

    def _defer(self, timer: Timer) -> bool:
        timers, now = self._state.timers, self._state.now
        waiting = Timer(_WAITING + timer.kind, timer.subject)
        if waiting in self._waiting:
            return True
        until = max(timers.get(_GRACE, now), now + LONGEST_WAIT if self._behind else now)
        if until > now:
            self._waiting.add(waiting)
            timers.set(waiting, until)
        return until > now

    def _resumed(self, timer: Timer) -> Timer | None:
        if timer.kind == SILENCE:
            return timer if timer.subject in self._state.silences else None
        # Any write sets the next deadline, even a write that does not meet the one that waited.
        is_replaced = timer.kind != DEADLINE and timer in self._state.timers
        return None if is_replaced else timer

    def _caught_up(self, consumer: Timer, at: datetime) -> None:
        timers = self._state.timers
        timers.drop(consumer)
        self._behind.discard(consumer)
        due = max(at, timers.get(_GRACE, at))
        for timer in () if self._behind else self._waiting:
            timers.set(timer, min(due, timers[timer]))

    def _report(self, began: datetime, at: datetime, calm_until: datetime) -> None:
        state, rules = self._state, self._parts.catalog.rules
        missed = sum(timer.kind == DEADLINE and due <= at for timer, due in state.timers.items())
        summary = (
            f"Lineage Sentinel was down for {show_duration(at - began)}, from "
            f"{show_time(began, rules.zone)}"
        )
        notification = Notification(
            state.now, Kind.TICKET, summary, Severity.P2, rules.fallback_team
        )
        lines = [
            f"{missed} deadline{'s' * (missed != 1)} passed meanwhile. What is still late at "
            f"{show_time(calm_until, rules.zone)} is announced then.",
            "Events sent over HTTP in the gap are lost, so their writes were not checked. "
            "Any that were sent to a broker waited there, and are checked as they are read.",
        ]
        notification.sections = [Section("The gap", lines)]
        sender = self._parts.board.lifecycle.pager.sender
        sender.inform(notification, "downtime", emergency_receivers(rules))
