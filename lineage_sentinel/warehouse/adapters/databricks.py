"""Databricks."""

import math
import re
from collections.abc import Sequence
from contextlib import closing
from datetime import timedelta
from typing import Any

import sqlalchemy as sa
import sqlglot
from sqlglot import exp

from lineage_sentinel.warehouse.adapters.base import TAG, Sql, has_type
from lineage_sentinel.warehouse.adapters.catalogues.hosted import DatabricksCatalogue
from lineage_sentinel.warehouse.adapters.hosted import HostedAdapter
from lineage_sentinel.warehouse.adapters.tables import Fields, NamedType, Place, Type

_MOST_PARAMETERS = 256  # of one query
_PARAMETER = re.compile(r":`((?:[^`]|``)+)`")
_PLAIN_TYPES: dict[str, Type] = {
    "BOOLEAN": sa.Boolean(),
    "SMALLINT": sa.SmallInteger(),
    "INT": sa.Integer(),
    "BIGINT": sa.BigInteger(),
    "FLOAT": sa.Float(),
    "DOUBLE": sa.Double(),
    "DATE": sa.Date(),
    "VOID": sa.types.NullType(),
    **dict.fromkeys(("STRING", "VARCHAR", "CHAR"), sa.String()),
}


class Databricks(HostedAdapter):
    extra = "databricks"
    catalogue = DatabricksCatalogue
    escapes_any_name = False
    counts_distinct_columns = True
    zoned_types = ("TIMESTAMP",)

    @classmethod
    def arguments(cls, timeout: timedelta) -> dict[str, Any]:
        configuration = {
            "STATEMENT_TIMEOUT": str(math.ceil(timeout.total_seconds())),
            "TIMEZONE": "UTC",
        }
        return {
            "session_configuration": configuration,
            "query_tags": {"application": TAG},
            "enable_telemetry": False,
        }

    def to_send(self, statement: str, parameters: Any) -> tuple[str, Any]:
        statement, parameters = super().to_send(statement, parameters)
        if len(parameters or ()) <= _MOST_PARAMETERS:
            return statement, parameters
        plain = {n: value for n, value in parameters.items() if type(value) in (str, int, float)}

        def written(marker: re.Match[str]) -> str:
            name = marker[1].replace("``", "`")
            return exp.convert(plain[name]).sql("databricks") if name in plain else marker[0]

        rest = {name: value for name, value in parameters.items() if name not in plain}
        return _PARAMETER.sub(written, statement), rest

    def letter_cases(self, name: str) -> list[str]:
        return [name.lower()]

    def columns(self, connection: sa.Connection, place: Place) -> Fields:
        """The dialect's own look-up knows one catalog, and takes a struct for a string."""
        catalog, schema, name = place
        if catalog is None or schema is None:
            own = sa.select(sa.func.current_catalog(), sa.func.current_schema())
            own_catalog, own_schema = connection.execute(own).one()
            catalog, schema = catalog or own_catalog, schema or own_schema
        driver: Any = connection.connection.driver_connection
        with closing(driver.cursor()) as cursor:
            found = cursor.columns(catalog, schema, name).fetchall()
        # The names are patterns, in which `_` stands for any letter.
        rows = (r for r in found if (r.TABLE_SCHEM.lower(), r.TABLE_NAME.lower()) == (schema, name))
        return [(row.COLUMN_NAME, _type_named(row.TYPE_NAME)) for row in rows]

    def local_day(self, column: Sql, zone: str, *, has_zone: bool) -> Sql:
        in_utc = sa.cast(column, NamedType("TIMESTAMP_NTZ"))  # the session is in UTC
        return sa.cast(sa.func.convert_timezone("UTC", zone, in_utc), sa.Date)

    def row_hash(self, columns: Sequence[Sql]) -> Sql:
        return sa.func.shiftright(self.row_digest(columns), sa.literal_column("32"))

    def row_digest(self, columns: Sequence[Sql]) -> Sql:
        # As text, since the hash skips nulls and refuses maps. By default that drops microseconds.
        exactly: Sql = sa.literal_column("map('timestampFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS')")
        return sa.func.xxhash64(sa.func.to_json(sa.func.struct(*columns), exactly))

    def epoch_seconds(self, column: Sql) -> Sql:
        return sa.func.unix_seconds(sa.cast(column, NamedType("TIMESTAMP")), type_=sa.Float)

    def is_nan(self, column: Sql) -> Sql | None:
        return sa.func.isnan(column) if has_type(column, sa.Float) else None

    def as_text(self, column: Sql) -> Sql:
        if self.is_document(column):
            return sa.func.to_json(column, type_=sa.String)
        return super().as_text(column)


def _type_named(name: str) -> Type:
    from databricks.sqlalchemy import TIMESTAMP, TIMESTAMP_NTZ, TINYINT

    own = {"TIMESTAMP": TIMESTAMP(), "TIMESTAMP_NTZ": TIMESTAMP_NTZ(), "TINYINT": TINYINT()}
    word = re.split(r"\W", name, maxsplit=1)[0].upper()
    if plain := (_PLAIN_TYPES | own).get(word):
        return plain
    if word == "DECIMAL":
        precision, scale = re.findall(r"\d+", name)
        return sa.Numeric(int(precision), int(scale))
    if word not in ("ARRAY", "STRUCT"):
        return NamedType(name.upper())
    try:
        parts = exp.DataType.build(name, dialect="databricks").expressions
    except sqlglot.ParseError:
        return NamedType(word)
    if word == "STRUCT":
        return NamedType(word, ((p.name, _type_named(p.kind.sql("databricks"))) for p in parts))
    item = _type_named(parts[0].sql("databricks"))
    return NamedType(name.upper()) if isinstance(item, sa.ARRAY) else sa.ARRAY(item)
