"""Keeps the checked copies behind trusted views. Nothing else writes to a warehouse."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa
from msgspec.structs import replace

from lineage_sentinel.config.connections import ConnectArgs, WarehouseSettings
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.measurements import TRUSTED, Measurement, MeasureRequest, TrustedTask
from lineage_sentinel.warehouse.adapters import open_engine, parse_url
from lineage_sentinel.warehouse.adapters.writer import Writer
from lineage_sentinel.warehouse.connections import connect, merged
from lineage_sentinel.warehouse.databases import url_for
from lineage_sentinel.warehouse.failures import unlisted
from lineage_sentinel.warehouse.selection import select_rows
from lineage_sentinel.warehouse.tables import place_of
from lineage_sentinel.warehouse.trusted.journal import Fate, JournalEntry
from lineage_sentinel.warehouse.trusted.names import ViewNames
from lineage_sentinel.warehouse.trusted.view import TrustedView


class TrustedCopies:
    """Any step may be run twice, or after a later one: the higher request id decides."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._engines: dict[str, sa.Engine] = {}
        self._checkers: dict[str, str] = {}

    def stage(self, request: MeasureRequest) -> MeasureRequest:
        """Copy the write's rows aside. Returns the request that measures that copy."""
        request = replace(request, partitions=None)  # days that look unchanged are served too
        with self._open(request) as (writer, view):
            known = view.journal.entries.get(request.write)
            entry = _entry_for(request)
            if known and _came_before(request, known):
                entry = known
            else:
                entry.is_served = bool(known and known.is_served and known.window == entry.window)
                if known and known.fate == Fate.WITHHELD:
                    entry.fate = Fate.WITHHELD
            is_repeat = entry is known
            if not is_repeat or (entry.request_id == request.id and not entry.has_staging):
                rows = select_rows(writer.connection, request)
                view.stage(
                    entry, rows, self._checker(request, writer) if writer.role_query else None
                )
                view.journal.save(entry)
            if not entry.has_staging or entry.fate in (Fate.PUBLISHED, Fate.DISCARDED):
                raise UsageError(f"the copy of this write has been {entry.fate} already")
            return replace(request, table=view.staging_name(entry), trusted=None)

    def settle(self, request: MeasureRequest) -> Measurement:
        """Publish, withhold or discard a write's copy."""
        task, is_missing = _task(request), False
        with self._open(request) as (_, view):
            known = view.journal.entries.get(request.write)
            if known is None or known.request_id == request.id or not _came_before(request, known):
                entry = known or _entry_for(request)
                entry.request_id = request.id
                is_missing = not _carry_out(task, view, entry)
                view.record(entry)
            view.sweep()
        if is_missing:
            raise UsageError(f"{task.view} has no copy of this write to publish: run its job again")
        return Measurement(TRUSTED, datetime.now(UTC))

    def close(self) -> None:
        for engine in self._engines.values():
            engine.dispose()
        self._engines.clear()

    @contextmanager
    def _open(self, request: MeasureRequest) -> Iterator[tuple[Writer, TrustedView]]:
        name, settings = _task(request).view, self._settings(request)
        table = request.table or request.dataset.name
        url = writer_of(table, request.dataset.namespace, settings)
        catalog, arguments = place_of(table).catalog, settings.writer_connect_args
        writer = self._connect(url, arguments, settings.timeout)
        with writer.connection as connection:
            if not (other := catalog and url_for(connection, catalog)):
                connection.rollback()
                yield from _locked(writer, name, request, settings.timeout)
                return
        writer = self._connect(other, arguments, settings.timeout)
        with writer.connection:
            yield from _locked(writer, name, request, settings.timeout)

    def _checker(self, request: MeasureRequest, writer: Writer) -> str:
        """The name of the role that measures."""
        settings = self._settings(request)
        url = settings.url.get_secret_value()
        if url not in self._checkers:
            with self._connect(url, settings.connect_args, settings.timeout).connection as reader:
                self._checkers[url] = reader.exec_driver_sql(str(writer.role_query)).scalar_one()
        return self._checkers[url]

    def _settings(self, request: MeasureRequest) -> WarehouseSettings:
        settings = self._project.warehouses.get(request.dataset.namespace)
        if settings is None:
            raise UsageError(unlisted(request))
        return settings

    def _connect(self, text: str, arguments: ConnectArgs, timeout: timedelta) -> Writer:
        url, adapter = parse_url(text, "writer")
        if adapter.writer is None:
            raise UsageError("the warehouse's `url` and `writer` are of different kinds")
        url = adapter.writer.writing(url)  # each time, since a file that has gone would be made
        if text not in self._engines:
            # With no pool, since closing a connection is what frees MariaDB's and DuckDB's locks.
            options = {"poolclass": sa.NullPool, **adapter.writer.engine_options}
            options["connect_args"] = merged(
                adapter.arguments(timeout), arguments.get_secret_value()
            )
            self._engines[text] = open_engine(url, adapter, **options)
        return adapter.writer(connect(self._engines[text], timeout))


def writer_of(table: str, namespace: str, settings: WarehouseSettings) -> str:
    """The URL of the role that would keep a view of the table. Raises UsageError if none can."""
    text = (settings.writer or settings.url).get_secret_value()
    if settings.is_folder or parse_url(text, "writer")[1].writer is None:
        kind = "files" if settings.is_folder else parse_url(text, "writer")[0].get_backend_name()
        raise UsageError(
            "trusted views work on PostgreSQL, MariaDB, SQLite, DuckDB and Snowflake,"
            f" not on {kind}"
        )
    if settings.writer is None:
        raise UsageError(
            "a trusted view needs a role that can write: in sentinel.yml,"
            f" give the warehouse {namespace} a `writer` URL"
        )
    if (catalog := place_of(table).catalog) and settings.url_of(catalog):
        raise UsageError(f"{catalog} has its own URL under `databases`, and so has no writer")
    return text


def _locked(
    writer: Writer, name: str, request: MeasureRequest, timeout: timedelta
) -> Iterator[tuple[Writer, TrustedView]]:
    names = ViewNames(writer.connection.dialect, name, request.table or request.dataset.name)
    with writer.locked(name, names.table("__lock"), timeout):
        yield writer, TrustedView(writer, names, request.dataset.name)
        writer.connection.commit()


def _carry_out(task: TrustedTask, view: TrustedView, entry: JournalEntry) -> bool:
    """False if there is nothing to publish. The view then lacks the write, and says so."""
    if task.action != "publish":
        view.open_empty(entry)
        if entry.fate != Fate.DISCARDED:
            entry.fate = Fate.WITHHELD if task.action == "withhold" else Fate.DISCARDED
        return True
    if entry.fate != Fate.PUBLISHED and not view.journal.is_outdated(entry):
        if entry.has_staging and entry.fate != Fate.DISCARDED:
            view.publish(entry)
        elif not entry.is_served:
            entry.fate = Fate.DISCARDED
            return False
    entry.fate = Fate.PUBLISHED
    return True


def _task(request: MeasureRequest) -> TrustedTask:
    if request.trusted is None:
        raise ValueError("the request has no task for a trusted view")
    return request.trusted


def _entry_for(request: MeasureRequest) -> JournalEntry:
    start, end = request.window if request.window and request.partition_by else (None, None)
    as_of = _task(request).as_of
    return JournalEntry(
        request.write,
        request.id,
        as_of,
        start,
        end,
        request.partition_by,
        request.timezone,
        partition_format=request.partition_format,
    )


def _came_before(request: MeasureRequest, entry: JournalEntry) -> bool:
    """Or is the same request. A new store restarts its ids, so times are compared too."""
    return request.id <= entry.request_id and _task(request).as_of <= entry.as_of
