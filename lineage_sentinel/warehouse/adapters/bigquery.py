"""BigQuery."""

from collections.abc import Sequence

import sqlalchemy as sa

from lineage_sentinel.warehouse.adapters.base import HostedAdapter, Sql
from lineage_sentinel.warehouse.adapters.catalogues.hosted import BigQueryCatalogue


class _BigNumeric(sa.types.UserDefinedType[int]):
    cache_ok = True

    def get_col_spec(self, **_: object) -> str:
        return "BIGNUMERIC"


class BigQuery(HostedAdapter):
    catalogue = BigQueryCatalogue
    sees_every_database = True
    zoned_types = ("TIMESTAMP",)
    float_type = sa.Float()
    decimal_type = _BigNumeric()  # a cast takes no precision

    def local_day(self, column: Sql, zone: str, *, has_zone: bool) -> Sql:
        return sa.func.date(column if has_zone else sa.func.timestamp(column), zone)

    def matches(self, text: Sql, pattern: str) -> Sql:
        return sa.func.regexp_contains(text, pattern)

    def as_one_value(self, columns: Sequence[Sql]) -> Sql:
        return sa.func.to_json_string(sa.func.struct(*columns))

    def row_digest(self, columns: Sequence[Sql]) -> Sql:
        return sa.func.farm_fingerprint(self.as_one_value(columns))

    def epoch_seconds(self, column: Sql) -> Sql:
        return sa.func.unix_seconds(sa.cast(column, sa.TIMESTAMP), type_=sa.Float)
