"""Silences: asking for one, and listing them."""

from datetime import datetime

from lineage_sentinel.alerting.silences import Silences
from lineage_sentinel.config.values import parse_duration
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.silences import Silence
from lineage_sentinel.queries.documents import Document, instant
from lineage_sentinel.queries.times import read_instant
from lineage_sentinel.store.view import View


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


def list_silences(view: View) -> Document:
    """Those in force, and those still to start."""
    return {
        "silences": [
            {
                "id": one.label,
                "pattern": one.pattern,
                "namespace": one.namespace,
                "downstream": one.downstream,
                "start": instant(one.start),
                "end": instant(one.end),
                "active": one.start <= view.now,
                "by": one.by,
                "reason": one.reason,
                "covers": [name.to_json() for name in sorted(_covered(view, one))],
            }
            for one in _unexpired(view)
        ]
    }


def silence_over(view: View, dataset: Name) -> str | None:
    """By the view's clock, which a served store's own time lags behind."""
    active = (one for one in _unexpired(view) if one.start <= view.now)
    return next((one.label for one in active if dataset in _covered(view, one)), None)


def _unexpired(view: View) -> list[Silence]:
    return [one for _, one in sorted(view.state.silences.items()) if view.now < one.end]


def _covered(view: View, silence: Silence) -> set[Name]:
    return Silences(view.catalog).covered_by(silence)
