"""The commands that write project files: `init` and `import`."""

import json
from datetime import datetime, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Exit, Option, Typer

from lineage_sentinel.cli.output import Lines, Listing, count, heading, one_line, text
from lineage_sentinel.cli.session import Session, emit, say, working
from lineage_sentinel.model.time import DAY, show_json_time

if TYPE_CHECKING:
    from lineage_sentinel.onboarding.monitor_offer import MonitorsJson

_DEFAULT_URL = "http://127.0.0.1:5000"
_NODES_LISTED = 3
_SCHEMAS_LISTED = 20  # a consumer's `reads` is written from this list

importing = Typer(help="Write project files from what another tool declares.", no_args_is_help=True)


def init(
    session: Session,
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
) -> None:
    """Write a first project, and print the settings for each producer. Overwrites nothing.

    Example: lineage-sentinel init --beside http://marquez:5000
    """
    if not from_history:
        _start(session, url, beside)
    elif beside is None and url == _DEFAULT_URL:
        _propose(session)
    else:
        raise BadParameter("--url and --beside do not go with --from-history")


def _start(session: Session, url: str, beside: str | None) -> None:
    from lineage_sentinel.onboarding.starter import files, producers

    folder = session.folder
    needs_token = files.has_tokens(folder)
    settings = producers.instructions(url, beside, needs_token=needs_token)
    started = files.start_project(folder)
    steps = [
        "Name a T0 or T1 consumer under routing/: without one, nothing pages.",
        "Start `lineage-sentinel serve`, and run your pipeline.",
    ]
    if files.MONITORS in started.written:
        steps.append(
            f"All that a consumer depends on has `monitor: light`. {files.MONITORS} shows how to "
            "have `auto` on T0 and T1 paths, at a scan and a small query for each write."
        )
    if needs_token:
        steps.insert(0, f"Put a token that may send in place of {producers.TOKEN}.")
    document = {
        "written": [str(folder / file) for file in started.written],
        "left": [{"file": str(folder / file), "reason": why} for file, why in started.left.items()],
        "producers": [setting._asdict() for setting in settings],
        "next": steps,
    }
    if session.as_json:
        session.show(document, ())
        return
    wrote = (text(f"Wrote {folder / file}", "green") for file in started.written)
    say(*wrote, *(f"Did not write {folder / file}: {why}" for file, why in started.left.items()))
    for producer, how, lines in settings:
        say(heading(producer), how)
        emit("\n".join(f"  {line}" for line in lines))  # not wrapped, so that each can be copied
    say(heading("Next"), *steps)


def _propose(session: Session) -> None:
    from lineage_sentinel.onboarding.from_history import adopt_history

    with session.view() as view, working("Reading the history") as tell:
        document = adopt_history(view, lambda done: tell(f"Running the log: {done:.0%}"))
    session.show(document, _render_history(document, view.zone))


def _render_history(result: dict[str, Any], zone: tzinfo) -> Lines:
    for dataset in result["datasets"]:
        yield one_line(dataset["name"], "bold")
        for check, settings in dataset["checks"].items():
            line = f"  {check}: {json.dumps(settings, ensure_ascii=False)}"
            yield one_line(line.replace('"', ""))
        for reason in dict.fromkeys(dataset["left_out"].values()):
            checks = ", ".join(check for check, why in dataset["left_out"].items() if why == reason)
            yield text(f"  not proposed: {checks} ({reason})", "dim")
    if result["trial"] is None:
        yield "\nThere is nothing to propose, so nothing was written."
        return
    pages, period = result["trial"]["pages"], result["trial"]["period"]
    start, end = (datetime.fromisoformat(period[edge]) for edge in ("start", "end"))
    days = count(round((end - start) / DAY), "day")
    yield f"\nWith these, the project would have sent {count(len(pages), 'page')} in {days}."
    listing = Listing("When", "Page")
    for page in pages:
        listing.add(show_json_time(page["at"], zone), page["summary"])
    if listing:
        yield listing
    for file in result["written"]:
        yield text(f"\nWrote {file}. It is in force: edit it, or delete it to undo.", "green")


@importing.command()
def dbt(
    session: Session,
    path: Annotated[
        Path, Argument(metavar="PATH", help="A dbt project's folder, or its manifest.json.")
    ],
    namespace: Annotated[
        str | None,
        Option("--namespace", help="Which of the project's warehouses is dbt's, if in doubt."),
    ] = None,
) -> None:
    """Take owners, exposures, freshness, keys, write modes and runners from dbt.

    It replaces only its own files, and your entries win over them.

    Example: lineage-sentinel import dbt ../analytics
    """
    from lineage_sentinel.onboarding.dbt.importer import import_dbt

    document = import_dbt(path, session.folder, namespace, session.db)
    session.show(document, _render_import(document["dbt_project"], document))


@importing.command()
def dagster(
    session: Session,
    target: Annotated[
        str, Argument(metavar="MODULE", help="The module, or .py file, that has the Definitions.")
    ],
    python: Annotated[
        str, Option("--python", metavar="PATH", help="The Python that has Dagster and your code.")
    ] = "python",
    namespace: Annotated[
        str | None,
        Option("--namespace", help="The assets' namespace, if other tables share their names."),
    ] = None,
) -> None:
    """Take edges, owners, write modes and runners from Dagster. It loads your code.

    It replaces only its own files, and your entries win over them.

    Example: lineage-sentinel import dagster shop.definitions --python .venv/bin/python
    """
    from lineage_sentinel.onboarding.dagster.importer import import_dagster

    document = import_dagster(target, session.folder, python, namespace, session.db)
    session.show(document, _render_import(target, document))


@importing.command()
def odcs(
    session: Session,
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="Contract files, or folders of them.")
    ],
    server: Annotated[
        str | None,
        Option("--server", metavar="NAME", help="The server to import, in place of production's."),
    ] = None,
    namespace: Annotated[
        str | None,
        Option("--namespace", help="The tables' namespace in events, if the server gives another."),
    ] = None,
) -> None:
    """Take owners, checks and deadlines from Open Data Contract Standard 3 files.

    It replaces only its own files, and your entries win over them.

    Example: lineage-sentinel import odcs ../contracts
    """
    from lineage_sentinel.onboarding.odcs.importer import import_odcs

    document = import_odcs(paths, session.folder, server, namespace)
    session.show(document, _render_contracts(document))
    if document["refused"]:
        raise Exit(2)


def _render_contracts(result: dict[str, Any]) -> Lines:
    if result["contracts"]:
        yield from _render_import(count(len(result["contracts"]), "contract"), result)
    if result["refused"]:
        yield heading("Refused")
    for refused in result["refused"]:
        yield text(f"  {refused['file']}: {refused['reason']}", "red")


def _render_monitors(monitors: "MonitorsJson") -> Lines:
    from lineage_sentinel.onboarding.starter.files import MONITORS

    yield heading("Monitors")
    counts = {"light": monitors["light"], "auto": monitors["auto"]}
    levels = [f"{number:,} on `{level}`" for level, number in counts.items() if number]
    if not monitors["on"]:
        yield '  No table gains one: the project has no `{name: "*", monitor_paths: light}`.'
    else:
        so_far = ", ".join(levels) or "none, until a consumer is declared"
        yield f"  Each table that a consumer depends on is watched. So far: {so_far}."
    offer = monitors["offer"]
    if offer is None:
        if not monitors["auto"]:
            most = f"{monitors['most_queries_a_build']:,} queries for each build"
            yield f"  `auto` would watch the columns too, for at most {most}."
            yield "  Declare a T0 or T1 consumer and import again, to see the cost on its paths."
        return
    cost = f"{offer['queries_a_build']:,} queries for each build"
    if offer["queries_a_day"] is not None:
        cost = f"about {offer['queries_a_day']:,} queries a day, going by the last week"
    tables = count(len(offer["tables"]), "table")
    yield f"  `auto` would watch the columns of {tables} on T0 and T1 paths, for {cost}."
    yield "  Half are scans and half small samples. A partitioned table's past is scanned once."
    yield f"  It needs a warehouse, and this as {MONITORS}:"
    yield text(offer["yaml"].rstrip(), "cyan")  # not indented, so that it can be pasted


def _render_import(source: str, result: dict[str, Any]) -> Lines:
    from lineage_sentinel.reports.formats import first_few

    counts = {kind.replace("_", " ")[:-1]: n for kind, n in result["imported"].items() if n}
    parts = ", ".join(count(n, kind) for kind, n in counts.items()) or "nothing"
    yield text(f"Imported from {source}: {parts}.", "green")
    if result.get("schemas"):
        schemas = first_few(result["schemas"], _SCHEMAS_LISTED)
        yield f"Its tables are in {schemas}. Events must come from that target."
    yield from (one_line(f"  {file['change']:<9} {file['file']}") for file in result["files"])
    if result["skipped"]:
        yield heading("Skipped")
    for skipped in result["skipped"]:
        yield f"  {skipped['what']} ({len(skipped['nodes']):,}): {skipped['reason']}"
        yield one_line(f"    {first_few(skipped['nodes'], _NODES_LISTED)}", "dim")
    if "monitors" in result:
        yield from _render_monitors(result["monitors"])
    if result["notes"]:
        yield heading("Notes")
    yield from (f"  {note}" for note in result["notes"])
