"""The commands for baselines."""

from typing import Annotated

from typer import Option, Typer

from lineage_sentinel.cli.options import (
    HERE,
    By,
    DatasetName,
    Db,
    Json,
    Namespace,
    ProjectFolder,
    Reason,
)

app = Typer(help="See what the checks expect, or accept a new level.", no_args_is_help=True)


@app.command("show")
def show_(
    dataset: DatasetName,
    namespace: Namespace = None,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Show what a dataset's next write will be compared with.

    Example: lineage-sentinel baseline show shop.public.payments
    """
    from lineage_sentinel.cli.output import show, working
    from lineage_sentinel.cli.render.baselines import render_baselines
    from lineage_sentinel.cli.session import open_or_empty
    from lineage_sentinel.queries.baselines import show_baseline

    with working("Reading the store"), open_or_empty(project, db) as (loaded, database):
        document = show_baseline(loaded, database, dataset, namespace)
    show(document, render_baselines, loaded.rules.zone, as_json=as_json)


@app.command()
def accept(
    dataset: DatasetName,
    reason: Reason,
    check: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this check. May be repeated.")
    ] = None,
    by: By = None,
    namespace: Namespace = None,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Make the last write the new normal, and release the held writes that meet it.

    Example: lineage-sentinel baseline accept shop.public.payments --reason "a new market"
    """
    from lineage_sentinel.cli.session import operate, operator
    from lineage_sentinel.model.commands import AcceptBaseline
    from lineage_sentinel.queries.baselines import checks_to_accept
    from lineage_sentinel.store.view import View

    def command(view: View) -> AcceptBaseline:
        checks = checks_to_accept(check or ())
        return AcceptBaseline(operator(by), view.dataset(dataset, namespace), reason, checks)

    operate(project, db, command, as_json=as_json)
