"""The one way to run the engine over entries: for a server, a replay, what-if and alert tests."""

import logging
from collections.abc import Callable, Iterable
from typing import NamedTuple

from lineage_sentinel.alerting.routing import emergency_receivers
from lineage_sentinel.engine.engine import Engine, TimerError
from lineage_sentinel.events.secrets import scrub
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.log import Entry, Measured, Tick
from lineage_sentinel.model.notifications import Action, Delivery, Kind, Notification
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.state import State
from lineage_sentinel.model.tracking import Timer

logger = logging.getLogger(__name__)


class Batch(NamedTuple):
    engine: Engine  # a new one, if the state had to be loaded again
    set_aside: dict[int, str]  # why, by position


def run_batch(
    engine: Engine,
    entries: Callable[[Engine], Iterable[Entry]],
    load_again: Callable[[], State] | None,
) -> Batch:
    """An entry or timer that makes the engine raise is set aside, and the rest go on.

    The batch then starts over from `load_again`; without that, the error is raised. `entries` is
    called at each start, and may look at the engine between the entries that it yields.
    """
    set_aside: dict[int, str] = {}
    bad_timers: set[Timer] = set()
    faults: list[str] = []
    while fault := _attempt(engine, entries(engine), set_aside, bad_timers, load_again is not None):
        assert load_again is not None
        faults.append(fault)
        engine = Engine(load_again())
    if faults:
        _report(faults, engine)
    return Batch(engine, set_aside)


def _attempt(
    engine: Engine,
    entries: Iterable[Entry],
    set_aside: dict[int, str],
    bad_timers: set[Timer],
    can_start_over: bool,
) -> str | None:
    """Returns what went wrong, after noting what the next attempt is to leave out."""
    for entry in entries:
        if entry.position in set_aside:
            if isinstance(entry.payload, Measured):
                engine.state.effects.answered.append(entry.payload.request)
            entry = entry._replace(payload=Tick())
        try:
            engine.apply(entry, bad_timers)
        except TimerError as error:
            if isinstance(error.__cause__, UnavailableError):
                raise error.__cause__ from None
            if not can_start_over or bad_timers.issuperset(error.timers):
                raise
            bad_timers.update(error.timers)
            logger.exception("skipped %s", error)
            return scrub(f"{error} was skipped: {error.__cause__!r}")
        except Exception as error:
            is_new = entry.position not in set_aside
            if isinstance(error, UnavailableError) or not (can_start_over and is_new):
                raise
            logger.exception("set aside log entry %d", entry.position)
            why = scrub(f"log entry {entry.position} was set aside: {error!r}")
            return set_aside.setdefault(entry.position, why)
    return None


def _report(faults: list[str], engine: Engine) -> None:
    """Straight into the effects, since the engine's own way of sending may be what failed."""
    state, rules = engine.state, engine.snapshot.catalog.rules
    state.effects.faults = len(faults)
    more = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
    summary = f"Lineage Sentinel hit a bug, and may have missed a fault: {faults[0]}{more}"
    notification = Notification(state.now, Kind.TICKET, summary, Severity.P2)
    state.effects.notifications.append(notification)
    if state.head.live:
        key = f"{rules.name}/set-aside/{state.head.position}"
        for receiver in emergency_receivers(rules):
            state.effects.deliveries.append(Delivery(receiver, key, Action.INFORM, notification))
