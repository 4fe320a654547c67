"""Opens the store and brings its schema up to date."""

from __future__ import annotations

import hashlib
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa

from lineage_sentinel.clock import Clock, utc_now
from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.store import tables
from lineage_sentinel.store.backend import Backend, StoreGoneError
from lineage_sentinel.store.bulk import execute_many, those_stored
from lineage_sentinel.store.postgres import Postgres
from lineage_sentinel.store.sqlite import Files, Sqlite

T = TypeVar("T")

SCHEMA_REVISION = "0008"
encode = msgspec.json.Encoder().encode


def digest(value: object) -> bytes:
    """A short key for any value, since a name from an event can be too long for an index."""
    data = value if isinstance(value, bytes) else encode(value)
    return hashlib.blake2b(data, digest_size=16).digest()


def chunks(items: Sequence[T], size: int = 500) -> Iterator[Sequence[T]]:
    """Splits a list of keys, since a database limits the parameters of one statement."""
    return (items[start : start + size] for start in range(0, len(items), size))


class Database:
    """It can be pickled for a child process, which then opens this very store when it needs to."""

    def __init__(self, url: str, *, as_found: bool = False) -> None:
        """With `as_found` it is not migrated or changed, so check its `revision` before reading."""
        self._open(url, as_found=as_found)
        if as_found:
            return
        try:
            self._migrate()
            if isinstance(self._backend, Sqlite):
                with self._reachable():
                    self._backend.watch_files()
        except BaseException:
            self.close()
            raise

    def __getstate__(self) -> tuple[str, Files | None]:
        return self.url, self._backend.files if isinstance(self._backend, Sqlite) else None

    def __setstate__(self, state: tuple[str, Files | None]) -> None:
        self._open(state[0], files=state[1])

    def _open(self, url: str, *, as_found: bool = False, files: Files | None = None) -> None:
        self.url = url  # with its password
        self.clock: Clock | None = None  # ask `clock_for`, which makes it
        self._backend: Backend = (
            Sqlite(url, as_found=as_found, files=files) if sqlite_file(url) else _postgres(url)
        )
        self.name = self._backend.engine.url.render_as_string(hide_password=True).partition("?")[0]

    def close(self) -> None:
        self._backend.close()

    def revision(self) -> str | None:
        """None where the store's tables have not been made."""
        with self.reading() as connection:
            return _revision(connection)

    def now(self) -> datetime | None:
        """The store's own time. SQLite has none."""
        with self._reachable():
            return self._backend.now()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Every query inside sees the same state."""
        with self._reachable(), self._backend.reading() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """One transaction, durable when the block ends."""
        with self._reachable(), self._backend.writing() as connection:
            yield connection

    def rows(self, query: sa.Executable, **values: Any) -> Sequence[Any]:
        with self._reachable(), self._backend.reading_once() as connection:
            return connection.execute(query, values).all()

    def scalar(self, query: sa.Executable) -> Any:
        """The first column of the first row, or None if there is no row."""
        with self._reachable(), self._backend.reading_once() as connection:
            return connection.scalar(query)

    def has(self, column: sa.Column[bytes], key: bytes) -> bool:
        """On SQLite, it takes a quarter of the time of any other query."""
        with self._reachable(), self._backend.reading_once() as connection:
            return bool(those_stored(connection, column, [key]))

    def records(self, kind: type[T], query: sa.Executable, **values: Any) -> list[T]:
        """Decodes the JSON that the query selects. One call for all the rows is far quicker."""
        with self._reachable(), self._backend.reading_once() as connection:
            bodies = connection.scalars(query, values).all()
        return msgspec.json.decode(b"[" + b",".join(bodies) + b"]", type=list[kind])  # type: ignore[valid-type]

    def upsert(
        self, connection: sa.Connection, table: sa.Table, rows: Sequence[dict[str, Any]]
    ) -> None:
        execute_many(connection, _upsert_into(table, self._backend.insert), rows)

    @contextmanager
    def _reachable(self) -> Iterator[None]:
        """Whatever the store complains of is its own trouble, and never blamed on an event."""
        try:
            yield
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, sqlite3.Error, StoreGoneError) as error:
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
            self._backend.lock_for_migration(connection)
            taken = tables.metadata.tables.keys() & sa.inspect(connection).get_table_names()
            if taken and _revision(connection) is None:
                raise UsageError(
                    f"{self.name} already has a table called {min(taken)}; "
                    "give the store a database of its own"
                )
            if (_revision(connection) or SCHEMA_REVISION) < SCHEMA_REVISION:
                self._refuse_while_served(connection)
            settings.attributes["connection"] = connection
            try:
                command.upgrade(settings, "head")
            except util.CommandError as error:
                raise UsageError(
                    f"the store {self.name} was written by a newer Lineage Sentinel ({error})"
                ) from error

    def _refuse_while_served(self, connection: sa.Connection) -> None:
        """An older engine could not read what we would log, and would keep its lease."""
        lease = tables.progress.c
        held_until = connection.scalar(sa.select(lease.held_until).where(lease.holder.is_not(None)))
        if held_until and held_until > utc_now():
            raise UnavailableError(
                f"the store {self.name} must be migrated, but an older Lineage Sentinel is serving "
                "it; stop every older server first (a killed one's lease lapses in ten seconds)"
            )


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
def _upsert_into(table: sa.Table, insert_into: Callable[[sa.Table], Any]) -> sa.Insert:
    """Cached, since building the statement costs more than running it for a few rows."""
    insert = insert_into(table)
    replaced = (column for column in table.columns if not column.primary_key)
    values = {column.name: insert.excluded[column.name] for column in replaced}
    upsert: sa.Insert = insert.on_conflict_do_update(index_elements=table.primary_key, set_=values)
    return upsert


def _postgres(url: str) -> Backend:
    try:
        return Postgres(_parse(url))
    except ImportError as error:
        raise UsageError(
            f"{error}; a PostgreSQL store needs the `postgres` extra of this package"
        ) from error


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("sentinel_version"):
        return None
    revision: str | None = connection.scalar(sa.text("SELECT version_num FROM sentinel_version"))
    return revision
