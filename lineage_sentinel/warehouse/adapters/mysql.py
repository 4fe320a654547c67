"""MariaDB and MySQL."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.warehouse.adapters.base import TAG, Adapter, Sql, milliseconds
from lineage_sentinel.warehouse.adapters.catalogues.mysql import MySqlCatalogue
from lineage_sentinel.warehouse.adapters.writer import Writer


class MariaDbWriter(Writer):
    """Grants go by a view's name, so they survive when it is replaced."""

    table_options = {"mysql_engine": "InnoDB", "mariadb_engine": "InnoDB"}
    table_suffix = " engine=InnoDB"
    time_type = mysql.DATETIME(fsp=6)
    has_transactional_ddl = False
    columns_query = sa.text("""
        select column_name, concat(column_type, coalesce(concat(' collate ', collation_name), ''),
            ' null')
        from information_schema.columns
        where table_schema = coalesce(:schema, database()) and table_name = :name
        order by ordinal_position""")

    @contextmanager
    def locked(self, view: str, spare: sa.TableClause, timeout: timedelta) -> Iterator[None]:
        seconds = timeout.total_seconds()
        self.run(f"set max_statement_time = {seconds}, time_zone = '+00:00'")
        self.run("set sql_mode = 'STRICT_ALL_TABLES'")
        key = f"lineage-sentinel {zlib.crc32(view.encode())}"
        if not self.connection.scalar(sa.select(sa.func.get_lock(key, seconds))):
            raise UnavailableError(f"another worker is still changing {view}")
        yield

    def retype(self, table: sa.TableClause, column: str, kind: str) -> None:
        self.run(f"alter table {self.name(table)} modify {self.quote(column)} {kind}")


class MySql(Adapter):
    catalogue = MySqlCatalogue
    default_driver = "mysql+pymysql"
    extra = "mysql"
    writer = MariaDbWriter
    counts_distinct_columns = True

    @classmethod
    def reading(cls, url: sa.URL, timeout: timedelta) -> tuple[sa.URL, dict[str, Any]]:
        is_named = url.get_driver_name() != "pymysql" or "program_name" in url.query
        return url, {} if is_named else {"program_name": TAG}

    def is_another_database(self, connection: sa.Connection, database: str) -> bool:
        return False  # it has no catalogs: what it calls a database is a name's schema

    def is_boolean(self, column: Sql) -> bool:
        return self.type_name(column).startswith("TINYINT(1)")  # what BOOLEAN stands for

    def restrict(self, connection: sa.Connection, seconds_left: Callable[[], float]) -> None:
        left = milliseconds(seconds_left())
        limit = f"max_execution_time = {left}"
        if getattr(self.dialect, "is_mariadb", False):
            limit = f"max_statement_time = {left / 1000}"
        connection.exec_driver_sql(f"set session {limit}, time_zone = '+00:00'")
        # For the session, as DDL would end a read-only transaction and then run.
        connection.exec_driver_sql("set session transaction read only")

    def local_day(self, column: Sql, zone: str, *, has_zone: bool) -> Sql:
        if zone != "UTC":
            column = sa.func.convert_tz(column, "+00:00", zone)  # null without the time zone tables
        return sa.cast(column, sa.Date)

    def row_hash(self, columns: Sequence[Sql]) -> Sql:
        cells = sa.func.concat_ws(",", *map(sa.func.quote, columns))
        return sa.cast(sa.func.conv(sa.func.left(sa.func.md5(cells), 8), 16, 10), sa.Integer)

    def row_digest(self, columns: Sequence[Sql]) -> Sql:
        return sa.func.unhex(sa.func.md5(sa.func.concat_ws(",", *map(sa.func.quote, columns))))

    def epoch_seconds(self, column: Sql) -> Sql:
        # unix_timestamp() knows nothing of the years before 1970.
        unit, start = sa.text("second"), sa.text("'1970-01-01'")
        seconds = sa.func.timestampdiff(unit, start, column, type_=sa.Float)
        return sa.case((column.is_not(None), sa.func.coalesce(seconds, sa.text("0"))))  # 0000-00-00

    def as_text(self, column: Sql) -> Sql:
        # As bytes, since the usual collations take `usd ` for `USD`.
        return sa.type_coerce(sa.cast(super().as_text(column), sa.LargeBinary), sa.String)

    def length(self, text: Sql) -> Sql:
        return sa.func.char_length(text)

    def matches(self, text: Sql, pattern: Sql | str) -> Sql:
        return text.regexp_match(pattern)
