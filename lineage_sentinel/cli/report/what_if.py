"""`report what-if`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from lineage_sentinel.cli.options import HERE, Db, Json, ProjectFolder
from lineage_sentinel.cli.report.shared import (
    As,
    Format,
    Since,
    TableName,
    Team,
    Until,
    print_report,
)


def what_if(
    against: Annotated[Path, Option(metavar="DIR", help="The changed project folder.")],
    since: Since = None,
    until: Until = None,
    team: Team = None,
    fail_on_missed: Annotated[
        bool, Option("--fail-on-missed", help="Exit 1 if a real incident would page nobody.")
    ] = False,
    format_: As = Format.TEXT,
    table: TableName = None,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Run the recorded log under a changed project, and compare the pages. Writes nothing.

    Example: lineage-sentinel report what-if --since 30d --against ../my-branch
    """
    from lineage_sentinel.cli.output import working
    from lineage_sentinel.cli.session import open_project, open_view
    from lineage_sentinel.model.errors import UsageError
    from lineage_sentinel.model.time import DAY
    from lineage_sentinel.reports import rerun as rerunning
    from lineage_sentinel.reports.report import report_context

    if not os.path.isdir(against):  # noqa: PTH112 (Path.is_dir raises on an overlong name)
        raise UsageError(f"--against takes a project folder, and {against} is none")
    other = open_project(against, uses=()).rules
    if not (other.datasets or other.teams or other.consumers):
        raise UsageError(f"--against takes a project folder, and {against} holds no project")
    with open_view(project, db) as view, working("Running the log") as say:
        context = report_context(view, 30 * DAY, since, until, team)
        report = rerunning.what_if(
            view, context, other, lambda done: say(f"Running the log: {done:.0%}")
        )
    print_report(report, format_, table, as_json=as_json)
    raise Exit(int(fail_on_missed and bool(report.document["missed"])))
