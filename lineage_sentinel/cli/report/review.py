"""`report review`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from lineage_sentinel.cli.options import HERE, By, Db, Json, ProjectFolder, storable
from lineage_sentinel.cli.report.shared import (
    As,
    Format,
    Since,
    TableName,
    Team,
    Until,
    print_report,
    report_view,
)
from lineage_sentinel.model.errors import UsageError

if TYPE_CHECKING:
    from lineage_sentinel.model.commands import AnswerReview

Decision = Literal["keep", "downgrade", "delete"]


def _asks(question: str, **more: Any) -> Any:
    return Option(help=question, show_default=False, **more)


def review(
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
    format_: As = Format.TEXT,
    table: TableName = None,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Review the week's alerts, or answer for one. More than a month adds the page audit.

    Example: lineage-sentinel report review --answer INC-7 --no-needed-action --decision downgrade
    """
    from lineage_sentinel.cli.session import operator
    from lineage_sentinel.model.commands import AnswerReview
    from lineage_sentinel.reports import review as reviewing
    from lineage_sentinel.reports.report import report_context

    answers = (needed_action, severity_right, runbook_useful, context_ready)
    if answer is not None:
        command = AnswerReview(operator(by), answer, *answers, decision, note)
        _answer(command, project, db, as_json=as_json)
        return
    if any(one is not None for one in (*answers, decision, note)):
        raise UsageError("say which incident these answers are for, as in --answer INC-7")
    with report_view(project, db) as view:
        report = reviewing.review(report_context(view, reviewing.WEEK, since, until, team))
    print_report(report, format_, table, as_json=as_json)


def _answer(command: "AnswerReview", folder: Path, db: str | None, *, as_json: bool) -> None:
    from lineage_sentinel.cli.output import show
    from lineage_sentinel.cli.session import carried_out, open_store
    from lineage_sentinel.reports.edits import edit_for
    from lineage_sentinel.store.view import View

    with open_store(folder, db) as (project, database):
        outcome = carried_out(project, database, command)
        view = View.load(project, database)
        edit = edit_for(view.incident(command.incident), view.catalog)
    lines = [outcome["message"]]
    if edit:
        lines += ["\nSet these keys under expectations/:\n", edit.rstrip()]
    elif command.decision in ("downgrade", "delete"):
        lines.append("There is nothing to edit: no check raised it, or the change is made already.")
    show(outcome | {"edit": edit}, lambda *_: lines, as_json=as_json)
