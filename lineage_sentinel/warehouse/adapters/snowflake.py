"""Snowflake."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from lineage_sentinel.warehouse.adapters.base import TAG, Sql, has_type
from lineage_sentinel.warehouse.adapters.catalogues.hosted import SnowflakeCatalogue
from lineage_sentinel.warehouse.adapters.hosted import HostedAdapter
from lineage_sentinel.warehouse.adapters.tables import Fields, Place, Type, dotted, quoted
from lineage_sentinel.warehouse.adapters.writer import Columns, Writer

_DOES_NOT_EXIST = "does not exist"  # or is not authorized: Snowflake does not say which


class SnowflakeWriter(Writer):
    engine_options = {}
    has_transactional_ddl = False
    has_case_sensitive_columns = True
    role_query = "select current_role()"

    @classmethod
    def writing(cls, url: sa.URL) -> sa.URL:
        return url

    @contextmanager
    def locked(self, view: str, spare: sa.TableClause, timeout: timedelta) -> Iterator[None]:
        """An update locks its table until it commits. Each definition commits, so the update is
        left open in a second session."""
        name, seconds = self.name(spare), math.ceil(timeout.total_seconds())
        self.run(f"create table if not exists {name} as select 0 as uses")
        with self.connection.engine.connect() as holder:
            _run(holder, f"alter session set lock_timeout = {seconds}")
            _run(holder, f"update {name} set uses = uses + 1")
            yield

    def columns(self, table: sa.TableClause) -> Columns:
        return _described(self.connection, table)

    def run(self, statement: str) -> sa.CursorResult[Any]:
        return _run(self.connection, statement)

    def retype(self, table: sa.TableClause, column: str, kind: str) -> None:
        # ALTER can only widen a type, and several statements would each commit.
        own = self.quote(column)
        cells = (
            f"cast({own} as {kind}) as {own}" if name == column else self.quote(name)
            for name in self.columns(table)
        )
        name = self.name(table)
        self.run(
            f"create or replace table {name} copy grants as select {', '.join(cells)} from {name}"
        )

    @contextmanager
    def redefining(self, view: sa.TableClause, query: str, retyping: bool) -> Iterator[None]:
        yield
        self.run(f"create or replace view {self.name(view)} copy grants as {query}")

    def share(self, table: sa.TableClause, role: str) -> None:
        self.run(f"grant select on table {self.name(table)} to role {self.quote(role)}")


class Snowflake(HostedAdapter):
    extra = "snowflake"
    catalogue = SnowflakeCatalogue
    writer = SnowflakeWriter
    counts_distinct_columns = True

    @classmethod
    def arguments(cls, timeout: timedelta) -> dict[str, Any]:
        # The driver would ask each cloud's metadata service where it runs, and report that.
        os.environ.setdefault("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true")
        parameters = {
            "QUERY_TAG": TAG,
            "STATEMENT_TIMEOUT_IN_SECONDS": math.ceil(timeout.total_seconds()),
            "CLIENT_TELEMETRY_ENABLED": False,
        }
        return {"session_parameters": parameters}

    def letter_cases(self, name: str) -> list[str]:
        return [self.stored(name), name.upper(), name]

    def qualifier(self, place: Place) -> str | None:
        """This dialect takes the parts apart, and quotes each again."""
        parts = [part for part in place[:2] if part is not None]
        return quoted(dotted(*parts)) if parts else None

    def columns(self, connection: sa.Connection, place: Place) -> Fields:
        """The dialect's own look-up takes any error for a missing table."""
        from snowflake.sqlalchemy.parser.custom_type_parser import parse_type

        table = sa.table(quoted(place.name), schema=self.qualifier(place))
        return [(name, parse_type(kind)) for name, kind in _described(connection, table).items()]

    def fields_of(self, kind: Type) -> Fields:
        return [(name, inner) for name, (inner, _) in getattr(kind, "items_types", {}).items()]

    def field(self, struct: Sql, name: str, kind: Type) -> Sql:
        return sa.func.get(struct, name, type_=kind)

    def local_day(self, column: Sql, zone: str, *, has_zone: bool) -> Sql:
        zones = [zone] if has_zone else ["UTC", zone]
        return sa.cast(sa.func.convert_timezone(*zones, column), sa.Date)

    def row_hash(self, columns: Sequence[Sql]) -> Sql:
        return sa.func.hash(*columns)

    def epoch_seconds(self, column: Sql) -> Sql:
        return sa.func.date_part(sa.literal_column("epoch_second"), column, type_=sa.Float)

    def is_nan(self, column: Sql) -> Sql | None:
        return column == sa.literal_column("'NaN'") if has_type(column, sa.Float) else None

    def as_text(self, column: Sql) -> Sql:
        if self.is_document(column):
            return sa.func.to_json(sa.func.to_variant(column), type_=sa.String)
        return super().as_text(column)


def _described(connection: sa.Connection, table: sa.TableClause) -> Columns:
    name = connection.dialect.identifier_preparer.format_table(table)
    try:
        rows = _run(connection, f"describe table {name}").all()
    except sa.exc.ProgrammingError as error:
        if _DOES_NOT_EXIST in str(error.orig):
            return {}
        raise
    return {row.name: row.type for row in rows}


def _run(connection: sa.Connection, statement: str) -> sa.CursorResult[Any]:
    """Quoting doubles a percent sign, which this driver undoes only if there are parameters."""
    return connection.exec_driver_sql(statement.replace("%%", "%"))
