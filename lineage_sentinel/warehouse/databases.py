"""The databases of one namespace. A namespace spans a server, and a connection may not."""

from collections.abc import Iterable

import sqlalchemy as sa

from lineage_sentinel.config.connections import WarehouseSettings
from lineage_sentinel.warehouse.adapters import adapter_for, parse_url
from lineage_sentinel.warehouse.adapters.base import Catalogs
from lineage_sentinel.warehouse.connections import Warehouse
from lineage_sentinel.warehouse.tables import STANDS_FOR, place_of


class Databases:
    def __init__(self, settings: WarehouseSettings) -> None:
        self._settings = settings
        self._url = settings.url.get_secret_value()
        self._opened: dict[str | None, Warehouse] = {}  # None: the one that `url` leads to

    def holding(self, table: str) -> Warehouse:
        catalog = self._separate_catalog(table)
        if catalog is None:
            return self._open(None, self._url)
        if listed := self._settings.url_of(catalog):
            return self._open(catalog, listed)
        if catalog not in self._opened:
            with self._open(None, self._url).session() as session:
                url = url_for(session, catalog)
            return self._open(catalog, url) if url else self._opened[None]
        return self._opened[catalog]

    def by_database(self, tables: Iterable[str]) -> list[list[str]]:
        """Those that surely share a connection."""
        groups: dict[str | None, list[str]] = {}
        for table in tables:
            groups.setdefault(self._separate_catalog(table), []).append(table)
        return list(groups.values())

    def close(self) -> None:
        for warehouse in self._opened.values():
            warehouse.close()
        self._opened.clear()

    def _separate_catalog(self, table: str) -> str | None:
        """The table's catalog, if that may need a connection of its own."""
        catalog = place_of(table).catalog if table.isprintable() else None
        if catalog is None or self._settings.url_of(catalog):
            return catalog
        url, adapter = parse_url(self._url, "warehouse")
        return (
            catalog if adapter.catalogs is Catalogs.CONNECTED and catalog != url.database else None
        )

    def _open(self, catalog: str | None, url: str) -> Warehouse:
        if catalog not in self._opened:
            arguments = self._settings.connect_args.get_secret_value()
            warehouse = self._opened[catalog] = Warehouse(url, self._settings.timeout, arguments)
            warehouse.engine.update_execution_options(
                **{STANDS_FOR: catalog and catalog.casefold()}
            )
        return self._opened[catalog]


def url_for(connection: sa.Connection, catalog: str) -> str | None:
    """The connection's URL with another database of its server, if the catalog is one."""
    other = adapter_for(connection.dialect).other_database(connection, catalog)
    return other and connection.engine.url.set(database=other).render_as_string(hide_password=False)
