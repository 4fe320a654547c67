"""DuckDB's own counts include deleted rows. A count reads no cell, and is quick."""

from collections.abc import Sequence
from pathlib import Path

import sqlalchemy as sa

from lineage_sentinel.model.metadata import TableState
from lineage_sentinel.model.time import MINUTE
from lineage_sentinel.warehouse.adapters.catalogues.base import Catalogue, token_of
from lineage_sentinel.warehouse.adapters.catalogues.sqlite import proof_of_files

_FILE = (
    "select database_name, path from duckdb_databases() where database_name = current_database()"
)
_DEFINITIONS = """
    select lower(name), schema_name, name, is_view, sql from (
        select database_name, schema_name, table_name as name, false as is_view, sql
        from duckdb_tables()
        union all
        select database_name, schema_name, view_name, true, sql from duckdb_views()
    )
    where database_name = current_database() and lower(name) in :tables
        and lower(schema_name) = lower(coalesce(:schema, current_schema()))"""


class DuckDbCatalogue(Catalogue):
    every = 5 * MINUTE

    def states(
        self, catalog: str | None, schema: str | None, tables: Sequence[str]
    ) -> dict[str, TableState]:
        database, file = self.connection.execute(sa.text(_FILE)).one()
        paths = [Path(file), Path(f"{file}.wal")] if file else []
        stats = [path.stat() for path in paths if path.exists()]
        proof = proof_of_files(stats) if stats else ""
        found = {}
        lowered = [name.lower() for name in tables]
        for key, own, name, is_view, sql in self.select(_DEFINITIONS, lowered, schema=schema):
            if is_view:  # it may read other files
                found[key] = TableState(token_of(sql))
            else:
                rows = self.count(database, own, name)
                found[key] = TableState(token_of(sql, rows), rows, proof=proof)
        return {name: found[name.lower()] for name in tables if name.lower() in found}
