"""Commands that ask about one dataset."""

from enum import StrEnum
from typing import Annotated

from typer import Exit, Option

from lineage_sentinel.cli.options import (
    HERE,
    DatasetName,
    Db,
    Json,
    Namespace,
    ProjectFolder,
    not_empty,
)


class Format(StrEnum):
    TEXT = "text"
    MERMAID = "mermaid"


def lineage(
    dataset: DatasetName,
    column: Annotated[str | None, Option(metavar="NAME", help="Follow one column.")] = None,
    depth: Annotated[
        int | None, Option(metavar="N", min=1, help="How many datasets away to go.")
    ] = None,
    format_: Annotated[Format, Option("--format", help="How to print it.")] = Format.TEXT,
    namespace: Namespace = None,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Draw what a dataset is built from, and what is built from it.

    Example: lineage-sentinel lineage shop.public.payments --depth 2
    """
    from lineage_sentinel.cli.output import emit, show, working
    from lineage_sentinel.cli.render.lineage import flowchart, render_tree
    from lineage_sentinel.cli.session import open_view
    from lineage_sentinel.model.errors import UsageError
    from lineage_sentinel.queries import lineage as asking

    if column is not None and depth is not None:
        raise UsageError("--column follows a column all the way: leave --depth out")
    with working("Reading the store"), open_view(project, db) as view:
        found = view.dataset(dataset, namespace)
        if column is None:
            document = asking.lineage(view, found, depth)
        else:
            document = asking.column_lineage(view, found, column)
    if format_ is Format.MERMAID and not as_json:
        emit(flowchart(document))
    else:
        show(document, render_tree, view.project.rules.zone, as_json=as_json)


def check(
    dataset: DatasetName,
    day: Annotated[
        str | None, Option(metavar="DATE", help="Check this day, not the last one written.")
    ] = None,
    namespace: Namespace = None,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Measure a dataset now and judge it. Exits 1 on a breach, 3 if a check could not run.

    Example: lineage-sentinel check shop.public.payments --day 2026-03-01
    """
    from lineage_sentinel.cli.output import show, working
    from lineage_sentinel.cli.render.findings import render_check
    from lineage_sentinel.cli.session import open_or_empty
    from lineage_sentinel.queries import check as checking
    from lineage_sentinel.queries.times import read_instant

    with working("Measuring"), open_or_empty(project, db, "warehouses") as (loaded, database):
        zone = loaded.rules.zone
        date = None if day is None else read_instant(day, zone).astimezone(zone).date()
        document = checking.check(loaded, database, dataset, namespace, date)
    show(document, render_check, zone, as_json=as_json)
    statuses = {finding["status"] for finding in document["findings"]}
    raise Exit(1 if "critical" in statuses else 3 if "error" in statuses else 0)


def gate(
    dataset: DatasetName,
    window: Annotated[
        str | None, Option(metavar="START/END", help="The data to be read. END is exclusive.")
    ] = None,
    run: Annotated[
        str | None,
        Option(metavar="ID", callback=not_empty, help="Closed until this run has written it."),
    ] = None,
    wait: Annotated[
        str, Option(metavar="DURATION", help="How long to wait for a pending verdict.")
    ] = "0s",
    namespace: Namespace = None,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Tell a job whether it may read a dataset. Exits 0 if so, 1 if not, 3 if nobody can say.

    Example: lineage-sentinel gate shop.public.payments --window 2026-03-01/2026-03-02 --wait 10m
    """
    import time
    from contextlib import nullcontext

    from lineage_sentinel.cli.output import show, warn, working
    from lineage_sentinel.cli.render.quarantine import render_gate
    from lineage_sentinel.cli.session import open_store
    from lineage_sentinel.config.values import parse_duration
    from lineage_sentinel.model.commands import TurnedAway
    from lineage_sentinel.model.errors import UnavailableError, UsageError
    from lineage_sentinel.queries.quarantine import GateRequest, Question
    from lineage_sentinel.server.operator import carry_out
    from lineage_sentinel.store.log import Log
    from lineage_sentinel.store.view import View

    if not dataset.strip():
        raise UsageError("the dataset's name is empty")
    question = Question(dataset, namespace, window, run, parse_duration(wait))
    with working("Waiting for the verdict"), open_store(project, db) as (loaded, database):

        def record(refusal: TurnedAway) -> None:
            try:
                carry_out(loaded, database, refusal, warn)
            except UnavailableError as error:  # as exit 3, a caller might take it for leave to read
                warn(f"on-call may not hear that a reader was turned away: {error}")

        gate_request = GateRequest(
            question,
            Log(database),
            lambda: nullcontext(View.load(loaded, database, as_served=True)),
            record,
        )
        while (document := gate_request.poll()) is None:
            time.sleep(gate_request.pause)
    show(document, render_gate, loaded.rules.zone, as_json=as_json)
    raise Exit(0 if document["open"] else 1)
