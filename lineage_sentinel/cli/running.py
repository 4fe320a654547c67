"""Commands that take in events."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lineage_sentinel.cli.logs import LogFormat, Style, start_logging
from lineage_sentinel.cli.options import HERE, Db, Json, ProjectFolder, not_empty


def serve(
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int,
        Option(metavar="N", min=0, max=65535, help="The port to listen on; 0 picks a free one."),
    ] = 5000,
    no_tokens: Annotated[
        bool, Option("--no-tokens", help="Listen beyond loopback although anyone may then operate.")
    ] = False,
    log_format: LogFormat = Style.TEXT,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Annotated[bool, Option("--json", help="Print the address as JSON.")] = False,
) -> None:
    """Take OpenLineage events, check what lands, and page.

    Example: lineage-sentinel serve --port 5000
    """
    import json
    from contextlib import closing

    from lineage_sentinel.cli.output import emit
    from lineage_sentinel.config.loader import SERVING
    from lineage_sentinel.server.reloading import ProjectWatch
    from lineage_sentinel.server.service import Service
    from lineage_sentinel.store.database import Database
    from lineage_sentinel.store.records import collecting_rarely
    from lineage_sentinel.web import server

    start_logging(log_format)

    def listening(address: str) -> None:
        if as_json:
            emit(json.dumps({"url": address}))

    watch = ProjectWatch(project, SERVING, db)
    with closing(Database(watch.store)) as database:
        service = Service(watch.first, database, watch=watch)
        with collecting_rarely(in_flight=30_000):
            server.serve(service, host, port, listening, no_tokens)


def replay(
    files: Annotated[
        list[Path] | None,
        Argument(
            metavar="[FILE]...", help="Event files or folders; none, or -, is standard input."
        ),
    ] = None,
    until: Annotated[
        str | None, Option(metavar="TIME", help="Run the clock on to this time, and stop there.")
    ] = None,
    project: ProjectFolder = HERE,
    db: Annotated[
        str | None,
        Option("--db", metavar="URL", callback=not_empty, help="Keep the result in this store."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Run recorded events through the engine on a virtual clock. Nothing is sent.

    Example: lineage-sentinel replay events.jsonl --db sqlite:///trial.db
    """
    import sys
    from contextlib import closing
    from itertools import chain

    from lineage_sentinel.cli.output import show, working
    from lineage_sentinel.cli.render.events import render_replay
    from lineage_sentinel.cli.session import open_project
    from lineage_sentinel.config.values import parse_instant
    from lineage_sentinel.intake.files import read_events
    from lineage_sentinel.model.errors import UsageError
    from lineage_sentinel.server import replay as replaying
    from lineage_sentinel.store.database import Database, throwaway_store

    if not files and sys.stdin.isatty():
        raise UsageError("name a file of events, or pipe one in")
    rules = open_project(project, uses=()).rules
    end = None if until is None else parse_instant(until, rules.zone)
    sources = [read_events(None if str(path) == "-" else path) for path in files or [Path("-")]]
    with (
        closing(Database(db)) if db else throwaway_store() as database,
        working("Replaying") as say,
    ):
        result = replaying.replay(
            database, rules, chain(*sources), end, lambda n: say(f"Replayed {n:,} events")
        )
    show(result.document(), render_replay, rules.zone, as_json=as_json)


def rejected(
    limit: Annotated[
        int, Option(metavar="N", min=1, max=10_000, help="How many, newest first.")
    ] = 20,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """List the events that could not be used, and why. The JSON includes their text.

    Example: lineage-sentinel rejected --limit 5 --json
    """
    from lineage_sentinel.cli.output import show
    from lineage_sentinel.cli.render.events import render_rejections
    from lineage_sentinel.cli.session import open_view
    from lineage_sentinel.queries.documents import instant, rejection_document
    from lineage_sentinel.store.log import Log

    with open_view(project, db) as view:
        kept = Log(view.database).rejections(limit)
    document = {"rejections": [{"at": instant(at)} | rejection_document(one) for at, one in kept]}
    show(document, render_rejections, view.project.rules.zone, as_json=as_json)
