"""How the project's contracts and runbooks changed, from the projects that the log has seen."""

from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from typing import Any, NamedTuple

from lineage_sentinel.model.log import RulesLoaded
from lineage_sentinel.model.time import Window
from lineage_sentinel.store.history_queries import HistoryQueries

Loaded = tuple[datetime, dict[str, Any]]


class Change(NamedTuple):
    at: datetime
    entry: str  # a dataset's name or glob
    key: str
    before: Any  # None where it was absent
    after: Any


def projects(history_queries: HistoryQueries) -> list[Loaded]:
    entries = history_queries.entries(RulesLoaded)
    return [(at, one.document) for _, at, one in entries if isinstance(one, RulesLoaded)]


def project_at(history_queries: HistoryQueries, at: datetime) -> dict[str, Any] | None:
    return next(
        (document for since, document in reversed(projects(history_queries)) if since <= at), None
    )


def changes_in(history_queries: HistoryQueries, period: Window) -> Iterator[Change]:
    for (_, old), (at, new) in pairwise(projects(history_queries)):
        if period.start <= at <= period.end and old != new:
            before, after = _settings(old), _settings(new)
            for place in sorted(before.keys() | after.keys()):
                if before.get(place) != after.get(place):
                    yield Change(at, place[0], place[2], before.get(place), after.get(place))


def _settings(document: dict[str, Any]) -> dict[tuple[str, str, str], Any]:
    found = {
        (entry["name"], entry.get("namespace") or "", key): value
        for entry in document.get("datasets", ())
        for key, value in entry.items()
        if key not in ("name", "namespace")
    }
    patterns = document.get("runbooks", {})
    return found | {("*", "", f"runbooks.{kind}"): link for kind, link in patterns.items()}
