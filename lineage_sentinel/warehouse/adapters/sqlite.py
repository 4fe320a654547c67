"""SQLite."""

import math
import re
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any, cast

import sqlalchemy as sa

from lineage_sentinel.model.time import DAY, Window
from lineage_sentinel.warehouse.adapters import base
from lineage_sentinel.warehouse.adapters.base import Adapter, Sql
from lineage_sentinel.warehouse.adapters.catalogues.sqlite import SqliteCatalogue
from lineage_sentinel.warehouse.adapters.writer import Writer

_STEPS_PER_CLOCK_CHECK = 100_000
_MOST_ARGUMENTS = 100  # of one function call


class SqliteWriter(Writer):
    columns_query = sa.text("select name, type from pragma_table_xinfo(:name) where hidden <> 1")
    engine_options = {}

    @classmethod
    def writing(cls, url: sa.URL) -> sa.URL:
        base.require_file(url.database, "SQLite")
        return url

    @contextmanager
    def locked(self, view: str, spare: sa.TableClause, timeout: timedelta) -> Iterator[None]:
        deadline = time.monotonic() + timeout.total_seconds()
        _interrupt_when(self.connection, lambda: time.monotonic() > deadline)
        self.run(f"pragma busy_timeout = {int(timeout.total_seconds() * 1000)}")
        self.run("begin immediate")
        yield

    def retype(self, table: sa.TableClause, column: str, kind: str) -> None:
        name, old, new = self.name(table), self.quote(f"{column}__old"), self.quote(column)
        self.run(f"alter table {name} rename {new} to {old}")
        self.run(f"alter table {name} add {new} {kind}")
        self.run(f"update {name} set {new} = {old}")
        self.run(f"alter table {name} drop {old}")

    @contextmanager
    def redefining(self, view: sa.TableClause, query: str, retyping: bool) -> Iterator[None]:
        self.run(f"drop view if exists {self.name(view)}")
        yield
        self.run(f"create view {self.name(view)} as {query}")


class Sqlite(Adapter):
    catalogue = SqliteCatalogue
    writer = SqliteWriter
    has_schemas = False
    has_time_types = False
    has_backslash_escapes = False
    ping = sa.text("select 1 from sqlite_master")  # `select 1` would not look at the file

    @classmethod
    def reading(cls, url: sa.URL, timeout: timedelta) -> tuple[sa.URL, dict[str, Any]]:
        path = Path(url.database or "").resolve()
        base.require_file(path, "SQLite")
        url = url.set(database=path.as_uri(), query={"mode": "ro", "uri": "true"})
        return url, {"timeout": timeout.total_seconds()}

    def on_connect(self, driver: sqlite3.Connection, _: object) -> None:
        driver.create_function("floor", 1, _floor, deterministic=True)  # SQLAlchemy's fails on null
        driver.create_function("sentinel_day", 2, base.day_of, deterministic=True)
        driver.create_function("sentinel_fits_float", 1, _fits_float, deterministic=True)
        driver.create_function("sentinel_hash", -1, base.summable_hash, deterministic=True)

    def restrict(self, connection: sa.Connection, seconds_left: Callable[[], float]) -> None:
        _interrupt_when(connection, lambda: seconds_left() <= 0)

    def instant(self, time: datetime) -> Sql:
        # A bare date sorts correctly before both dates and times.
        return sa.literal(_utc_text(time).removesuffix(" 00:00:00"))

    def local_day(self, column: Sql, zone: str, *, has_zone: bool) -> Sql:
        return sa.func.sentinel_day(column, zone)

    def text_within(self, column: Sql, window: Window, days: tuple[date, date]) -> Sql:
        """One column may mix dates, times with a `T` or a space, and any offsets."""

        def between(start: date, end: date) -> Sql:
            return sa.and_(column >= sa.literal(str(start)), column < sa.literal(str(end)))

        # Fractions are cut off, as SQLite may round 23:59:59.9999 into the next day.
        offset = sa.func.ltrim(sa.func.substr(column, 20), ".0123456789")
        utc = sa.func.datetime(sa.func.substr(column, 1, 19).concat(offset))
        exactly = sa.case(
            (sa.func.length(column) == base.DATE_LENGTH, between(*days)),
            else_=sa.and_(utc >= _utc_text(window.start), utc < _utc_text(window.end)),
        )
        roughly = between(days[0] - 2 * DAY, days[1] + 2 * DAY)  # so that an index applies
        return sa.and_(roughly, exactly)

    def as_date(self, text: Sql) -> Sql:
        return text

    def latest(self, column: Sql) -> sa.Select[Any]:
        order = sa.func.julianday(column).desc()  # text with mixed offsets does not sort by time
        cell = sa.type_coerce(column, sa.types.NullType())
        return sa.select(cell).where(column.is_not(None)).order_by(order).limit(1)

    def row_hash(self, columns: Sequence[Sql]) -> Sql:
        combined: Sql = sa.literal(0)
        for start in range(0, len(columns), _MOST_ARGUMENTS):
            combined = sa.func.sentinel_hash(combined, *columns[start : start + _MOST_ARGUMENTS])
        return combined

    def epoch_seconds(self, column: Sql) -> Sql:
        return sa.cast(sa.func.strftime(sa.literal_column("'%s'"), column), sa.Double)

    def variance(self, number: Sql) -> Sql:
        return sa.func.avg(number * number) - sa.func.avg(number) * sa.func.avg(number)

    def as_float(self, column: Sql) -> Sql:
        is_untyped = base.has_type(column, sa.types.NullType)
        number = sa.cast(column, sa.Double) if is_untyped else super().as_float(column)
        is_number = sa.func.typeof(column).in_(["integer", "real"])  # any cell may be text
        return sa.case((is_number, number))

    def matches(self, text: Sql, pattern: Sql | str) -> Sql:
        return text.regexp_match(pattern)

    def as_one_value(self, columns: Sequence[Sql]) -> Sql:
        return sa.func.printf(",".join(["%s"] * len(columns)), *map(sa.func.quote, columns))

    def count_large(self, column: Sql) -> tuple[Sql, Sql]:
        fits = sa.func.sentinel_fits_float(column)  # SQLite's own arithmetic ends at 2^63
        return sa.func.count(fits), base.count_if(fits == 1)


def _interrupt_when(connection: sa.Connection, is_late: Callable[[], bool]) -> None:
    driver = cast(sqlite3.Connection, connection.connection.driver_connection)
    driver.set_progress_handler(is_late, _STEPS_PER_CLOCK_CHECK)


def _floor(number: float | None) -> int | None:
    return None if number is None else math.floor(number)


def _utc_text(time: datetime) -> str:
    return base.plain_utc(time).isoformat(" ", "seconds")


def _fits_float(cell: object) -> bool | None:
    """None unless the cell is a whole number beyond 2^53."""
    if isinstance(cell, str) and re.match(base.LONG_DIGITS, cell):
        cell = int(cell)
    if isinstance(cell, int | float) and abs(cell) > 2**base.MANTISSA_BITS:
        return float(cell) == cell
    return None
