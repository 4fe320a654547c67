"""BigQuery, which bills by the bytes of the columns and partitions that a query reads."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.warehouse.adapters.base import TAG, Sql, has_type, milliseconds
from lineage_sentinel.warehouse.adapters.catalogues.hosted import BigQueryCatalogue
from lineage_sentinel.warehouse.adapters.hosted import HostedAdapter
from lineage_sentinel.warehouse.adapters.tables import NamedType, Place, Table, Type

MOST_BYTES = 100 * 2**30  # billed for one query, unless the URL has `maximum_bytes_billed`
_STRUCTS = ("RECORD", "STRUCT")
_TYPES: dict[str, Type] = {
    **dict.fromkeys(("INTEGER", "INT64"), sa.Integer()),
    **dict.fromkeys(("FLOAT", "FLOAT64"), sa.Float()),
    **dict.fromkeys(("BOOLEAN", "BOOL"), sa.Boolean()),
    "NUMERIC": sa.Numeric(),
    "BIGNUMERIC": sa.Numeric(76, 38),
    "STRING": sa.String(),
    "BYTES": sa.BINARY(),
    "DATE": sa.DATE(),
    "DATETIME": sa.DATETIME(),
    "TIMESTAMP": sa.TIMESTAMP(),
    "TIME": sa.TIME(),
}


class BigQuery(HostedAdapter):
    extra = "bigquery"
    catalogue = BigQueryCatalogue
    connections_go_stale = False
    escapes_any_name = False
    hashes_rows = False
    zoned_types = ("TIMESTAMP",)
    float_type = sa.Float()
    decimal_type = NamedType("BIGNUMERIC")  # a cast takes no precision

    @contextmanager
    def limited(self, session: sa.Connection, timeout: timedelta) -> Iterator[None]:
        from google.cloud.bigquery import QueryJobConfig

        job = QueryJobConfig(job_timeout_ms=milliseconds(timeout.total_seconds()))
        given = _client_of(session).default_query_job_config or QueryJobConfig()  # by the URL
        job.maximum_bytes_billed = given.maximum_bytes_billed or MOST_BYTES
        job.labels = {"application": TAG} | given.labels
        session.execution_options(job_config=job)
        yield

    def letter_cases(self, name: str) -> list[str]:
        return [name]

    def table(self, connection: sa.Connection, place: Place) -> Table | None:
        """From the API, which is free, and says how the table is partitioned."""
        from google.api_core.exceptions import GoogleAPIError, NotFound
        from google.cloud.bigquery import DatasetReference

        dialect: Any = self.dialect
        dataset = place.schema or dialect.dataset_id
        if dataset is None:
            return None
        reference = DatasetReference(place.catalog or dialect.project_id, dataset).table(place.name)
        try:
            found = _client_of(connection).get_table(reference)
        except NotFound:
            return None
        except GoogleAPIError as error:
            raise UnavailableError(f"BigQuery did not describe the table: {error}") from error
        table = self._table_of(place, [(field.name, _type_of(field)) for field in found.schema])
        if partitioning := found.time_partitioning or found.range_partitioning:
            self._note_partitions(table, partitioning)
        return table

    def _note_partitions(self, table: Table, partitioning: Any) -> None:
        if partitioning.field:
            column: Sql = table.columns[partitioning.field]
        else:
            # A day's _PARTITIONTIME is its midnight in UTC, which a window elsewhere would miss.
            is_daily = partitioning.type_ == "DAY"
            name, kind = ("_PARTITIONDATE", "DATE") if is_daily else ("_PARTITIONTIME", "TIMESTAMP")
            column = sa.column(sa.quoted_name(name, quote=False), _TYPES[kind])
            table.pseudo = {"_partitiontime": column, name.lower(): column}
        least: Sql = sa.literal_column(f"{self.type_name(column)} '0001-01-01'")
        if has_type(column, sa.Integer):
            least = sa.literal_column(str(-(2**63)))
        table.stored_by = column
        table.all_rows, table.no_rows = sa.or_(column >= least, column.is_(None)), column < least

    def local_day(self, column: Sql, zone: str, *, has_zone: bool) -> Sql:
        return sa.func.date(column if has_zone else sa.func.timestamp(column), zone)

    def row_hash(self, columns: Sequence[Sql]) -> Sql:
        return sa.literal_column("0")  # a hash would be billed for every column of every day

    def row_digest(self, columns: Sequence[Sql]) -> Sql:
        return sa.func.farm_fingerprint(self.as_one_value(columns))

    def epoch_seconds(self, column: Sql) -> Sql:
        return sa.func.unix_seconds(sa.cast(column, sa.TIMESTAMP), type_=sa.Float)

    def is_nan(self, column: Sql) -> Sql | None:
        return sa.func.is_nan(column) if has_type(column, sa.Float) else None

    def as_text(self, column: Sql) -> Sql:
        if self.is_document(column):  # which would make 'null' of a null
            return sa.case((column.is_not(None), sa.func.to_json_string(column, type_=sa.String)))
        return super().as_text(column)

    def matches(self, text: Sql, pattern: Sql | str) -> Sql:
        return sa.func.regexp_contains(text, pattern)

    def as_one_value(self, columns: Sequence[Sql]) -> Sql:
        return sa.func.to_json_string(sa.func.struct(*columns))


def _client_of(connection: sa.Connection) -> Any:
    """The driver has no public name for it. The dialect uses this one too."""
    driver: Any = connection.connection.driver_connection
    return driver._client


def _type_of(field: Any) -> Type:
    kind = _TYPES.get(field.field_type) or NamedType(field.field_type)
    if field.field_type in _STRUCTS:
        kind = NamedType("STRUCT", ((inner.name, _type_of(inner)) for inner in field.fields))
    return sa.ARRAY(kind) if field.mode == "REPEATED" else kind
