"""Databricks."""

from collections.abc import Sequence

import sqlalchemy as sa

from lineage_sentinel.warehouse.adapters.base import HostedAdapter, Sql
from lineage_sentinel.warehouse.adapters.catalogues.hosted import DatabricksCatalogue


class Databricks(HostedAdapter):
    catalogue = DatabricksCatalogue
    counts_distinct_columns = True
    zoned_types = ("TIMESTAMP",)

    def is_another_database(self, connection: sa.Connection, database: str) -> bool:
        return database.lower() != str(getattr(self.dialect, "catalog", "")).lower()

    def local_day(self, column: Sql, zone: str, *, has_zone: bool) -> Sql:
        return sa.cast(sa.func.from_utc_timestamp(column, zone), sa.Date)

    def row_digest(self, columns: Sequence[Sql]) -> Sql:
        return sa.func.xxhash64(sa.func.to_json(sa.func.struct(*columns)))

    def epoch_seconds(self, column: Sql) -> Sql:
        return sa.func.unix_timestamp(column, type_=sa.Float)
