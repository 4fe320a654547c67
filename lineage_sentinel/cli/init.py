"""`init`."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from lineage_sentinel.cli.options import HERE, Db, Json, ProjectFolder

_DEFAULT_URL = "http://127.0.0.1:5000"


def init(
    url: Annotated[
        str, Option("--url", metavar="URL", help="Where producers reach this server.")
    ] = _DEFAULT_URL,
    beside: Annotated[
        str | None,
        Option(metavar="URL", help="A catalogue, such as Marquez, that is to get the events too."),
    ] = None,
    from_history: Annotated[
        bool, Option("--from-history", help="Propose contracts from what the store has seen.")
    ] = False,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Write a first project, and print the settings for each producer. Overwrites nothing.

    Example: lineage-sentinel init --beside http://marquez:5000
    """
    if not from_history:
        _start(project, url, beside, as_json=as_json)
    elif beside is None and url == _DEFAULT_URL:
        _propose(project, db, as_json=as_json)
    else:
        raise BadParameter("--url and --beside do not go with --from-history")


def _start(folder: Path, url: str, beside: str | None, *, as_json: bool) -> None:
    from lineage_sentinel.cli.output import show
    from lineage_sentinel.cli.render.init import print_start
    from lineage_sentinel.onboarding.starter import files, producers

    needs_token = files.has_tokens(folder)
    settings = producers.instructions(url, beside, needs_token=needs_token)
    started = files.start_project(folder)
    steps = [f"Put a token that may send in place of {producers.TOKEN}."] * needs_token
    steps += [
        "Name a T0 or T1 consumer under routing/: without one, nothing pages.",
        "Start `lineage-sentinel serve`, and run your pipeline.",
    ]
    document = {
        "written": [str(folder / file) for file in started.written],
        "left": [{"file": str(folder / file), "reason": why} for file, why in started.left.items()],
        "producers": [one._asdict() for one in settings],
        "next": steps,
    }
    if as_json:
        show(document, lambda *_: (), as_json=True)
    else:
        print_start(document)


def _propose(folder: Path, db: str | None, *, as_json: bool) -> None:
    from lineage_sentinel.cli.output import show, working
    from lineage_sentinel.cli.render.init import render_history
    from lineage_sentinel.cli.session import open_view
    from lineage_sentinel.onboarding.history.adopting import adopt_history

    with open_view(folder, db) as view, working("Reading the history") as say:
        document = adopt_history(view, lambda done: say(f"Running the log: {done:.0%}"))
    show(document, render_history, view.project.rules.zone, as_json=as_json)
