"""The coverage report needs more than the store: the alert tests, or a project of the past."""

from dataclasses import replace

from lineage_sentinel.config.rules import Rules
from lineage_sentinel.config.scenarios import load_scenarios
from lineage_sentinel.config.values import parse_instant
from lineage_sentinel.model.errors import NotFoundError
from lineage_sentinel.model.time import DAY
from lineage_sentinel.reports.changes import project_at
from lineage_sentinel.reports.context import report_context
from lineage_sentinel.reports.coverage import coverage
from lineage_sentinel.reports.report import Report
from lineage_sentinel.store.history_queries import HistoryQueries
from lineage_sentinel.store.view import View

USUAL_PERIOD = 35 * DAY  # a monthly table is not gone


def coverage_report(
    view: View, since: str | None = None, team: str | None = None, at: str | None = None
) -> Report:
    if at is not None:
        document = project_at(
            HistoryQueries(view.database), parse_instant(at, view.project.rules.zone)
        )
        if document is None:
            raise NotFoundError(f"the store had no project yet at {at}")
        view = View.load(replace(view.project, rules=Rules.from_document(document)), view.database)
    tests = [placed.scenario for placed in load_scenarios(view.project.folder)]
    rehearsed = {fault.dataset for test in tests for fault in test.faults}
    context = report_context(view, USUAL_PERIOD, since, at, team)
    return coverage(context, rehearsed, is_past=at is not None)
