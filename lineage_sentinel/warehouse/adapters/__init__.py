"""One adapter for each kind of warehouse. No code outside this package tests a dialect's name."""

from typing import Any

import sqlalchemy as sa

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.warehouse.adapters.base import Adapter
from lineage_sentinel.warehouse.adapters.bigquery import BigQuery
from lineage_sentinel.warehouse.adapters.databricks import Databricks
from lineage_sentinel.warehouse.adapters.duckdb import DuckDb
from lineage_sentinel.warehouse.adapters.mysql import MySql
from lineage_sentinel.warehouse.adapters.postgres import Postgres
from lineage_sentinel.warehouse.adapters.snowflake import Snowflake
from lineage_sentinel.warehouse.adapters.sqlite import Sqlite

# By the name of the dialect, which is also how its URLs begin.
ADAPTERS: dict[str, type[Adapter]] = {
    "postgresql": Postgres,
    "postgres": Postgres,
    "mysql": MySql,
    "mariadb": MySql,
    "sqlite": Sqlite,
    "duckdb": DuckDb,
    "snowflake": Snowflake,
    "bigquery": BigQuery,
    "databricks": Databricks,
}


def adapter_for(dialect: sa.Dialect) -> Adapter:
    return ADAPTERS.get(dialect.name, Adapter)(dialect)


def parse_url(text: str, role: str) -> tuple[sa.URL, type[Adapter]]:
    """A URL that names no driver gets the one that this package ships."""
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise UsageError(f"the {role}'s URL is not like postgresql://host/database") from None
    adapter = ADAPTERS.get(url.get_backend_name(), Adapter)
    if adapter.default_driver and "+" not in url.drivername:
        url = url.set(drivername=adapter.default_driver)
    return url, adapter


def open_engine(url: sa.URL, adapter: type[Adapter], **options: Any) -> sa.Engine:
    try:
        return sa.create_engine(url, **options)
    except (ImportError, sa.exc.NoSuchModuleError) as error:
        extra = adapter.extras.get(url.drivername.partition("+")[2])
        remedy = f": install the `{extra}` extra of this package" if extra else ""
        raise UsageError(f"the driver for {url.drivername} is not installed{remedy}") from error
