"""Lateness waits while events may be missing: after downtime, and behind a broker's backlog."""

from datetime import datetime

from lineage_sentinel.alerting.routing import emergency_receivers
from lineage_sentinel.alerting.sender import Sender
from lineage_sentinel.engine.arrivals import SHARES_DUE
from lineage_sentinel.engine.blocked import BLOCKED
from lineage_sentinel.engine.builds import BUILD
from lineage_sentinel.engine.deadlines import DEADLINE, EMPTY, FORECAST, STALL, WARNING
from lineage_sentinel.engine.failures import RETRIES
from lineage_sentinel.engine.silencing import SILENCE
from lineage_sentinel.incidents.pager import QUIET
from lineage_sentinel.incidents.splitter import CATCH_UP
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.log import Backlog
from lineage_sentinel.model.notifications import Kind, Notification, Section
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.time import show_duration, show_time
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.model.words import plural
from lineage_sentinel.rootcause import thresholds

_GRACE = Timer("grace")
_BEHIND = "behind"
# Each kind of timer that needs all events to be in, with the stored kind that waits in its place.
_MUST_WAIT = (
    DEADLINE,
    EMPTY,
    WARNING,
    FORECAST,
    STALL,
    RETRIES,
    CATCH_UP.kind,
    SILENCE,
    QUIET,
    SHARES_DUE,
    BLOCKED,
    BUILD,
)
_STAND_IN = {kind: f"waiting {kind}" for kind in _MUST_WAIT}
_WAITS_FOR = {stand_in: kind for kind, stand_in in _STAND_IN.items()}


class DowntimeGrace:
    """A timer that must wait is replaced by one of another kind, which no event moves."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._state = catalog.state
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
        if timer == _GRACE or (timer.kind in _STAND_IN and self._defer(timer)):
            return None
        return timer

    def backlog(self, news: Backlog, at: datetime) -> None:
        """Called before any timer that fell due since the last entry has fired."""
        state, timer = self._state, Timer(_BEHIND, news.consumer)
        if news.behind:
            state.head.now = max(state.now, at)  # time with no server up is not time waited
            self._behind.add(timer)
            state.timers.set(timer, state.now + thresholds.BACKLOG_LAPSES)
        else:
            self._caught_up(timer, at)

    def ended(self, at: datetime) -> None:
        """Called before any timer that fell due meanwhile has fired."""
        state = self._state
        began, state.head.now = state.now, max(state.now, at)
        is_same_outage = _GRACE in state.timers
        calm_until = state.now + thresholds.DOWNTIME_GRACE
        for timer in (_GRACE, *self._waiting):
            state.timers.set(timer, calm_until)
        if not is_same_outage:
            self._report(began, at, calm_until)

    def _defer(self, timer: Timer) -> bool:
        timers, now = self._state.timers, self._state.now
        waiting = Timer(_STAND_IN[timer.kind], timer.subject)
        if waiting in self._waiting:
            return True
        until = max(timers.get(_GRACE, now), now + thresholds.BACKLOG_WAIT if self._behind else now)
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
        if not self._behind:
            for timer in self._waiting:
                timers.set(timer, min(due, timers[timer]))

    def _report(self, began: datetime, at: datetime, calm_until: datetime) -> None:
        state, rules = self._state, self._catalog.rules
        missed = [t for t, due in state.timers.items() if t.kind == DEADLINE and due <= at]
        gap, team = show_duration(at - began), rules.fallback_team
        summary = f"Lineage Sentinel was down for {gap}, from {show_time(began, rules.zone)}"
        notification = Notification(state.now, Kind.TICKET, summary, Severity.P2, team)
        lines = [
            f"{plural(len(missed), 'deadline')} passed meanwhile. What is still late at "
            f"{show_time(calm_until, rules.zone)} is announced then.",
            "Events sent over HTTP in the gap are lost, so their writes were not checked. "
            "Any that were sent to a broker waited there, and are checked as they are read.",
        ]
        notification.sections = [Section("The gap", lines)]
        sender = Sender(self._catalog)
        sender.inform(notification, "downtime", emergency_receivers(rules))
