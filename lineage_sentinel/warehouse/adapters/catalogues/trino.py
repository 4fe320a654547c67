"""Trino's statistics. They are estimates, which some connectors lack and others seldom renew."""

from collections.abc import Sequence

import sqlalchemy as sa

from lineage_sentinel.model.metadata import TableState
from lineage_sentinel.model.time import MINUTE
from lineage_sentinel.warehouse.adapters.catalogues.base import Catalogue, token_of

NOT_FOUND = ("CATALOG_NOT_FOUND", "SCHEMA_NOT_FOUND", "TABLE_NOT_FOUND")


class TrinoCatalogue(Catalogue):
    every = 15 * MINUTE
    asks_for_each_table = True

    def states(
        self, catalog: str | None, schema: str | None, tables: Sequence[str]
    ) -> dict[str, TableState]:
        states = {}
        for name in tables:
            try:
                asked = sa.text(f"SHOW STATS FOR {self.name(catalog, schema, name)}")
                stats = self.connection.execute(asked).all()
            except sa.exc.DBAPIError as error:
                if getattr(error.orig, "error_name", None) not in NOT_FOUND:
                    raise
                continue
            # The row that names no column is about the table.
            count = next((row.row_count for row in stats if row.column_name is None), None)
            token = token_of(*(row.column_name for row in stats), count)
            rows = None if count is None else int(count)
            states[name] = TableState(token, rows, is_estimate=True)
        return states
