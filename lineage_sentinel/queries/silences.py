"""Silences: asking for one, and listing them."""

from datetime import datetime
from typing import TypedDict

from lineage_sentinel.alerting.silences import Silences
from lineage_sentinel.config.values import parse_duration
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.names import Name, NameJson
from lineage_sentinel.model.notifications import Silence
from lineage_sentinel.queries.times import read_instant
from lineage_sentinel.store.view import View


class SilenceJson(TypedDict):
    id: str
    pattern: str
    namespace: str | None
    downstream: bool
    start: str
    end: str
    active: bool
    by: str
    reason: str
    teams: list[str] | None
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


def list_silences(view: View) -> SilencesJson:
    """Those in force, and those still to start."""
    covered_by = Silences(view.catalog).covered_by
    return {
        "silences": [
            {
                "id": silence.label,
                "pattern": silence.pattern,
                "namespace": silence.namespace,
                "downstream": silence.downstream,
                "start": silence.start.isoformat(),
                "end": silence.end.isoformat(),
                "active": silence.start <= view.now,
                "by": silence.by,
                "reason": silence.reason,
                "teams": silence.teams,
                "covers": [
                    name.to_json() for name in sorted(covered_by(silence)) if view.owns(name)
                ],
            }
            for silence in silences_seen(view)
        ]
    }


def silences_seen(view: View) -> list[Silence]:
    """Those that cover a table of the asker's, or that one of their teams has set."""
    covered_by = Silences(view.catalog).covered_by

    def is_seen(silence: Silence) -> bool:
        is_own = not view.teams.is_limited or not view.teams.names.isdisjoint(silence.teams or ())
        return is_own or any(map(view.owns, covered_by(silence)))

    return list(filter(is_seen, _unexpired(view)))


def silence_called(view: View, given: str) -> Silence | None:
    return next((known for known in view.state.silences.values() if known.is_called(given)), None)


def silence_over(view: View, dataset: Name) -> str | None:
    """The silence that covers a dataset at `view.now`. The state's own time may lag behind that."""
    covered_by = Silences(view.catalog).covered_by
    active = (silence for silence in _unexpired(view) if silence.start <= view.now)
    return next((silence.label for silence in active if dataset in covered_by(silence)), None)


def _unexpired(view: View) -> list[Silence]:
    return [silence for _, silence in sorted(view.state.silences.items()) if view.now < silence.end]
