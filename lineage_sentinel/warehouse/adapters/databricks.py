"""Databricks."""

import sqlalchemy as sa

from lineage_sentinel.warehouse.adapters.base import HostedAdapter, Sql


class Databricks(HostedAdapter):
    counts_distinct_columns = True
    zoned_types = ("TIMESTAMP",)

    def is_another_database(self, connection: sa.Connection, database: str) -> bool:
        return database.lower() != str(getattr(self.dialect, "catalog", "")).lower()

    def local_day(self, column: Sql, zone: str, *, has_zone: bool) -> Sql:
        return sa.cast(sa.func.from_utc_timestamp(column, zone), sa.Date)
