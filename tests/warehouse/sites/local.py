"""The databases that run here: SQLite, DuckDB, PostgreSQL and MariaDB."""

from datetime import UTC, date, datetime

import sqlalchemy as sa

from tests.warehouse.sites.base import TYPES, Site, text

STRUCT = ("{'city': 'Pune', 'pin': 1}", "{'city': null::varchar, 'pin': 1}")


class Sqlite(Site):
    schema = "main"
    types = TYPES | {"zoned": "timestamp"}
    has_nan = False

    def literal(self, value, kind):
        return text(value.isoformat()) if isinstance(value, date) else super().literal(value, kind)


class DuckDb(Site):
    """Each catalog is a file."""

    catalogs = ("shop", "lake")
    struct = STRUCT

    def __init__(self, folder):
        self.urls = [f"duckdb:///{folder}/{name}.duckdb" for name in self.catalogs]
        self.settings = {"databases": {"lake": self.urls[1]}}
        super().__init__(folder, self.urls[0])
        for catalog in (0, 1):
            self.run(catalog, f"create schema {self.schema}")

    def run(self, catalog, *statements):
        return run_on(self.urls[catalog], statements)


class Postgres(Site):
    schema = "public"
    types = TYPES | {"float": "float8"}

    def __init__(self, folder, *urls):
        self.urls = urls
        self.catalogs = [sa.make_url(url).database for url in urls]
        super().__init__(folder, urls[0])

    def run(self, catalog, *statements):
        return run_on(self.urls[catalog], statements)


class MariaDb(Site):
    types = TYPES | {"timestamp": "datetime", "zoned": "timestamp null"}
    has_nan = False

    def __init__(self, folder, url):
        self.schema = sa.make_url(url).database
        super().__init__(folder, url)

    def run(self, catalog, *statements):
        return self.sql("set time_zone = '+00:00'", *statements)

    def literal(self, value, kind):
        if isinstance(value, datetime) and value.tzinfo:
            value = value.astimezone(UTC).replace(tzinfo=None)
        return text(str(value)) if isinstance(value, date) else super().literal(value, kind)


def run_on(url, statements):
    engine = sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with engine.connect() as connection:
        for statement in statements:
            result = connection.exec_driver_sql(statement)
        return result.scalar() if result.returns_rows else None
