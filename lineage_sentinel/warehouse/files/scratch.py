"""The DuckDB database of one request. It lives in memory, spills to a temporary folder, and can
open only the files that it was told of."""

import fcntl
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, cast

import duckdb
import sqlalchemy as sa

from lineage_sentinel.config.connections import WarehouseSettings
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.warehouse.adapters.base import Sql, has_type
from lineage_sentinel.warehouse.adapters.duckdb import DuckDb
from lineage_sentinel.warehouse.adapters.tables import dotted
from lineage_sentinel.warehouse.connections import Warehouse
from lineage_sentinel.warehouse.files.engines import needs_pandas
from lineage_sentinel.warehouse.files.folders import Folder
from lineage_sentinel.warehouse.screening import never_screen

_PREFIX = "lineage-sentinel-files-"
# Bytes that DuckDB's own limit does not count.
_LIBRARIES = 290 * 10**6  # Python, Arrow, and DuckDB's buffers
_GREAT_EXPECTATIONS = 230 * 10**6
_COUNTED_SHARE = 0.75  # of the rest, since freed memory is not given back at once
_LEAST_SPARE = 150 * 10**6
_PER_THREAD = 200 * 10**6


class FilesAdapter(DuckDb):
    keeps_connections = True
    connections_go_stale = False
    has_time_types = False  # CSV has none, so a monitor is to know times by how they look
    schema: dict[str, str] = {}  # as the files' own format spells it

    @classmethod
    def reading(cls, url: sa.URL, timeout: timedelta) -> tuple[sa.URL, dict[str, Any]]:
        return url, {}

    def schema_of(self, table: sa.TableClause) -> dict[str, str]:
        return self.schema

    def epoch_seconds(self, column: Sql) -> Sql:
        if has_type(column, sa.String):
            column = sa.try_cast(column, sa.TIMESTAMP(timezone=True))
        return super().epoch_seconds(column)


class Scratch:
    def __init__(
        self, folder: Folder, settings: WarehouseSettings, place: Path, spare_memory: int
    ) -> None:
        self.place, self.spare_memory = place, spare_memory
        limit = int(spare_memory * _COUNTED_SHARE)
        config = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": str(place / "spill"),
            "enable_external_file_cache": False,
            "allocator_flush_threshold": "16MB",
            "allocator_bulk_deallocation_flush_threshold": "16MB",
            "memory_limit": f"{limit}B",
            "threads": max(1, min(os.cpu_count() or 1, limit // _PER_THREAD)),
        }
        url = f"duckdb:///:memory:{place.name}"  # by its name, every connection finds the same one
        self.warehouse = Warehouse(url, settings.timeout, {"config": config}, FilesAdapter)
        never_screen(self.warehouse.engine, needs_pandas)
        self._connection = self.warehouse.engine.raw_connection()
        self.driver = cast(Any, self._connection.driver_connection)
        if filesystem := folder.filesystem():
            self.driver.register_filesystem(filesystem)
        self._folder = folder
        self._allowed: set[str] = set()

    def run(self, sql: str, *values: object) -> list[Any]:
        """One statement, under the warehouse's timeout."""
        with self.warehouse.session() as session:
            result = session.exec_driver_sql(sql, values)
            rows = list(result.all()) if result.returns_rows else []
            session.commit()
        return rows

    def allow(self, paths: list[str]) -> str:
        """Returns them as a list in SQL."""
        patterns = list(map(self._folder.pattern, paths))
        self._allowed.update(paths, patterns)
        return list_of(patterns)

    def seal(self) -> None:
        """Comes before any of the project's own SQL. DuckDB lets nothing undo it."""
        self.driver.execute(f"set allowed_paths = {list_of(sorted(self._allowed))}")
        self.driver.execute("set enable_external_access = false")
        sa.event.listen(self.warehouse.engine, "before_cursor_execute", self._refuse_writes)

    def close(self) -> None:
        self._connection.close()
        self.warehouse.close()

    def _refuse_writes(self, _: object, __: object, sql: str, *___: object) -> None:
        """DuckDB can write to any file that it may read."""
        with suppress(duckdb.ParserException):  # running it gives that error
            statements = self.driver.extract_statements(sql)
            if any(statement.type != duckdb.StatementType.SELECT for statement in statements):
                raise UsageError("only a query may be run on files")


@contextmanager
def scratch_for(
    folder: Folder, settings: WarehouseSettings, has_suite: bool = False
) -> Iterator[Scratch]:
    spare = _spare_memory(settings, has_suite)
    _remove_abandoned()
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as name, Path(name, "new").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        Path(name, "new").rename(Path(name, "lock"))
        with closing(Scratch(folder, settings, Path(name), spare)) as scratch:
            yield scratch


def _spare_memory(settings: WarehouseSettings, has_suite: bool) -> int:
    has_gx = has_suite or "great_expectations" in sys.modules
    taken = _LIBRARIES + (_GREAT_EXPECTATIONS if has_gx else 0)
    if settings.memory < taken + _LEAST_SPARE:
        least = (taken + _LEAST_SPARE) // 10**6
        raise UsageError(f"with suites, the warehouse's `memory` must be at least {least}MB")
    return settings.memory - taken


def _remove_abandoned() -> None:
    """A process that is killed for its timeout may leave gigabytes behind."""
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/lock"):
        with suppress(OSError), path.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(path.parent)


def identifier(name: str) -> str:
    return dotted(name)


def literal(text: str | None) -> str:
    return "null" if text is None else "'{}'".format(text.replace("'", "''"))


def list_of(texts: list[str] | list[str | None]) -> str:
    return f"[{', '.join(map(literal, texts))}]"
