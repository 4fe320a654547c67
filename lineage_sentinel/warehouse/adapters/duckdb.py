"""DuckDB. Files and lakes are measured through it too."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from lineage_sentinel.warehouse.adapters.base import Adapter, Sql, require_file


class DuckDb(Adapter):
    has_backslash_escapes = False
    keeps_connections = False  # while one is open, even to read, no other process can write
    zoned_types = ("TIMESTAMPTZ",)

    @classmethod
    def reading(cls, url: sa.URL, timeout: timedelta) -> tuple[sa.URL, dict[str, Any]]:
        require_file(url.database, "DuckDB")
        return url, {"read_only": True}

    def on_connect(self, driver: Any, _: object) -> None:
        driver.execute("set TimeZone = 'UTC'")

    @contextmanager
    def limited(self, connection: sa.Connection, timeout: timedelta) -> Iterator[None]:
        driver: Any = connection.connection.driver_connection
        alarm = threading.Timer(timeout.total_seconds(), driver.interrupt)
        alarm.start()
        try:
            yield
        finally:
            alarm.cancel()

    def local_day(self, column: Sql, zone: str, *, has_zone: bool) -> Sql:
        instant = column if has_zone else sa.func.timezone("UTC", column)
        return sa.cast(sa.func.timezone(zone, instant), sa.Date)

    def row_hash(self, columns: Sequence[Sql]) -> Sql:
        return sa.func.hash(*columns)

    def epoch_seconds(self, column: Sql) -> Sql:
        return sa.func.epoch(column, type_=sa.Float)

    def matches(self, text: Sql, pattern: str) -> Sql:
        return sa.func.regexp_matches(text, pattern)
