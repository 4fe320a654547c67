"""The repair commands."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from lineage_sentinel.cli.backfill.notice import notice
from lineage_sentinel.cli.options import HERE, By, Db, Json, Namespace, ProjectFolder

app = Typer(help="Plan and carry out the repair of a fault.", no_args_is_help=True)

Subject = Annotated[
    str | None, Argument(metavar="INCIDENT", help="Such as INC-7; or give --dataset instead.")
]
Dataset = Annotated[
    str | None, Option(metavar="DATASET", help="Repair this dataset, without an incident.")
]
From = Annotated[str | None, Option("--from", metavar="TIME", help="The start of its bad data.")]
To = Annotated[str | None, Option("--to", metavar="TIME", help="The end of it, exclusive.")]
Onset = Annotated[str | None, Option(metavar="TIME", help="When the first bad write was made.")]
Restoration = Annotated[
    str | None, Option(metavar="TIME", help="When the root was good again; `now` will do.")
]


class Format(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    MERMAID = "mermaid"


@app.command()
def plan(
    incident: Subject = None,
    dataset: Dataset = None,
    start: From = None,
    end: To = None,
    onset: Onset = None,
    restoration: Restoration = None,
    format_: Annotated[Format, Option("--format", help="How to print it.")] = Format.TEXT,
    namespace: Namespace = None,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Say what to run again and in what order, and draft the customer notices.

    Example: lineage-sentinel backfill plan INC-7 --format markdown
    """
    from lineage_sentinel.cli.backfill.applying import Asked
    from lineage_sentinel.cli.output import emit, show, working
    from lineage_sentinel.cli.render.plan import render_plan
    from lineage_sentinel.cli.render.plan_formats import flowchart, markdown
    from lineage_sentinel.cli.session import open_view
    from lineage_sentinel.queries.plans import plan_document
    from lineage_sentinel.runners.work import work_for
    from lineage_sentinel.store.records import collector_paused

    asked = Asked(incident, dataset, namespace, start, end, onset, restoration)
    with working("Planning"), collector_paused(), open_view(project, db, scratch=True) as view:
        document = plan_document(view, work_for(view, asked.dated_scope(view)))
    zone = view.project.rules.zone
    if as_json or format_ is Format.TEXT:
        show(document, render_plan, zone, as_json=as_json)
    else:
        emit(markdown(document, zone) if format_ is Format.MARKDOWN else flowchart(document, zone))


@app.command()
def apply(
    incident: Subject = None,
    dataset: Dataset = None,
    start: From = None,
    end: To = None,
    onset: Onset = None,
    restoration: Restoration = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan, and run nothing.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False,
    approve: Annotated[
        bool, Option("--approve", help="Allow full refreshes and whole-DAG reruns.")
    ] = False,
    concurrency: Annotated[
        int, Option(metavar="N", min=1, help="How many steps may run at once.")
    ] = 2,
    retry: Annotated[
        list[str] | None, Option(metavar="STEP", help="Run again what was rejected or is unknown.")
    ] = None,
    assume_done: Annotated[
        list[str] | None, Option(metavar="STEP", help="An unknown or unchecked step went well.")
    ] = None,
    by: By = None,
    namespace: Namespace = None,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Show the plan, ask, and run it. It is safe to kill and to run twice. Exits 1 if it halts.

    Example: lineage-sentinel backfill apply INC-7 --yes
    """
    from lineage_sentinel.cli.backfill.applying import Asked, Choices, run_apply
    from lineage_sentinel.cli.session import open_view, operator
    from lineage_sentinel.runners.steps import ApplyOptions

    asked = Asked(incident, dataset, namespace, start, end, onset, restoration)
    orders = ApplyOptions(operator(by), concurrency)
    orders.retry, orders.assume_done = frozenset(retry or ()), frozenset(assume_done or ())
    with open_view(project, db, *(() if dry_run else ("warehouses",)), scratch=True) as view:
        is_done = run_apply(view, asked, orders, Choices(dry_run, yes, approve, as_json))
    raise Exit(0 if is_done else 1)


@app.command()
def status(
    incident: Annotated[str, Argument(metavar="INCIDENT", help="Such as INC-7, or BF-3F9A1C.")],
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Show what has run and what is left. Exits 1 if it has halted.

    Example: lineage-sentinel backfill status INC-7
    """
    from lineage_sentinel.cli.render.plan import render_status
    from lineage_sentinel.cli.session import ask
    from lineage_sentinel.queries.plans import backfill_status, scope_called

    document = ask(
        project,
        db,
        lambda view: backfill_status(view, scope_called(view, incident)),
        render_status,
        as_json=as_json,
    )
    raise Exit(int(document["state"] == "halted"))


app.command()(notice)
