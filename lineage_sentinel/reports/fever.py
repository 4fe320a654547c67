"""The fever chart: each table's worst state on each day, and how many were in trouble."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import NamedTuple, TypedDict

from lineage_sentinel.alerting.routing import team_of
from lineage_sentinel.checks.landings.learned import deadlines_of
from lineage_sentinel.model.errors import NotFoundError, UsageError
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.incidents import Incident, incident_label
from lineage_sentinel.model.names import Name, NameJson
from lineage_sentinel.model.time import DAY, Window
from lineage_sentinel.queries.watched import first_seen, outages
from lineage_sentinel.reports.report import HeaderJson, ReportContext, report_context
from lineage_sentinel.store.view import View

USUAL_PERIOD = 60 * DAY
TABLES_PER_PAGE = 50
TROUBLES = ("breach", "late", "error", "warning")  # the worst first
_LONGEST_PERIOD = 366 * DAY
_OF_STATUS = {Status.CRITICAL: "breach", Status.ERROR: "error", Status.WARN: "warning"}


class FeverDayJson(TypedDict):
    day: str
    watched: bool
    total: int
    breach: int
    late: int
    error: int
    warning: int
    incidents: int
    false_alarms: int


class FeverRowJson(NameJson):
    team: str | None
    states: list[str]
    incidents: dict[str, str]
    unwatched: list[str]  # days
    checked: bool  # without a check, "ok" says only that it was written


class FeverJson(HeaderJson):
    watched_since: str
    days: list[FeverDayJson]
    tables: int
    troubled_tables: int
    incidents: int
    false_alarms: int
    page: int
    pages: int
    datasets: list[FeverRowJson]


class _Mark(NamedTuple):
    state: str
    incident: str | None = None

    @property
    def rank(self) -> tuple[int, bool]:
        return TROUBLES.index(self.state), self.incident is None


def fever_chart(
    view: View, since: str | None, until: str | None, team: str | None, page: int, words: str = ""
) -> FeverJson:
    context = report_context(view, USUAL_PERIOD, since, until, team, as_far_as_kept=True)
    return fever(context, page, words)


def fever(context: ReportContext, page: int = 1, words: str = "") -> FeverJson:
    """The totals count every table. One page of those with the `words` is listed, worst first."""
    chart = _Chart(context)
    wanted = words.casefold().split()
    found = (
        name for name in chart.tables if all(word in " ".join(name).casefold() for word in wanted)
    )
    ranked = sorted(found, key=chart.badness)
    pages = max(1, -(-len(ranked) // TABLES_PER_PAGE))
    if not 1 <= page <= pages:
        raise NotFoundError(f"there is no page {page}: the last is {pages}")
    return {
        **context.header(),
        "period": chart.period.to_json(),
        "watched_since": context.watched_since.isoformat(),
        "days": chart.totals(),
        "tables": len(chart.tables),
        "troubled_tables": len(chart.marks),
        "incidents": chart.opened.total(),
        "false_alarms": chart.false_alarms.total(),
        "page": page,
        "pages": pages,
        "datasets": list(chart.rows(ranked[(page - 1) * TABLES_PER_PAGE :][:TABLES_PER_PAGE])),
    }


class _Chart:
    def __init__(self, context: ReportContext) -> None:
        if context.period.width > _LONGEST_PERIOD:
            raise UsageError(f"the fever chart shows {_LONGEST_PERIOD.days} days at the most")
        self._context, self._zone, self._graph = context, context.zone, context.graph
        start, end = context.period
        # Start at a whole day: a table written early on a partial one would look unwritten.
        self._last = self._day(end - timedelta.resolution)
        first_whole = self._day(start - timedelta.resolution) + DAY
        self._first = min(max(first_whole, self._day(context.watched_since)), self._last)
        self._days = self._days_of(context.period)
        self.period = Window(datetime.combine(self._first, time.min, self._zone), end)
        self.tables = set(filter(context.concerns, self._graph.datasets))
        self._watched = self._days_watched()
        self.marks: defaultdict[Name, dict[date, _Mark]] = defaultdict(dict)
        self.opened: Counter[date] = Counter()
        self.false_alarms: Counter[date] = Counter()
        for write in context.history_queries.troubled_writes(self.period):
            days = self._days_of(Window(write.at, write.at))
            for finding in write.findings:
                if finding.in_contract and finding.status in _OF_STATUS:
                    self._mark(write.dataset, days, _Mark(_OF_STATUS[finding.status]))
        for incident in context.history.incidents():
            self._count(incident)
            self._mark_incident(incident)

    def badness(self, dataset: Name) -> tuple[int, int, int, str, str]:
        """Those failing on the last day come first, then those that failed on the most days."""
        marks = self.marks.get(dataset, {})
        failed = [day for day, mark in marks.items() if mark.state in TROUBLES[:2]]
        return self._last not in failed, -len(failed), -len(marks), dataset.name, dataset.namespace

    def totals(self) -> list[FeverDayJson]:
        marks = (dated for of_table in self.marks.values() for dated in of_table.items())
        counts = Counter((day, mark.state) for day, mark in marks)
        return [
            {
                "day": day.isoformat(),
                "watched": day in self._watched or any(counts[day, state] for state in TROUBLES),
                "total": sum(counts[day, state] for state in TROUBLES),
                "breach": counts[day, "breach"],
                "late": counts[day, "late"],
                "error": counts[day, "error"],
                "warning": counts[day, "warning"],
                "incidents": self.opened[day],
                "false_alarms": self.false_alarms[day],
            }
            for day in self._days
        ]

    def rows(self, datasets: list[Name]) -> Iterator[FeverRowJson]:
        names = [name for dataset in datasets for name in self._graph.spellings(dataset)]
        times = self._context.history_queries.write_times(self.period, names)
        tallies = self._context.history_queries.tallies(self.period, names)
        catalog = self._context.catalog
        for dataset in datasets:
            spellings, marks = self._graph.spellings(dataset), self.marks.get(dataset, {})
            written = {self._day(at) for name in spellings for at in times.get(name, ())}
            states = [
                marks[day].state if day in marks else "ok" if day in written else "no write"
                for day in self._days
            ]
            first = self._first_day_of(dataset)
            watched = {day for day in self._watched if day >= first}.union(written, marks)
            was_judged = any(tally.checks for name in spellings for tally in tallies.get(name, ()))
            incidents = {str(day): mark.incident for day, mark in marks.items() if mark.incident}
            yield {
                **dataset.to_json(),
                "team": team_of(dataset, catalog),
                "states": states,
                "incidents": incidents,
                "unwatched": [str(day) for day in self._days if day not in watched],
                "checked": was_judged or deadlines_of(dataset, catalog) is not None,
            }

    def _days_watched(self) -> set[date]:
        """Not those before any of its tables was seen, nor those with no server up all day."""
        context = self._context
        first = min(map(self._first_day_of, self.tables), default=self._first)
        first = max(first, self._day(context.watched_since))
        days = {day for day in self._days if day >= first}
        for start, end in outages(context, self.period.start - DAY):
            days -= {day for day in days if self._day(start) < day < self._day(end)}
        return days

    def _first_day_of(self, dataset: Name) -> date:
        seen = first_seen(self._context, dataset)
        return self._day(seen) if seen else self._first

    def _count(self, incident: Incident) -> None:
        is_ours = self._context.concerns_incident(incident) and incident.merged_into is None
        if is_ours and self.period.start <= incident.opened_at <= self.period.end:
            day = self._day(incident.opened_at)
            self.opened[day] += 1
            if incident.was_false_alarm:
                self.false_alarms[day] += 1

    def _mark_incident(self, incident: Incident) -> None:
        label, root = incident_label(incident.merged_into or incident.id), incident.root
        over = incident.resolved_at or self._context.now
        restored = incident.restored_at or over
        for breach in incident.affected:
            until = breach.until or (restored if breach.dataset == root.dataset else over)
            days = self._days_of(Window(breach.since, until))
            self._mark(breach.dataset, days, _Mark(_state_of(breach.finding), label))
        is_unlisted = all(breach.dataset != root.dataset for breach in incident.affected)
        if is_unlisted and incident.merged_into is None:  # it broke no promise of its own
            days = self._days_of(Window(incident.opened_at, restored))
            state = "late" if root.is_lateness else _state_of(root.finding)
            self._mark(root.dataset, days, _Mark(state, label))

    def _mark(self, name: Name, days: list[date], mark: _Mark) -> None:
        dataset = self._graph.canonical(name)
        if dataset not in self.tables:
            return
        for day in days:
            marks = self.marks[dataset]
            if day not in marks or mark.rank <= marks[day].rank:
                marks[day] = mark

    def _day(self, at: datetime) -> date:
        return at.astimezone(self._zone).date()

    def _days_of(self, span: Window) -> list[date]:
        """The days of the chart that the span touches."""
        if span.start > self._context.period.end:
            return []
        first = max(self._day(span.start), self._first)
        last = min(self._day(max(span.start, span.end - timedelta.resolution)), self._last)
        return [first + number * DAY for number in range((last - first).days + 1)]


def _state_of(finding: Finding) -> str:
    if finding.forecast:
        return "warning"  # the deadline was in danger, and has not been missed
    if finding.fault in (Fault.LATE, Fault.FAILED):
        return "late"
    return _OF_STATUS.get(finding.status, "warning")
