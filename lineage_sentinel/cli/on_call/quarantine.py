"""The commands for quarantines."""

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

app = Typer(help="See which writes are held, and vouch for them.", no_args_is_help=True)


@app.command("list")
def list_(project: ProjectFolder = HERE, db: Db = None, as_json: Json = False) -> None:
    """List the held writes, oldest first, with what was seen and what was expected.

    Example: lineage-sentinel quarantine list
    """
    from lineage_sentinel.cli.render.quarantine import render_quarantines
    from lineage_sentinel.cli.session import ask
    from lineage_sentinel.queries.quarantine import list_quarantines

    ask(project, db, list_quarantines, render_quarantines, as_json=as_json)


@app.command()
def release(
    dataset: DatasetName,
    reason: Reason,
    window: Annotated[
        str | None, Option(metavar="START/END", help="Only the writes that touch this window.")
    ] = None,
    by: By = None,
    namespace: Namespace = None,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Let readers have a dataset's held writes as they are. Its baselines do not change.

    Example: lineage-sentinel quarantine release shop.public.payments --reason "a quiet holiday"
    """
    from lineage_sentinel.cli.session import operate, operator
    from lineage_sentinel.model.commands import Release
    from lineage_sentinel.queries.times import read_window
    from lineage_sentinel.store.view import View

    def command(view: View) -> Release:
        touching = read_window(window, view.project.rules.zone)
        return Release(operator(by), view.dataset(dataset, namespace), reason, touching)

    operate(project, db, command, as_json=as_json)
