"""Opens the store and brings its schema up to date."""

from __future__ import annotations

import hashlib
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.engine.interfaces import DBAPIConnection

from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.store import tables

T = TypeVar("T")

SCHEMA_REVISION = "0004"
_MIGRATION_LOCK = 0x5E271E1
_SQLITE_WAIT = 30  # seconds, for another process's lock
_LOCK_NOT_AVAILABLE = "55P03"
# A frozen process keeps its transaction open, and with it the locks that every other one needs.
_END_FROZEN_WRITERS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user
      AND application_name = current_setting('application_name') AND backend_xid IS NOT NULL
      AND wait_event_type = 'Client'
      AND state_change < now() - current_setting('lock_timeout')::interval
"""
_POSTGRES_OPTIONS = {
    "connect_timeout": 5,
    # A network that has gone silent must end in an error, not in a request that hangs.
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 15_000,
}
encode = msgspec.json.Encoder().encode


def digest(value: object) -> bytes:
    """A short key for any value, since a name from an event can be too long for an index."""
    data = value if isinstance(value, bytes) else encode(value)
    return hashlib.blake2b(data, digest_size=16).digest()


def chunks(items: Sequence[T], size: int = 500) -> Iterator[Sequence[T]]:
    """Splits a list of keys, since a database limits the parameters of one statement."""
    return (items[start : start + size] for start in range(0, len(items), size))


class Database:
    def __init__(self, url: str, *, as_found: bool = False) -> None:
        """With `as_found` it is not migrated or changed, so check its `revision` before reading."""
        self._engine = _connect(url)
        if as_found and sqlite_file(url):
            sa.event.remove(self._engine, "connect", _prepare_sqlite)
        self.name = self._engine.url.render_as_string(hide_password=True).partition("?")[0]
        self._is_sqlite = self._engine.dialect.name == "sqlite"
        # SQLite's own wait for the write lock sleeps and polls; threads queue better here.
        self._writer: AbstractContextManager[Any] = (
            threading.RLock() if self._is_sqlite else nullcontext()
        )
        try:
            if not as_found:
                self._migrate()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._engine.dispose()

    def revision(self) -> str | None:
        """None where the store's tables have not been made."""
        with self.reading() as connection:
            return _revision(connection)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Every query inside sees the same state."""
        with self._reachable(), self._engine.connect() as connection:
            if self._is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """One transaction, durable when the block ends."""
        with self._reachable(), self._writer, self._engine.begin() as connection:
            if self._is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def rows(self, query: sa.Executable, **values: Any) -> Sequence[Any]:
        with self.reading() as connection:
            return connection.execute(query, values).all()

    def scalar(self, query: sa.Executable) -> Any:
        """The first column of the first row, or None if there is no row."""
        with self.reading() as connection:
            return connection.scalar(query)

    def records(self, kind: type[T], query: sa.Executable, **values: Any) -> list[T]:
        """Decodes the JSON that the query selects. One call for all the rows is far quicker."""
        with self.reading() as connection:
            bodies = connection.scalars(query, values).all()
        return msgspec.json.decode(b"[" + b",".join(bodies) + b"]", type=list[kind])  # type: ignore[valid-type]

    def upsert(
        self, connection: sa.Connection, table: sa.Table, rows: Sequence[dict[str, Any]]
    ) -> None:
        if rows:
            connection.execute(_upsert_into(table, self._is_sqlite), rows)

    @contextmanager
    def _reachable(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.IntegrityError, sa.exc.ProgrammingError):
            raise
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            if getattr(getattr(error, "orig", None), "sqlstate", None) == _LOCK_NOT_AVAILABLE:
                with suppress(sa.exc.SQLAlchemyError), self._engine.connect() as connection:
                    connection.exec_driver_sql(_END_FROZEN_WRITERS)
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise UnavailableError(f"the store {self.name} cannot be used: {cause}") from error

    def _migrate(self) -> None:
        if self.revision() == SCHEMA_REVISION:
            return
        # Alembic is slow to import, and most starts have nothing to migrate.
        from alembic import command, config, util

        settings = config.Config()
        settings.set_main_option("script_location", "lineage_sentinel.store:migrations")
        with self.writing() as connection:
            if not self._is_sqlite:
                connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            taken = tables.metadata.tables.keys() & sa.inspect(connection).get_table_names()
            if taken and _revision(connection) is None:
                raise UsageError(
                    f"{self.name} already has a table called {min(taken)}; "
                    "give the store a database of its own"
                )
            settings.attributes["connection"] = connection
            try:
                command.upgrade(settings, "head")
            except util.CommandError as error:
                raise UsageError(
                    f"the store {self.name} was written by a newer Lineage Sentinel ({error})"
                ) from error


@contextmanager
def throwaway_store() -> Iterator[Database]:
    with TemporaryDirectory(prefix="lineage-sentinel-") as folder:
        database = Database(f"sqlite:///{Path(folder) / 'store.db'}")
        try:
            yield database
        finally:
            database.close()


def sqlite_file(url: str) -> Path | None:
    parsed = _parse(url)
    if parsed.get_backend_name() != "sqlite":
        return None
    if parsed.database in (None, "", ":memory:"):
        raise UsageError("an SQLite store needs a file, as in sqlite:///sentinel.db")
    return Path(parsed.database or "")


def _parse(url: str) -> sa.URL:
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        raise UsageError(
            "the store's URL is not one: write sqlite:///sentinel.db or postgresql://host/database"
        ) from None
    if parsed.drivername in ("postgres", "postgresql"):
        return parsed.set(drivername="postgresql+psycopg")
    if parsed.get_backend_name() not in ("sqlite", "postgresql"):
        raise UsageError(f"the store must be SQLite or PostgreSQL, not {parsed.drivername}")
    try:
        parsed.get_dialect()
    except sa.exc.NoSuchModuleError:
        raise UsageError(f"the store's URL names an unknown driver: {parsed.drivername}") from None
    return parsed


@cache
def _upsert_into(table: sa.Table, is_sqlite: bool) -> sa.Insert:
    """Cached, since building the statement costs more than running it for a few rows."""
    insert = sqlite.insert(table) if is_sqlite else postgresql.insert(table)
    replaced = (column for column in table.columns if not column.primary_key)
    values = {column.name: insert.excluded[column.name] for column in replaced}
    return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=values)


def _connect(url: str) -> sa.Engine:
    if sqlite_file(url):
        engine = sa.create_engine(
            url, connect_args={"timeout": _SQLITE_WAIT}, max_overflow=-1, hide_parameters=True
        )
        sa.event.listen(engine, "connect", _prepare_sqlite)
        return engine
    try:
        parsed = _parse(url)
        options = {key: _POSTGRES_OPTIONS[key] for key in _POSTGRES_OPTIONS.keys() - parsed.query}
        engine = sa.create_engine(
            parsed, pool_pre_ping=True, hide_parameters=True, connect_args=options, max_overflow=30
        )
    except ImportError as error:
        raise UsageError(
            f"{error}; a PostgreSQL store needs the `postgres` extra of this package"
        ) from error
    sa.event.listen(engine, "connect", _prepare_postgres)
    return engine


def _prepare_postgres(connection: DBAPIConnection, _: object) -> None:
    """Too low a lock timeout takes a busy process for a frozen one; too high delays a takeover."""
    cursor = connection.cursor()
    cursor.execute("SET application_name = 'lineage-sentinel store'; SET lock_timeout = '2s'")
    cursor.close()
    connection.commit()


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # `reading` and `writing` begin their own transactions
    connection.execute("PRAGMA synchronous = FULL")
    # Only a new file takes this. A wide table's write would leave half of a 4 kB page empty.
    connection.execute("PRAGMA page_size = 8192")
    # Unlike other statements, the first switch to WAL does not wait for another process's lock.
    give_up = time.monotonic() + _SQLITE_WAIT
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                raise
            time.sleep(0.02)


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("sentinel_version"):
        return None
    revision: str | None = connection.scalar(sa.text("SELECT version_num FROM sentinel_version"))
    return revision
