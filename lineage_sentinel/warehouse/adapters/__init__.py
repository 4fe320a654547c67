"""One adapter for each kind of warehouse. No code outside this package tests a dialect's name."""

import warnings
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
from lineage_sentinel.warehouse.adapters.trino import Trino
from lineage_sentinel.warehouse.failures import raised_in

# A column of an unknown type is `any` in the schema, and no result is large enough for Storage.
warnings.filterwarnings("ignore", "Did not recognize type", sa.exc.SAWarning)
warnings.filterwarnings("ignore", "Cannot create BigQuery Storage client")

# By the name of the dialect, which is also how its URLs begin.
ADAPTERS: dict[str, type[Adapter]] = {
    "postgresql": Postgres,
    "postgres": Postgres,
    "mysql": MySql,
    "mariadb": MySql,
    "sqlite": Sqlite,
    "duckdb": DuckDb,
    "trino": Trino,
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
        url.get_dialect()
    except Exception as error:
        raise UsageError(_why_unloaded(url, adapter, error)) from error
    try:
        return sa.create_engine(url, **options)
    except ImportError as error:
        raise UsageError(_why_unloaded(url, adapter, error)) from error


def _why_unloaded(url: sa.URL, adapter: type[Adapter], error: Exception) -> str:
    """SQLAlchemy's own code fails to import a missing driver; a broken one fails in its code."""
    is_missing = isinstance(error, ModuleNotFoundError | sa.exc.NoSuchModuleError)
    if not is_missing or raised_in(error) != "sqlalchemy":
        return (
            f"the driver for {url.drivername} is installed, but does not load"
            f" ({type(error).__name__}: {error}): install versions that go together"
        )
    is_ours = adapter.extra and url.drivername.partition("+")[2] in ("", _driver_of(adapter))
    remedy = f": install the `{adapter.extra}` extra of this package" if is_ours else ""
    return f"the driver for {url.drivername} is not installed{remedy}"


def _driver_of(adapter: type[Adapter]) -> str:
    return (adapter.default_driver or "").partition("+")[2]
