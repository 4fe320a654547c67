"""The reports."""

from typing import Annotated

from typer import Exit, Option, Typer

from lineage_sentinel.cli.options import HERE, Db, Json, ProjectFolder
from lineage_sentinel.cli.report.retro import retro
from lineage_sentinel.cli.report.review import review
from lineage_sentinel.cli.report.shared import (
    As,
    Format,
    Since,
    TableName,
    Team,
    print_report,
    report_view,
)
from lineage_sentinel.cli.report.what_if import what_if
from lineage_sentinel.model.errors import UsageError

app = Typer(help="Learn from the history.", no_args_is_help=True)
app.command()(review)
app.command()(retro)
app.command("what-if")(what_if)


@app.command()
def coverage(
    at: Annotated[
        str | None, Option(metavar="TIME", help="Answer for the project as it was then.")
    ] = None,
    fail_under: Annotated[
        str | None,
        Option(metavar="PERCENT", help="Exit 1 if fewer of the T0 and T1 datasets are watched."),
    ] = None,
    since: Since = None,
    team: Team = None,
    format_: As = Format.TEXT,
    table: TableName = None,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Show what watches each dataset, what would go unseen, what to add, and what is dead.

    Example: lineage-sentinel report coverage --fail-under 80
    """
    from lineage_sentinel.reports.coverage import coverage_report

    least = None if fail_under is None else _share(fail_under)
    with report_view(project, db) as view:
        report = coverage_report(view, since, team, at)
    print_report(report, format_, table, as_json=as_json)
    raise Exit(int(least is not None and (report.document["score"] or 0) < least))


@app.command()
def handoff(
    since: Since = None,
    team: Team = None,
    format_: As = Format.TEXT,
    table: TableName = None,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Show what the next person on call inherits, and what changed this week.

    Example: lineage-sentinel report handoff --team payments --format markdown
    """
    from lineage_sentinel.model.time import DAY
    from lineage_sentinel.reports import handoff as handing_off
    from lineage_sentinel.reports.report import report_context

    with report_view(project, db) as view:
        report = handing_off.handoff(report_context(view, 7 * DAY, since, team=team))
    print_report(report, format_, table, as_json=as_json)


@app.command()
def digest(
    team: Team = None,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Show each team's digest as it would read now. Nothing is sent.

    Example: lineage-sentinel report digest --team payments
    """
    from lineage_sentinel.cli.render.digests import render_digests
    from lineage_sentinel.cli.session import ask
    from lineage_sentinel.queries.on_call import preview_digests

    ask(project, db, lambda view: preview_digests(view, team), render_digests, as_json=as_json)


def _share(percent: str) -> float:
    number = percent.strip().removesuffix("%").strip()
    is_fraction = number.startswith(("0.", ".")) and "%" not in percent
    if is_fraction or not number.replace(".", "", 1).isdecimal() or float(number) > 100:
        raise UsageError(f"--fail-under takes a percentage such as 80, not {percent!r}")
    return float(number) / 100
