"""What a table's log tells of the days in `partition_by`, with no scan: which files hold a window,
and which days have changed."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

import sqlalchemy as sa
from msgspec.structs import replace

from lineage_sentinel.model.measurements import MeasureRequest
from lineage_sentinel.model.time import DAY, EPOCH, Window
from lineage_sentinel.warehouse.changed_days import UNDATED, UNKNOWN
from lineage_sentinel.warehouse.files.scratch import Scratch, identifier
from lineage_sentinel.warehouse.files.stored import DataFile, LakeTable
from lineage_sentinel.warehouse.partitions import Partition
from lineage_sentinel.warehouse.selection import Selection, select_rows

_TABLE, _NOTE = "sentinel_partitions", "sentinel_note"


class LoggedDays:
    """The partitions' values are put in a small table of their own. The rules for any table's
    days, formats and zones then apply to them."""

    def __init__(
        self, scratch: Scratch, table: LakeTable, request: MeasureRequest, column: str, kind: str
    ) -> None:
        self._scratch, self._table, self._column, self._kind = scratch, table, column, kind
        self._request = replace(request, table=_TABLE, keys=(), window=None, partitions=None)
        self._parts = [*table.files, *table.delete_files]

    def files_of(self, windows: Sequence[Window]) -> list[DataFile]:
        """Those that may have rows in any of the windows."""
        partition = self._load_values(self._table.files)
        is_wanted = sa.or_(*map(partition.within, windows))
        with self._scratch.warehouse.session() as session:
            notes = sa.select(sa.literal_column(_NOTE, sa.String)).where(is_wanted)
            values = set(session.scalars(notes))

        def may_hold(file: DataFile) -> bool:
            if self._column not in file.spans:
                return True
            least, greatest = file.spans[self._column]
            if least is None or greatest is None or least == greatest:
                return least in values
            end = datetime.fromisoformat(greatest) + timedelta.resolution
            return any(map(Window(datetime.fromisoformat(least), end).overlaps, windows))

        return list(filter(may_hold, self._table.files))

    def has_files_for_each_day(self) -> bool:
        """Rather than files that span days, which only a scan can take apart."""
        if not all(self._column in file.spans for file in self._parts):
            return False
        days = self._days_by_value(self._parts)
        return all(len({days[value] for value in f.spans[self._column]}) == 1 for f in self._parts)

    def as_if_compacted(self, known: dict[str, int]) -> dict[str, int]:
        """The fingerprints, with today's for each day whose files have only been rewritten.

        It undoes one compaction after another, to see whether that gives the known files back.
        """
        now = self._fingerprints(self._parts)
        doubted = {
            day for day in known.keys() & now.keys() if known[day] not in (now[day], UNKNOWN)
        }
        known, files = dict(known), {file.identity: file for file in self._parts}
        for commit in self._table.commits():
            touched = [*commit.added, *commit.removed]
            if not all(self._column in file.spans for file in touched):
                break
            days = doubted.intersection(self._days_by_value(touched).values())
            if not commit.is_upkeep:
                doubted -= days
            elif days:
                for file in commit.added:
                    files.pop(file.identity, None)
                files |= {file.identity: file for file in commit.removed}
                before = self._fingerprints(files.values())
                same = {day for day in doubted if before.get(day) == known[day]}
                known |= {day: now[day] for day in same}
                doubted -= same
            if not doubted:
                break
        return known

    def changes_since(self, known: dict[str, int]) -> Selection:
        """Only its `changed` and `fingerprints` are of use."""
        return self._select(self._parts, known)

    def _fingerprints(self, files: Iterable[DataFile]) -> dict[str, int]:
        return self._select(files, {}).fingerprints or {}

    def _select(self, files: Iterable[DataFile], known: dict[str, int]) -> Selection:
        self._load([(file.spans[self._column][0], file.identity) for file in files])
        with self._scratch.warehouse.session() as session:
            return select_rows(session, replace(self._request, partitions=known))

    def _days_by_value(self, files: Sequence[DataFile]) -> dict[str | None, str]:
        partition = self._load_values(files)
        bucket = partition.as_read(partition.bucket())
        with self._scratch.warehouse.session() as session:
            found = session.execute(sa.select(sa.literal_column(_NOTE, sa.String), bucket)).all()
        days = {value: None if own is None else partition.day_in(own) for value, own in found}
        return {value: str(day or UNDATED) for value, day in days.items()}

    def _load_values(self, files: Sequence[DataFile]) -> Partition:
        values = {value for file in files for value in file.spans.get(self._column, ())}
        self._load([(value, value) for value in sorted(values, key=str)])
        with self._scratch.warehouse.session() as session:
            rows = select_rows(session, replace(self._request, window=Window(EPOCH, EPOCH + DAY)))
        assert rows.partition
        return rows.partition

    def _load(self, rows: list[tuple[str | None, str | None]]) -> None:
        """As JSON, which DuckDB takes in far faster than a list."""
        self._scratch.run(
            f"create or replace table {_TABLE} as"
            f" select cast(pair[1] as {self._kind}) as {identifier(self._column)},"
            f""" pair[2] as {_NOTE} from unnest(from_json($1, '[["varchar"]]')) as pairs(pair)""",
            json.dumps(rows),
        )
