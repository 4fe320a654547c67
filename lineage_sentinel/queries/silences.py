"""Silences: asking for one, and listing them."""

import glob
from datetime import datetime
from typing import TypedDict

from lineage_sentinel.alerting.severity import severity_of
from lineage_sentinel.config.values import parse_duration
from lineage_sentinel.model.commands import AddSilence
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.incidents import Breach, Incident
from lineage_sentinel.model.names import NameJson
from lineage_sentinel.model.notifications import Silence
from lineage_sentinel.queries.times import read_instant
from lineage_sentinel.store.view import View


class SilenceJson(TypedDict):
    id: str
    pattern: str
    namespace: str | None
    downstream: bool
    teams: list[str] | None
    incident: str | None  # the one that it was set for, if it covers no more than that
    scope: str  # all those in words
    start: str
    end: str
    active: bool
    by: str
    reason: str
    covers: list[NameJson]


SilencesJson = TypedDict("SilencesJson", {"silences": list[SilenceJson]})


def period(
    view: View, start: str | None, duration: str | None, until: str | None
) -> tuple[datetime | None, datetime]:
    """A duration counts from when the silence starts."""
    zone = view.project.rules.zone
    begins = None if start is None else read_instant(start, zone)
    if until is not None and duration is None:
        return begins, read_instant(until, zone)
    if duration is None or until is not None:
        raise UsageError("a silence needs one end: give either `for` or `until`")
    try:
        return begins, (begins or view.now) + parse_duration(duration)
    except OverflowError:
        raise UsageError(f"{duration} from {start} is out of range") from None


def silence_of(
    incident: Incident, by: str, reason: str, end: datetime, *, all_below: bool = False
) -> AddSilence:
    """`all_below` is for work on the root: it covers any fault of it, and of what it feeds."""
    namespace, name = incident.root.dataset
    pattern = glob.escape(name) if {"*", "?"} & set(name) else name
    only = None if all_below else incident.label
    return AddSilence(by, pattern, reason, end, None, namespace, all_below, incident=only)


def list_silences(view: View) -> SilencesJson:
    """Those in force, and those still to start."""
    return {"silences": [silence_document(view, silence) for silence in silences_seen(view)]}


def silence_document(view: View, silence: Silence) -> SilenceJson:
    covered = filter(view.owns, view.silences.covered_by(silence))
    return {
        "id": silence.label,
        "pattern": silence.pattern,
        "namespace": silence.namespace,
        "downstream": silence.downstream,
        "teams": silence.teams,
        "incident": silence.incident,
        "scope": silence.scope,
        "start": silence.start.isoformat(),
        "end": silence.end.isoformat(),
        "active": silence.start <= view.now,
        "by": silence.by,
        "reason": silence.reason,
        "covers": [name.to_json() for name in sorted(covered)],
    }


def silences_seen(view: View) -> list[Silence]:
    """Those that cover a table of the asker's, or that one of their teams has set."""

    def is_seen(silence: Silence) -> bool:
        setters = [silence.fault.team] if silence.fault else silence.teams or ()
        is_own = not view.teams.is_limited or any(team in view.teams for team in setters)
        return is_own or any(map(view.owns, view.silences.covered_by(silence)))

    unexpired = (known for _, known in sorted(view.state.silences.items()) if view.now < known.end)
    return list(filter(is_seen, unexpired))


def silence_over(view: View, breach: Breach, incident: Incident) -> Silence | None:
    return view.silences.over(breach.dataset, incident, view.silences_in_force)


def silencer(view: View, incident: Incident) -> Silence | None:
    """If all its worst breaches are silenced, the silence at whose end on-call hears of them."""
    breaches = view.state.breaches.under(incident.id) if view.state.silences else []
    severities = {breach.key: severity_of(breach, view.snapshot) for breach in breaches}
    worst = min(severities.values(), default=None)
    over = [silence_over(view, hit, incident) for hit in breaches if severities[hit.key] is worst]
    if not over or None in over:
        return None
    return min(filter(None, over), key=lambda silence: silence.end)
