"""Trino."""

import json
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from lineage_sentinel.warehouse.adapters.base import TAG, Sql, has_type, milliseconds
from lineage_sentinel.warehouse.adapters.catalogues.trino import NOT_FOUND, TrinoCatalogue
from lineage_sentinel.warehouse.adapters.hosted import HostedAdapter
from lineage_sentinel.warehouse.adapters.tables import Fields, NamedType, Place, Type, quoted


class Trino(HostedAdapter):
    extra = "trino"
    catalogue = TrinoCatalogue
    connections_go_stale = False
    has_backslash_escapes = False

    @classmethod
    def reading(cls, url: sa.URL, timeout: timedelta) -> tuple[sa.URL, dict[str, Any]]:
        limit = {"query_max_run_time": f"{milliseconds(timeout.total_seconds())}ms"}
        own = json.loads(str(url.query.get("session_properties", "{}")))
        # The client would otherwise give the session this machine's zone.
        arguments = {"session_properties": limit | own, "timezone": "UTC"}
        return url.set(query={"source": TAG, **url.query}), arguments

    def letter_cases(self, name: str) -> list[str]:
        return [name.lower()]

    def columns(self, connection: sa.Connection, place: Place) -> Fields:
        """The dialect's own look-up knows only the catalog of the URL."""
        from trino.sqlalchemy.datatype import parse_sqltype

        table = sa.table(quoted(place.name), schema=self.qualifier(place))
        name = self.dialect.identifier_preparer.format_table(table)
        try:
            rows = connection.exec_driver_sql(f"SHOW COLUMNS FROM {name}").all()
        except sa.exc.DBAPIError as error:
            if getattr(error.orig, "error_name", None) in NOT_FOUND:
                return []
            raise
        return [(column, parse_sqltype(kind)) for column, kind, *_ in rows]

    def fields_of(self, kind: Type) -> Fields:
        return [field for field in getattr(kind, "attr_types", ()) if field[0]]

    def instant(self, time: datetime) -> Sql:
        text = sa.literal(time.astimezone(UTC).isoformat(" "))
        return sa.cast(text, NamedType("TIMESTAMP(6) WITH TIME ZONE"))

    def time_value(self, value: date | datetime) -> Sql:
        # The dialect would write it as text where a query is shown, which is no time to Trino.
        kind = NamedType("TIMESTAMP(6)" if isinstance(value, datetime) else "DATE")
        return sa.cast(sa.literal(str(value)), kind)

    def local_day(self, column: Sql, zone: str, *, has_zone: bool) -> Sql:
        instant = column if has_zone else sa.func.with_timezone(column, "UTC")
        return sa.cast(sa.func.at_timezone(instant, zone), sa.Date)

    def row_hash(self, columns: Sequence[Sql]) -> Sql:
        return sa.func.bitwise_right_shift(self.row_digest(columns), sa.literal_column("32"))

    def row_digest(self, columns: Sequence[Sql]) -> Sql:
        text = _as_json(sa.func.row(*map(self.as_text, columns)))  # only bytes can be hashed
        return sa.func.from_big_endian_64(sa.func.xxhash64(sa.func.to_utf8(text)))

    def epoch_seconds(self, column: Sql) -> Sql:
        return sa.func.to_unixtime(column, type_=sa.Float)

    def is_nan(self, column: Sql) -> Sql | None:
        return sa.func.is_nan(column) if has_type(column, sa.Float) else None

    def as_text(self, column: Sql) -> Sql:
        if self.is_json(column):
            return sa.func.json_format(column, type_=sa.String)
        if fields := self.fields_of(column.type):  # JSON takes no zoned time, and no bytes
            texts = (self.as_text(self.field(column, *field)) for field in fields)
            return sa.case((column.is_not(None), _as_json(sa.func.row(*texts))))
        item = getattr(column.type, "item_type", None)
        if isinstance(item, sa.TIMESTAMP | sa.TIME) and not getattr(column.type, "dimensions", 0):
            return sa.func.array_join(column, ",", "null", type_=sa.String)
        if has_type(column, sa.CHAR):  # which is padded with spaces
            return sa.func.rtrim(super().as_text(column), type_=sa.String)
        if self.is_document(column):
            return _as_json(column)
        if has_type(column, sa.VARBINARY):
            return sa.func.to_hex(column, type_=sa.String)
        return super().as_text(column)


def _as_json(value: Sql) -> Sql:
    return sa.func.json_format(sa.cast(value, sa.JSON), type_=sa.String)
