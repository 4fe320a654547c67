"""What a report is asked, and what it answers: a JSON document, and the same laid out to read."""

from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Any, NamedTuple

from lineage_sentinel.alerting.routing import team_of
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import Window
from lineage_sentinel.store.history import StoredHistory
from lineage_sentinel.store.history_queries import HistoryQueries

Document = dict[str, Any]
Cell = str | int | float | None


@dataclass
class ReportContext:
    snapshot: Snapshot
    history: StoredHistory
    history_queries: HistoryQueries
    now: datetime
    period: Window
    team: str | None = None

    @property
    def zone(self) -> tzinfo:
        return self.snapshot.catalog.rules.zone

    def concerns(self, dataset: Name) -> bool:
        return self.team is None or team_of(dataset, self.snapshot.catalog) == self.team

    def header(self) -> Document:
        """The keys that every report's document starts with."""
        return {"period": self.period.to_json(), "team": self.team}


class Table(NamedTuple):
    name: str  # picks it for CSV; the same as its key in the document
    title: str
    columns: tuple[str, ...]
    rows: list[tuple[Cell, ...]]
    if_empty: str = "None."


class Facts(NamedTuple):
    title: str
    rows: list[tuple[str, Cell]]


class Code(NamedTuple):
    title: str
    text: str
    language: str = "yaml"


Block = str | Table | Facts | Code


@dataclass
class Report:
    """All its text is plain. Each format escapes it."""

    title: str
    document: Document
    blocks: list[Block]
