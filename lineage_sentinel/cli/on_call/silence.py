"""The commands for silences."""

from typing import Annotated

from typer import Argument, Option, Typer

from lineage_sentinel.cli.options import HERE, By, Db, Json, ProjectFolder, Reason, said, storable

app = Typer(help="Keep some breaches from telling anyone, for a time.", no_args_is_help=True)


@app.command()
def add(
    pattern: Annotated[
        str, Argument(metavar="PATTERN", callback=said, help="A dataset's name, or a glob.")
    ],
    reason: Reason,
    duration: Annotated[
        str | None, Option("--for", metavar="DURATION", help="How long it lasts, from its start.")
    ] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Or when it ends.")] = None,
    start: Annotated[
        str | None, Option("--from", metavar="TIME", help="When it starts, if not now.")
    ] = None,
    downstream: Annotated[
        bool, Option("--downstream", help="Cover all that is built from them too.")
    ] = False,
    by: By = None,
    namespace: Annotated[
        str | None, Option(metavar="NAME", callback=storable, help="Only in this namespace.")
    ] = None,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Silence some datasets. Whatever is still broken when it ends pages then.

    Example: lineage-sentinel silence add 'shop.raw.*' --for 2h --downstream --reason migration
    """
    from lineage_sentinel.cli.session import operate, operator
    from lineage_sentinel.model.commands import AddSilence
    from lineage_sentinel.queries.silences import period
    from lineage_sentinel.store.view import View

    def command(view: View) -> AddSilence:
        begins, ends = period(view, start, duration, until)
        return AddSilence(operator(by), pattern, reason, ends, begins, namespace, downstream)

    operate(project, db, command, as_json=as_json)


@app.command("list")
def list_(project: ProjectFolder = HERE, db: Db = None, as_json: Json = False) -> None:
    """List the silences that are in force or still to start.

    Example: lineage-sentinel silence list
    """
    from lineage_sentinel.cli.render.silences import render_silences
    from lineage_sentinel.cli.session import ask
    from lineage_sentinel.queries.silences import list_silences

    ask(project, db, list_silences, render_silences, as_json=as_json)


@app.command()
def end(
    silence: Annotated[str, Argument(metavar="SILENCE", callback=said, help="Such as SIL-3.")],
    by: By = None,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """End a silence now. Whatever is still broken under it pages.

    Example: lineage-sentinel silence end SIL-3
    """
    from lineage_sentinel.cli.session import operate, operator
    from lineage_sentinel.model.commands import EndSilence

    operate(project, db, EndSilence(operator(by), silence), as_json=as_json)
