"""What a trusted view and the tables under it are called. They are in their table's database."""

import csv

import sqlalchemy as sa

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.warehouse.adapters import adapter_for
from lineage_sentinel.warehouse.adapters.base import Catalogs
from lineage_sentinel.warehouse.adapters.tables import Place, Table, dotted
from lineage_sentinel.warehouse.tables import place_of

LONGEST_NAME = 42  # bytes: PostgreSQL cuts a name at 63, and a staging table's suffix must fit


class ViewNames:
    def __init__(self, dialect: sa.Dialect, view: str, source: str) -> None:
        self.label = view
        self._adapter = adapter_for(dialect)
        self._catalog = place_of(source).catalog
        self._schema, self._name = _split(view, self._adapter.has_schemas)

    def table(self, suffix: str) -> Table:
        stored, catalog = self._adapter.stored, None
        if self._catalog and self._schema and self._adapter.catalogs is Catalogs.QUALIFIED:
            catalog = stored(self._catalog)
        schema = self._schema and stored(self._schema)
        place = Place(catalog, schema, stored(self._name) + stored(suffix))
        return Table(place, self._adapter.qualifier(place), ())

    def spelling(self, table: Table) -> str:
        """As a contract's `table` would spell it."""
        catalog, schema, name = table.place
        if not self._adapter.has_schemas:
            return name
        if self._adapter.catalogs is Catalogs.CONNECTED:
            catalog = self._catalog
        parts = [catalog, schema or "", name] if catalog else list(filter(None, (schema, name)))
        return dotted(*parts)


def _split(view: str, has_schemas: bool) -> tuple[str | None, str]:
    parts = next(csv.reader([view], delimiter=".")) if view and view.isprintable() else [""]
    if len(parts) > 2 or not all(parts):
        raise UsageError(f"a trusted view is named like trusted.payments, not {view!r}")
    if not has_schemas:
        return None, ".".join(parts)
    if len(parts[-1].encode()) > LONGEST_NAME:
        raise UsageError(f"the name of the trusted view {view} is over {LONGEST_NAME} bytes long")
    return (parts[0] if len(parts) == 2 else None), parts[-1]
