"""The command that measures for a server."""

from pathlib import Path
from typing import Annotated

from typer import Option

from lineage_sentinel.cli.logs import LogFormat, Style, start_logging
from lineage_sentinel.cli.options import HERE, Db, ProjectFolder

_USES = ("broker", "warehouses")


def worker(
    health_file: Annotated[
        Path | None,
        Option(metavar="FILE", help="Touch it each second while the broker and the store answer."),
    ] = None,
    log_format: LogFormat = Style.TEXT,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Annotated[
        bool, Option("--json", help="On stopping, print how many requests it answered.")
    ] = False,
) -> None:
    """Share the measuring with other workers, through the project's broker.

    Example: lineage-sentinel worker --health-file /tmp/worker.alive
    """
    import json
    import signal
    from contextlib import closing, suppress

    from lineage_sentinel.cli.output import emit
    from lineage_sentinel.server.reloading import ProjectWatch
    from lineage_sentinel.store.database import Database
    from lineage_sentinel.workers.worker import Worker, broker_of

    def well() -> None:
        if health_file:
            with suppress(OSError):  # the health check then fails, which says so
                health_file.touch()

    start_logging(log_format)
    watch = ProjectWatch(project, _USES, db)
    broker_of(watch.first)  # before a store is made
    if health_file:
        _check_writable(health_file)
    with closing(Database(watch.store)) as database:
        working = Worker(watch.first, database, well)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: working.stop())
        watch.start(working.follow)
        try:
            working.run()
        finally:
            watch.stop()
    if as_json:
        emit(json.dumps({"measured": working.measured}))


def _check_writable(health_file: Path) -> None:
    from tempfile import TemporaryFile

    from lineage_sentinel.model.errors import UsageError

    try:
        TemporaryFile(dir=health_file.parent).close()
    except OSError as error:
        raise UsageError(f"cannot write {health_file}: {error.strerror}") from None
