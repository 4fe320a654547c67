"""Snowflake."""

from collections.abc import Sequence

import sqlalchemy as sa

from lineage_sentinel.warehouse.adapters.base import HostedAdapter, Sql
from lineage_sentinel.warehouse.adapters.catalogues.hosted import SnowflakeCatalogue


class Snowflake(HostedAdapter):
    catalogue = SnowflakeCatalogue
    sees_every_database = True
    counts_distinct_columns = True

    def local_day(self, column: Sql, zone: str, *, has_zone: bool) -> Sql:
        zones = [zone] if has_zone else ["UTC", zone]
        return sa.cast(sa.func.convert_timezone(*zones, column), sa.Date)

    def row_digest(self, columns: Sequence[Sql]) -> Sql:
        return sa.func.hash(*columns)

    def epoch_seconds(self, column: Sql) -> Sql:
        return sa.func.date_part(sa.literal_column("epoch_second"), column, type_=sa.Float)
