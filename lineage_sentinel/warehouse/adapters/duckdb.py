"""DuckDB. Files and lakes are measured through it too."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from lineage_sentinel.warehouse.adapters.base import Adapter, Sql, has_type, require_file
from lineage_sentinel.warehouse.adapters.catalogues.duckdb import DuckDbCatalogue
from lineage_sentinel.warehouse.adapters.tables import Fields, Place, Table, Type
from lineage_sentinel.warehouse.adapters.writer import Writer

_LOCKED = ("Could not set lock on file", "being used by another process")
_MOTHERDUCK = ("md:", "motherduck:")
# No catalogue gives a column's collation, and a view's may come from any table.
_ANY_COLLATION = sa.text("""
    select bool_or(regexp_matches(sql, '(?i)collate')) from (
        select sql from duckdb_tables() union all select sql from duckdb_views() where not internal
    )""")
_ONE_WRITER = threading.Lock()  # the file's lock is the process's, so it keeps out no thread


class DuckDbWriter(Writer):
    """Its connection is the lock: while that is open, no other process can open the file."""

    engine_options = {}
    columns_query = sa.text("""
        select column_name, data_type from duckdb_columns()
        where database_name = current_database() and lower(table_name) = lower(:name)
            and lower(schema_name) = lower(coalesce(:schema, current_schema()))
        order by column_index""")

    @classmethod
    def writing(cls, url: sa.URL) -> sa.URL:
        _require_database(url)
        return url

    @contextmanager
    def locked(self, view: str, spare: sa.TableClause, timeout: timedelta) -> Iterator[None]:
        with _ONE_WRITER, _interrupted_after(self.connection, timeout):
            self.run("set TimeZone = 'UTC'")
            yield

    def retype(self, table: sa.TableClause, column: str, kind: str) -> None:
        # ALTER cannot follow a change to the table's rows in one transaction.
        name, own = self.name(table), self.quote(column)
        self.run(
            f"create or replace table {name} as"
            f" select * replace (cast({own} as {kind}) as {own}) from {name}"
        )


class DuckDb(Adapter):
    catalogue = DuckDbCatalogue
    writer = DuckDbWriter
    has_backslash_escapes = False
    keeps_connections = False  # while one is open, even to read, no other process can write

    @classmethod
    def reading(cls, url: sa.URL, timeout: timedelta) -> tuple[sa.URL, dict[str, Any]]:
        _require_database(url)
        return url, {"read_only": True}

    def on_connect(self, driver: Any, _: object) -> None:
        driver.execute("set TimeZone = 'UTC'")
        driver.execute("set enable_progress_bar = false")  # it would spoil a command's JSON

    def is_busy(self, error: sa.exc.DBAPIError) -> bool:
        return any(words in str(error.orig) for words in _LOCKED)

    def limited(self, session: sa.Connection, timeout: timedelta) -> AbstractContextManager[None]:
        return _interrupted_after(session, timeout)

    def is_another_database(self, connection: sa.Connection, database: str) -> bool:
        return database.casefold() != _database_of(connection).casefold()

    def table(self, connection: sa.Connection, place: Place) -> Table | None:
        if place.schema is None:
            return super().table(connection, place)
        # A schema that is named like the file is ambiguous without the catalog.
        return super().table(connection, place._replace(catalog=_database_of(connection)))

    def fields_of(self, kind: Type) -> Fields:
        from duckdb_sqlalchemy.datatypes import Struct

        if not isinstance(kind, Struct):
            return ()
        fields = dict(kind.fields or ()).items()
        return [(name, sa.types.to_instance(inner)) for name, inner in fields]

    def local_day(self, column: Sql, zone: str, *, has_zone: bool) -> Sql:
        instant = column if has_zone else sa.func.timezone("UTC", sa.cast(column, sa.TIMESTAMP))
        return sa.cast(sa.func.timezone(zone, instant), sa.Date)

    def row_hash(self, columns: Sequence[Sql]) -> Sql:
        return sa.func.hash(*columns)

    def epoch_seconds(self, column: Sql) -> Sql:
        return sa.func.epoch(column, type_=sa.Float)

    def is_nan(self, column: Sql) -> Sql | None:
        return sa.func.isnan(column) if has_type(column, sa.Float) else None

    def has_odd_collations(self, connection: sa.Connection) -> bool:
        return bool(connection.scalar(_ANY_COLLATION))

    def matches(self, text: Sql, pattern: Sql | str) -> Sql:
        return sa.func.regexp_matches(text, pattern)


def _require_database(url: sa.URL) -> None:
    if not (url.database or "").startswith(_MOTHERDUCK):
        require_file(url.database, "DuckDB")


def _database_of(connection: sa.Connection) -> str:
    return str(connection.scalar(sa.select(sa.func.current_database())))


@contextmanager
def _interrupted_after(connection: sa.Connection, timeout: timedelta) -> Iterator[None]:
    driver: Any = connection.connection.driver_connection
    alarm = threading.Timer(timeout.total_seconds(), driver.interrupt)
    alarm.daemon = True
    alarm.start()
    try:
        yield
    finally:
        alarm.cancel()
