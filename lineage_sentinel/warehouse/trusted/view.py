"""One trusted view and the tables under it, for the length of one step."""

from zoneinfo import ZoneInfo

import sqlalchemy as sa

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.time import Window, joined
from lineage_sentinel.warehouse.adapters.tables import Table, quoted
from lineage_sentinel.warehouse.adapters.writer import Columns, Writer
from lineage_sentinel.warehouse.failures import cause_of, without_values
from lineage_sentinel.warehouse.partitions import partition_of
from lineage_sentinel.warehouse.selection import Selection
from lineage_sentinel.warehouse.tables import find_table
from lineage_sentinel.warehouse.trusted.journal import Fate, Journal, JournalEntry
from lineage_sentinel.warehouse.trusted.names import ViewNames

Condition = sa.ColumnElement[bool]
FLAGS = ("is_stale", "as_of")


class TrustedView:
    def __init__(self, writer: Writer, names: ViewNames, dataset: str) -> None:
        self._writer = writer
        self._connection = writer.connection
        self._names, self._label = names, names.label
        self._view, self._copy = self._names.table(""), self._names.table("__copy")
        self._status = writer.define(
            self._names.table("__status"),
            sa.Column("is_stale", sa.Boolean),
            sa.Column("as_of", writer.time_type),
            sa.Column("dataset", sa.Text),
        )
        self._claim(dataset)
        self.journal = Journal(writer, self._names.table("__writes"))

    def staging_name(self, entry: JournalEntry) -> str:
        """As a contract's `table` would spell it."""
        return self._names.spelling(self._staging(entry))

    def stage(self, entry: JournalEntry, rows: Selection, checker: str | None) -> None:
        writer, staging = self._writer, self._staging(entry)
        columns = writer.columns(rows.table)
        if taken := [name for name in columns if name.casefold() in FLAGS]:
            raise UsageError(f"{self._label} adds a column {taken[0]}, and the table has one too")
        # MariaDB commits at each definition. After a crash, half a copy must not look whole.
        entry.has_staging = False
        self.journal.save(entry)
        writer.drop(staging)
        writer.create(staging, columns)
        self._insert(staging, rows.table, columns, rows.condition)
        if checker:
            writer.share(staging, checker)
        entry.has_staging = True

    def publish(self, entry: JournalEntry) -> None:
        """Leaves alone the rows of newer writes."""
        columns = self._writer.columns(self._staging(entry))
        is_whole = entry.window is None and not self.journal.served_over(entry)
        self._fit_columns(columns, is_whole)
        copy = find_table(self._connection, self._names.spelling(self._copy))
        staging = find_table(self._connection, self.staging_name(entry))
        self._connection.execute(sa.delete(copy).where(self._rows_of(entry, copy)))
        self._insert(copy, staging, columns, self._rows_of(entry, staging))
        entry.is_served = True

    def open_empty(self, entry: JournalEntry) -> None:
        """Where the first write is bad, readers find no rows rather than no view."""
        if entry.has_staging and not self._writer.columns(self._copy):
            self._fit_columns(self._writer.columns(self._staging(entry)), is_whole=False)

    def record(self, entry: JournalEntry) -> None:
        self.journal.save(entry)
        flags = {"is_stale": self.journal.is_stale, "as_of": self.journal.as_of}
        self._connection.execute(self._status.update().values(flags))

    def sweep(self) -> None:
        """Drop what can never be published. Last, since on MariaDB a drop commits."""
        journal = self.journal
        listed = sa.inspect(self._connection).get_table_names(self._view.schema)
        tables = set(map(str.lower, listed))
        entries = list(journal.entries.values())
        whole = [entry for entry in entries if entry.is_served and entry.window is None]
        for entry in entries:
            # A crash may have left one half made.
            is_settled = entry.fate in (Fate.PUBLISHED, Fate.DISCARDED)
            is_there = entry.has_staging or self._staging(entry).name.lower() in tables
            if is_there and (is_settled or journal.is_outdated(entry)):
                self._writer.drop(self._staging(entry))
                entry.has_staging = False
                journal.save(entry)
            if any(other.is_newer_than(entry) for other in whole):
                journal.forget(entry)

    def _claim(self, dataset: str) -> None:
        """Never replace what somebody else made, nor mix two datasets."""
        if not self._writer.columns(self._names.table("__status")):
            if self._writer.columns(self._view) or self._writer.columns(self._copy):
                raise UsageError(
                    f"{self._label} exists and the sentinel did not make it:"
                    " give the trusted view another name"
                )
            self._status.create(self._connection)
        owner = self._connection.scalar(sa.select(self._status.c.dataset))
        if owner is None:
            self._connection.execute(self._status.insert().values(is_stale=False, dataset=dataset))
        elif owner != dataset:
            raise UsageError(
                f"{self._label} is the trusted view of {owner}, so it cannot serve {dataset};"
                f" if that was renamed, update the column dataset of {self._label}__status"
            )

    def _fit_columns(self, wanted: Columns, is_whole: bool) -> None:
        """Make room in the copy for these columns. None is dropped: readers may name it."""
        writer, copy = self._writer, self._copy
        if not writer.columns(copy):
            writer.create(copy, wanted)
        have = writer.columns(copy)
        known = {self._folded(name): kind for name, kind in have.items()}
        added = [name for name in wanted if self._folded(name) not in known]
        retyped = [n for n, kind in wanted.items() if known.get(self._folded(n), kind) != kind]
        if not added and not retyped and len(writer.columns(self._view)) == len(have) + len(FLAGS):
            return
        # The flags come first, since PostgreSQL adds to a view only at its end.
        listed = [f"s.{flag}" for flag in FLAGS] + [f"c.{writer.quote(n)}" for n in (*have, *added)]
        tables = f"{writer.name(copy)} c cross join {writer.name(self._status)} s"
        query = f"select {', '.join(listed)} from {tables}"
        with writer.redefining(self._view, query, bool(retyped)):
            if retyped and is_whole and writer.has_transactional_ddl:
                self._connection.execute(sa.delete(copy))
            for name in retyped:
                self._retype(name, wanted[name])
            for name in added:
                column = f"{writer.quote(name)} {wanted[name]}"
                writer.run(f"alter table {writer.name(copy)} add {column}")

    def _retype(self, column: str, kind: str) -> None:
        try:
            self._writer.retype(self._copy, column, kind)
        except sa.exc.DBAPIError as error:
            cause = without_values(cause_of(error), known=column)
            raise UsageError(
                f"the rows in {self._label} do not fit the new type of {column};"
                f" convert that column of {self._label}__copy ({cause})"
            ) from error

    def _rows_of(self, entry: JournalEntry, table: Table) -> Condition:
        """The rows of a table that are this write's to replace."""
        newer = self.journal.served_over(entry)
        condition: Condition = sa.true()
        if entry.window:
            condition = self._within([entry], table)
        if newer:  # a row with no date is in no window, and `not` would lose it
            condition &= sa.case((self._within(newer, table), 1), else_=0) == 0
        return condition

    def _within(self, entries: list[JournalEntry], table: Table) -> Condition:
        windows: dict[tuple[str, str, str], list[Window]] = {}
        for entry in entries:
            if entry.window:
                key = str(entry.partition_by), entry.timezone, entry.partition_format or ""
                windows.setdefault(key, []).append(entry.window)
        conditions: list[Condition] = []
        for column, zone, form in sorted(windows):
            partition = partition_of(self._connection, table, column, ZoneInfo(zone), form or None)
            conditions += map(partition.within, joined(windows[column, zone, form]))
        return sa.or_(*conditions)

    def _insert(
        self, target: sa.TableClause, source: sa.TableClause, columns: Columns, condition: Condition
    ) -> None:
        names = [quoted(name) for name in columns]
        into = sa.table(target.name, *map(sa.column, names), schema=target.schema)
        copied: list[sa.ColumnClause[object]] = list(map(sa.column, names))
        rows = sa.select(*copied).select_from(source).where(condition)
        self._connection.execute(sa.insert(into).from_select(names, rows))

    def _folded(self, column: str) -> str:
        return column if self._writer.has_case_sensitive_columns else column.lower()

    def _staging(self, entry: JournalEntry) -> Table:
        return self._names.table(f"__stage_{entry.write_id}")
