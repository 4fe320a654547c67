"""The information schema of MariaDB and MySQL. Its times are whole seconds, so prove nothing."""

from collections.abc import Sequence

from lineage_sentinel.model.metadata import TableState
from lineage_sentinel.warehouse.adapters.catalogues.base import Catalogue, in_utc, token_of

_STATES = """
    select t.table_name, table_rows, create_time, update_time, columns_hash
    from information_schema.tables t join (
        select table_name, sum(crc32(concat(column_name, ' ', column_type))) as columns_hash
        from information_schema.columns
        where table_schema = coalesce(:schema, database()) and table_name in :tables
        group by binary table_name, table_name
    ) c on binary c.table_name = binary t.table_name
    where table_schema = coalesce(:schema, database()) and t.table_name in :tables"""


class MySqlCatalogue(Catalogue):
    def states(
        self, catalog: str | None, schema: str | None, tables: Sequence[str]
    ) -> dict[str, TableState]:
        if not getattr(self.connection.dialect, "is_mariadb", False):
            # MySQL would answer from a cache that lasts a day.
            self.connection.exec_driver_sql("set session information_schema_stats_expiry = 0")
        states = {}
        for name, rows, created, updated, columns in self.select(_STATES, tables, schema=schema):
            state = states[name] = TableState(token_of(columns, created, updated, rows))
            if rows is not None:  # a view has none
                state.rows, state.is_estimate, state.lags = int(rows), True, True
                state.changed_at = updated and in_utc(updated)  # a restart forgets it
                state.counter = int(state.changed_at.timestamp()) if state.changed_at else 0
        return states
