"""What a report is asked, and what it answers: a JSON document, and the same laid out to read."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Generic, NamedTuple, TypedDict, TypeVar

from lineage_sentinel.alerting.routing import team_in_charge, team_of
from lineage_sentinel.config.problems import did_you_mean
from lineage_sentinel.model.errors import NotFoundError, UsageError
from lineage_sentinel.model.incidents import Incident, Milestone, TimelineEntry
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.namesakes import Namesakes
from lineage_sentinel.model.time import EPOCH, MINUTE, Window, WindowJson
from lineage_sentinel.queries.times import read_instant, read_since
from lineage_sentinel.queries.watched import watched_since
from lineage_sentinel.store.history import HistoryQueries
from lineage_sentinel.store.retention import HISTORY, PruneMarks
from lineage_sentinel.store.view import View

_Json = TypeVar("_Json")
Cell = str | int | float | None
HeaderJson = TypedDict("HeaderJson", {"period": WindowJson, "team": str | None})


@dataclass
class ReportContext(View):
    """A view, narrowed to a period and perhaps to one team."""

    period: Window
    team: str | None = None

    @property
    def history_queries(self) -> HistoryQueries:
        return HistoryQueries(self.database)

    @cached_property
    def names(self) -> Namesakes:
        return Namesakes(self.graph.datasets)

    @cached_property
    def watched_since(self) -> datetime:
        return watched_since(self)

    @property
    def is_whole(self) -> bool:
        """Whether it is about every team."""
        return self.team is None and not self.teams.is_limited

    def is_for(self, team: str | None) -> bool:
        """Whether a row of that team belongs in the report. Every report asks here."""
        return team in self.teams and self.team in (None, team)

    def concerns(self, dataset: Name) -> bool:
        return self.is_whole or self.is_for(team_of(dataset, self.catalog))

    def concerns_incident(self, incident: Incident) -> bool:
        return self.is_whole or self.is_for(team_in_charge(incident, self.catalog))

    def header(self) -> HeaderJson:
        """The keys that every report's document starts with."""
        return {"period": self.period.to_json(), "team": self.team}


def report_context(
    view: View,
    usual: timedelta,
    since: str | None = None,
    until: str | None = None,
    team: str | None = None,
    *,
    as_far_as_kept: bool = False,
) -> ReportContext:
    """`since` is a time, or a duration before the end; without it, the `usual` one.

    A period that was asked for is refused if part of it is pruned, unless `as_far_as_kept`.
    """
    zone = view.project.rules.zone
    end = view.now if until is None else read_instant(until, zone)
    start = read_since(since, zone, end) if since else end - min(usual, end - EPOCH)
    if start >= end:
        raise UsageError("the period must start before it ends")
    if as_far_as_kept or not since:
        kept = PruneMarks(view.database).of(HISTORY).at + datetime.resolution
        start = max(start, kept) if kept < end else start
    need_kept(view, start)
    view.need_team(team)
    if team is not None and team not in view.project.rules.teams:
        owners = filter(None, (team_of(name, view.catalog) for name in view.graph.datasets))
        if team not in (known := {*view.project.rules.teams, *owners}):
            raise NotFoundError(f"there is no team {team!r}{did_you_mean(team, known)}")
    period = Window(start, end)
    return ReportContext(
        view.project, view.database, view.snapshot, view.now, period, team, teams=view.teams
    )


def need_kept(view: View, start: datetime, subject: str = HISTORY) -> None:
    """Refuses a period that has been pruned, which would look like a quiet one."""
    pruned_to = PruneMarks(view.database).of(subject).at
    if pruned_to > EPOCH and start <= pruned_to:
        since = (pruned_to + MINUTE).astimezone(view.project.rules.zone)
        raise UsageError(
            f"the period reaches past what is kept: retention has pruned the {subject}, so start "
            f"at {since.isoformat(timespec='minutes')} or later"
        )


def pages_and_tickets(incident: Incident) -> list[TimelineEntry]:
    told = (Milestone.PAGED, Milestone.TICKETED)
    return [entry for entry in incident.timeline if entry.what in told]


@dataclass
class Table:
    name: str  # picks it for CSV; the same as its key in the document
    title: str
    columns: tuple[str, ...]
    rows: list[tuple[Cell, ...]] = field(default_factory=list)
    if_empty: str = "None."

    def add(self, *cells: Cell) -> None:
        self.rows.append(cells)


@dataclass
class Facts:
    title: str
    rows: list[tuple[str, Cell]] = field(default_factory=list)

    def add(self, name: str, value: Cell) -> None:
        self.rows.append((name, value))


class Code(NamedTuple):
    title: str
    text: str
    language: str


Block = str | Table | Facts | Code


@dataclass
class Report(Generic[_Json]):
    """Each method adds a block at the end. All its text is plain: each format escapes it."""

    title: str
    document: _Json
    blocks: list[Block] = field(default_factory=list)
    names: Namesakes = field(default_factory=Namesakes)

    def table(self, name: str, title: str, columns: tuple[str, ...]) -> Table:
        self.blocks.append(table := Table(name, title, columns))
        return table

    def facts(self, title: str = "") -> Facts:
        self.blocks.append(facts := Facts(title))
        return facts

    def code(self, title: str, text: str, language: str = "yaml") -> None:
        self.blocks.append(Code(title, text, language))
