"""The `report` commands."""

import os
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from typer import Exit, Option, Typer

from lineage_sentinel.cli.options import FORMAT, By, IncidentId, storable, time_option
from lineage_sentinel.cli.output import (
    Lines,
    Listing,
    Verbatim,
    badge,
    heading,
    one_line,
    table,
    text,
)
from lineage_sentinel.cli.session import Session, carried_out, emit, open_project, operator, working
from lineage_sentinel.model.commands import AnswerReview
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.time import DAY

if TYPE_CHECKING:
    from rich.console import RenderableType

    from lineage_sentinel.queries.on_call import DigestsJson
    from lineage_sentinel.reports.report import Report
    from lineage_sentinel.reports.review import AnsweredJson

app = Typer(help="Learn from the history.", no_args_is_help=True)

_READING = "Reading the history"
Since = Annotated[str | None, time_option("A time, or how long ago, as in 30d.")]
Until = Annotated[str | None, time_option("The period's end, if not now.")]
Team = Annotated[str | None, Option(metavar="NAME", help="Only what this team owns.")]
Decision = Literal["keep", "downgrade", "delete"]


class Layout(NamedTuple):
    format_: Annotated[Literal["text", "markdown", "csv"], FORMAT] = "text"
    table: Annotated[
        str | None, Option(metavar="NAME", help="The table to give as CSV, if not the first.")
    ] = None


def _asks(question: str, **more: Any) -> Any:
    return Option(help=question, show_default=False, **more)


@app.command()
def review(
    session: Session,
    layout: Layout,
    since: Since = None,
    until: Until = None,
    team: Team = None,
    answer: Annotated[
        str | None, _asks("Record answers for this one.", metavar="INCIDENT", callback=storable)
    ] = None,
    needed_action: Annotated[bool | None, _asks("Did it need action?")] = None,
    severity_right: Annotated[bool | None, _asks("Was the severity right?")] = None,
    runbook_useful: Annotated[bool | None, _asks("Was the runbook useful?")] = None,
    context_ready: Annotated[bool | None, _asks("Was the context there in five minutes?")] = None,
    decision: Annotated[Decision | None, _asks("What becomes of the alert.")] = None,
    note: Annotated[
        str | None, _asks("Kept with the answers.", metavar="TEXT", callback=storable)
    ] = None,
    by: By = None,
) -> None:
    """Review the week's alerts, or answer for one. More than a month adds the page audit.

    Example: lineage-sentinel report review --answer INC-7 --no-needed-action --decision downgrade
    """
    answers = (needed_action, severity_right, runbook_useful, context_ready)
    if answer is not None:
        _answer(session, AnswerReview(operator(by), answer, *answers, decision, note))
        return
    if any(given is not None for given in (*answers, decision, note)):
        raise UsageError("say which incident these answers are for, as in --answer INC-7")
    with working(_READING), session.last_view() as view:
        from lineage_sentinel.reports.review import review_report

        report = review_report(view, since, until, team)
    _print_report(session, report, layout)


def _answer(session: Session, command: AnswerReview) -> None:
    from lineage_sentinel.reports.file_edits import heading_of, instructions
    from lineage_sentinel.reports.review import edits_after_answer
    from lineage_sentinel.store.view import View

    with session.store() as (project, database):
        outcome = carried_out(project, database, command)
        edits = edits_after_answer(View.load(project, database), command.incident)
    lines: list[RenderableType] = [outcome["message"]]
    if edits["edits"]:
        lines.append("This has all of the week's decisions, in place of any edit shown before.")
    for edit in edits["edits"]:
        lines += [heading(heading_of(edit)), Verbatim(instructions(edit))]
    if not edits["edits"] and command.decision in ("downgrade", "delete"):
        lines.append("There is nothing to edit: no check raised it, or the change is made already.")
    document: AnsweredJson = {**outcome, **edits}
    session.show(document, lines)


@app.command()
def retro(session: Session, layout: Layout, incident: IncidentId) -> None:
    """Show what caught an incident, how late, whom it reached, and the check to add.

    Example: lineage-sentinel report retro INC-7 --format markdown
    """
    with working(_READING), session.last_view() as view:
        from lineage_sentinel.reports.retro import retro_report

        report = retro_report(view, incident)
    _print_report(session, report, layout)


@app.command("what-if")
def what_if(
    session: Session,
    layout: Layout,
    against: Annotated[Path, Option(metavar="DIR", help="The changed project folder.")],
    since: Since = None,
    until: Until = None,
    team: Team = None,
    fail_on_missed: Annotated[
        bool, Option("--fail-on-missed", help="Exit 1 if a real incident would page nobody.")
    ] = False,
) -> None:
    """Run the recorded log under a changed project, and compare the pages. Writes nothing.

    Example: lineage-sentinel report what-if --since 30d --against ../my-branch
    """
    from lineage_sentinel.reports import rerun
    from lineage_sentinel.reports.report import report_context

    if not os.path.isdir(against):  # noqa: PTH112 (Path.is_dir raises on an overlong name)
        raise UsageError(f"--against takes a project folder, and {against} is none")
    other = open_project(against, uses=()).rules
    if not (other.datasets or other.teams or other.consumers):
        raise UsageError(f"--against takes a project folder, and {against} has no project in it")
    with session.view() as view, working("Running the log") as say:
        context = report_context(view, 30 * DAY, since, until, team)
        report = rerun.what_if(context, other, lambda done: say(f"Running the log: {done:.0%}"))
    _print_report(session, report, layout)
    raise Exit(1 if fail_on_missed and report.document["missed"] else 0)


@app.command()
def coverage(
    session: Session,
    layout: Layout,
    at: Annotated[str | None, time_option("Answer for the project as it was then.")] = None,
    fail_under: Annotated[
        str | None,
        Option(metavar="PERCENT", help="Exit 1 if fewer of the T0 and T1 datasets are watched."),
    ] = None,
    since: Since = None,
    team: Team = None,
) -> None:
    """Show what watches each dataset, what would go unseen, what to add, and what is dead.

    Example: lineage-sentinel report coverage --fail-under 80
    """
    least = None if fail_under is None else _share(fail_under)
    with working(_READING), session.last_view() as view:
        from lineage_sentinel.reports.coverage import coverage_report

        report = coverage_report(view, since, team, at)
    _print_report(session, report, layout)
    raise Exit(1 if least is not None and (report.document["score"] or 0) < least else 0)


def _share(percent: str) -> float:
    number = percent.strip().removesuffix("%").strip()
    is_fraction = number.startswith(("0.", ".")) and "%" not in percent
    if is_fraction or not number.replace(".", "", 1).isdecimal() or float(number) > 100:
        raise UsageError(f"--fail-under takes a percentage such as 80, not {percent!r}")
    return float(number) / 100


@app.command()
def handoff(session: Session, layout: Layout, since: Since = None, team: Team = None) -> None:
    """Show what the next person on call inherits, and what changed this week.

    Example: lineage-sentinel report handoff --team payments --format markdown
    """
    with working(_READING), session.last_view() as view:
        from lineage_sentinel.reports.handoff import handoff_report

        report = handoff_report(view, since, team)
    _print_report(session, report, layout)


@app.command()
def digest(session: Session, team: Team = None) -> None:
    """Show each team's digest as it would read now. Nothing is sent.

    Example: lineage-sentinel report digest --team payments
    """
    from lineage_sentinel.queries.on_call import preview_digests

    session.ask(lambda view: preview_digests(view, team), _render_digests)


def _render_digests(report: "DigestsJson", _: tzinfo) -> Lines:
    if not report["digests"]:
        yield "There is nothing to report, so no digest would go out."
    for number, digest in enumerate(report["digests"]):
        if number:
            yield ""
        yield one_line(f"{digest['team'] or 'No team'}: {digest['summary']}", "bold")
        rows = ((section["label"], "\n".join(section["lines"])) for section in digest["sections"])
        yield table(("", ""), rows)


def _print_report(session: Session, report: "Report[Any]", layout: Layout) -> None:
    from lineage_sentinel.reports.formats import as_csv, as_markdown

    format_, table = layout
    if table is not None and (session.as_json or format_ == "markdown"):
        raise UsageError("--table picks the table of --format csv; other formats show them all")
    if session.as_json or (format_ == "text" and table is None):
        session.show(report.document, _render_report(report))
    else:
        emit(as_markdown(report) if format_ == "markdown" else as_csv(report, table))


def _render_report(report: "Report[Any]") -> Lines:
    from lineage_sentinel.reports.formats import shown
    from lineage_sentinel.reports.report import Code, Facts

    yield text(report.title, "bold")
    for block in report.blocks:
        if isinstance(block, str):
            yield f"\n{block}"
            continue
        yield heading(block.title) if block.title else ""
        if isinstance(block, Facts):
            yield table(("", ""), ((name, shown(value)) for name, value in block.rows))
        elif isinstance(block, Code):
            yield Verbatim(block.text.rstrip())
        elif block.rows:
            listing = Listing(*block.columns)
            for row in block.rows:  # a line break in a name must not pass for another row
                listing.add(*(badge(shown(cell).replace("\n", "\\n")) for cell in row))
            yield listing
        else:
            yield text(block.if_empty, "dim")
