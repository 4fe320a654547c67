"""The period and the team that a report is about."""

from datetime import timedelta

from lineage_sentinel.alerting.routing import team_of
from lineage_sentinel.config.problems import did_you_mean
from lineage_sentinel.model.errors import NotFoundError, UsageError
from lineage_sentinel.model.time import EPOCH, Window
from lineage_sentinel.queries.pruned import need_kept
from lineage_sentinel.queries.times import read_instant, read_since
from lineage_sentinel.reports.report import ReportContext
from lineage_sentinel.store.history_queries import HistoryQueries
from lineage_sentinel.store.view import View


def report_context(
    view: View,
    usual: timedelta,
    since: str | None = None,
    until: str | None = None,
    team: str | None = None,
) -> ReportContext:
    """`since` is a time, or a duration before the end; without it, the `usual` one."""
    zone = view.project.rules.zone
    end = view.now if until is None else read_instant(until, zone)
    start = read_since(since, zone, end) if since else end - min(usual, end - EPOCH)
    if start >= end:
        raise UsageError("the period must start before it ends")
    need_kept(view, start)
    if team is not None and team not in view.project.rules.teams:
        owners = {
            team_of(name, view.snapshot.catalog) or "" for name in view.snapshot.graph.datasets
        }
        if team not in owners - {""}:
            known = {*view.project.rules.teams, *owners} - {""}
            raise NotFoundError(f"there is no team {team!r}{did_you_mean(team, known)}")
    return ReportContext(
        view.snapshot,
        view.history,
        HistoryQueries(view.database),
        view.now,
        Window(start, end),
        team,
    )
