"""SQLite keeps no statistics. Its rows are counted, which reads no cell and costs no money."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from lineage_sentinel.events.values import fingerprint
from lineage_sentinel.model.metadata import TableState
from lineage_sentinel.model.time import MINUTE
from lineage_sentinel.warehouse.adapters.catalogues.base import Catalogue, token_of

_CLOCK_STEP = 2  # seconds; a second change as soon as this may leave a file's time as it was
_DEFINITIONS = "select name, type, sql from sqlite_master where name collate nocase in :tables"


class SqliteCatalogue(Catalogue):
    every = 5 * MINUTE

    def states(
        self, catalog: str | None, schema: str | None, tables: Sequence[str]
    ) -> dict[str, TableState]:
        _, _, file = self.connection.exec_driver_sql("pragma database_list").all()[0]
        paths = Path(file), Path(f"{file}-wal")
        # That the whole database is unchanged is all that its files can prove.
        proof = proof_of_files([path.stat() for path in paths if path.exists()])
        found = {}
        for name, kind, sql in self.select(_DEFINITIONS, tables):
            if kind == "table":
                rows = self.count(name)
                found[name.lower()] = TableState(token_of(sql, rows), rows, proof=proof)
            elif kind == "view":
                found[name.lower()] = TableState(token_of(sql))
        return {name: found[name.lower()] for name in tables if name.lower() in found}


def proof_of_files(stats: Sequence[os.stat_result]) -> str:
    """By their inodes' times too, which a copy that keeps the old mtime cannot set back."""
    if any(time.time() - stat.st_mtime < _CLOCK_STEP for stat in stats):
        return ""
    return fingerprint(repr([(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats]))
