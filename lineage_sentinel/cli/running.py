"""The commands that take in and measure events: `serve`, `worker`, `replay` and `rejected`."""

import json
import signal
import sys
from contextlib import closing, suppress
from datetime import tzinfo
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from lineage_sentinel.cli.options import HERE, Db, Json, LogFormat, Port, ProjectFolder, not_empty
from lineage_sentinel.cli.output import Lines, Listing, badge, count, text
from lineage_sentinel.cli.session import Session, emit, kept_until_exit, open_project, working
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.time import show_json_time

if TYPE_CHECKING:
    from lineage_sentinel.queries.on_call import RejectionsJson
    from lineage_sentinel.server.replay import ReplayJson


def serve(
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    port: Port = 5000,
    no_tokens: Annotated[
        bool, Option("--no-tokens", help="Listen beyond loopback although anyone may then operate.")
    ] = False,
    log_format: LogFormat = "text",
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Annotated[bool, Option("--json", help="Print the address as JSON.")] = False,
) -> None:
    """Take OpenLineage events, check what lands, and page.

    Example: lineage-sentinel serve --port 5000
    """
    with kept_until_exit():
        from lineage_sentinel.cli.logs import start_logging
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
        with collecting_rarely():
            server.serve(
                service, host, port, partial(start_logging, log_format), listening, no_tokens
            )


def worker(
    health_file: Annotated[
        Path | None,
        Option(metavar="FILE", help="Touch it each second while the broker and the store answer."),
    ] = None,
    log_format: LogFormat = "text",
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Annotated[
        bool, Option("--json", help="On stopping, print how many requests it answered.")
    ] = False,
) -> None:
    """Share the measuring with other workers, through the project's broker.

    Example: lineage-sentinel worker --health-file /tmp/worker.alive
    """
    with kept_until_exit():
        from lineage_sentinel.cli.logs import start_logging
        from lineage_sentinel.server.reloading import ProjectWatch
        from lineage_sentinel.store.clock import clock_for
        from lineage_sentinel.store.database import Database
        from lineage_sentinel.workers.worker import Worker, broker_of

    def touch_health_file() -> None:
        if health_file:
            with suppress(OSError):  # the health check then fails, which says so
                health_file.touch()

    start_logging(log_format)
    watch = ProjectWatch(project, ("broker", "warehouses"), db)
    broker_of(watch.first)  # refuses a project with no broker, before a store is made
    if health_file:
        _check_writable(health_file)
    with closing(Database(watch.store)) as database:
        measuring = Worker(watch.first, database, touch_health_file, clock_for(database))
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: measuring.stop())
        watch.start(measuring.follow)
        try:
            measuring.run()
        finally:
            watch.stop()
    if as_json:
        emit(json.dumps({"measured": measuring.measured}))


def _check_writable(health_file: Path) -> None:
    from tempfile import TemporaryFile

    try:
        TemporaryFile(dir=health_file.parent).close()
    except OSError as error:
        raise UsageError(f"cannot write {health_file}: {error.strerror}") from None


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
    with kept_until_exit():
        from lineage_sentinel.config.values import parse_instant
        from lineage_sentinel.intake.files import read_events
        from lineage_sentinel.server.replay import replay
        from lineage_sentinel.store.database import Database, throwaway_store

    if not files and sys.stdin.isatty():
        raise UsageError("name a file of events, or pipe one in")
    rules = open_project(project, uses=()).rules
    end = None if until is None else parse_instant(until, rules.zone)
    paths = (None if str(path) == "-" else path for path in files or [Path("-")])
    sources = [read_events(path, rules.keep_sql) for path in paths]
    events = chain(*sources)
    store = closing(Database(db)) if db else throwaway_store()
    with store as database, working("Replaying") as say:
        result = replay(database, rules, events, end, lambda n: say(f"Replayed {n:,} events"))
    document = result.document()
    Session(project, db, as_json).show(document, _render_replay(document, rules.zone))


def _render_replay(result: "ReplayJson", zone: tzinfo) -> Lines:
    events, later = result["events"], result["after_until"]
    unused = f"{events['duplicate']:,} duplicate, {events['rejected']:,} rejected"
    left_out = f", {later:,} left out as later than --until" if later else ""
    yield f"{count(events['accepted'], 'event')} accepted, {unused}{left_out}"
    for label, refusals in (("rejected", result["rejections"]), ("flagged", result["flagged"])):
        for refusal in refusals:
            yield text(f"{label}: {refusal['origin']}: {refusal['reason']}", "yellow")
    yield ""
    listing = Listing("When", "What", "", "Incident", "Team", "Summary")
    for sent in result["notifications"]:
        when, severity = show_json_time(sent["at"], zone), badge(sent["severity"])
        kind = badge(sent["kind"]) + (" (shadow)" if sent["shadow"] else "")
        listing.add(when, kind, severity, sent["incident"], sent["team"], sent["summary"])
    yield listing or "Nobody would have been told anything."


def rejected(
    session: Session,
    limit: Annotated[
        int, Option(metavar="N", min=1, max=10_000, help="How many, newest first.")
    ] = 20,
) -> None:
    """List the events that could not be used, and why. The JSON includes their text.

    Example: lineage-sentinel rejected --limit 5 --json
    """
    from lineage_sentinel.queries.on_call import list_rejections

    with session.view() as view:
        document = list_rejections(view.database, limit)
    session.show(document, _render_rejections(document, view.zone))


def _render_rejections(result: "RejectionsJson", zone: tzinfo) -> Lines:
    listing = Listing("When", "From", "Why")
    for event in result["rejections"]:
        listing.add(show_json_time(event["at"], zone), event["origin"], event["reason"])
    yield listing or "No event has been rejected."
