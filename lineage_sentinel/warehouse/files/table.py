"""Makes a dataset's files a view in DuckDB, so that the SQL for any warehouse can measure them."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import count

import sqlalchemy as sa
from msgspec.structs import replace

from lineage_sentinel.config.connections import WarehouseSettings
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.measurements import WAREHOUSE, Measurement, MeasureRequest, ProfileTask
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.segments import Symptom, SymptomKind
from lineage_sentinel.model.time_patterns import ISO
from lineage_sentinel.warehouse.adapters.base import DATE_LENGTH
from lineage_sentinel.warehouse.failures import brief
from lineage_sentinel.warehouse.files.choosing import choose, is_iso_time
from lineage_sentinel.warehouse.files.csv_files import read_csv
from lineage_sentinel.warehouse.files.distinct import count_in_slices
from lineage_sentinel.warehouse.files.extras import require_extra
from lineage_sentinel.warehouse.files.finding import find_stored
from lineage_sentinel.warehouse.files.fingerprints import marked
from lineage_sentinel.warehouse.files.plain import PlainFiles
from lineage_sentinel.warehouse.files.rules import RuleTranslator
from lineage_sentinel.warehouse.files.scratch import FilesAdapter, Scratch, identifier
from lineage_sentinel.warehouse.files.stored import DataFile, LakeTable, Stored
from lineage_sentinel.warehouse.files.views import FILE, FileRows
from lineage_sentinel.warehouse.segments.shown import as_written
from lineage_sentinel.warehouse.selection import select_rows

TABLE = "dataset"
WINDOW = "sentinel_window"  # for segments in dated folders: 0 in the write's rows, then 1, 2, …
_WRITTEN, _AS_TEXT = "sentinel_written", "sentinel_as_text"
_BYTES_A_DISTINCT_VALUE = 27  # with spilling; found with keys of 40 bytes, at the least memory
_SAMPLED = 200  # cells
_OF_TIMES = (SymptomKind.EPOCH, SymptomKind.OUTSIDE)


class FileTable:
    """The view is in `scratch`, and `request` measures it there."""

    def __init__(
        self,
        scratch: Scratch,
        settings: WarehouseSettings,
        stored: Stored,
        request: MeasureRequest,
        exact_times: Collection[str],
    ) -> None:
        """The columns in `exact_times` keep their nanoseconds, and lose their zone."""
        self._exact_times = exact_times
        self.scratch, self._settings, self.stored = scratch, settings, stored
        self.choice = choose(scratch, stored, request)
        self.request = replace(self.choice.request, table=TABLE)
        self.parents: dict[str, Stored] = {}  # by the name of the view
        self._problems: dict[str, str] = {}
        self._readings = count()

    def open(self) -> None:
        request = self.request
        self.rows = self._open_dataset()
        adapter = self.scratch.warehouse.adapter
        assert isinstance(adapter, FilesAdapter)
        adapter.schema = self.rows.schema
        self._read_text_as_times()
        if request.profile:
            request.profile = self._with_rules(self._with_references(request.profile))
        if request.segments:
            symptoms = list(map(self._with_parent, request.segments.symptoms))
            request.segments = replace(request.segments, symptoms=symptoms)
        most_rows = self.scratch.spare_memory // _BYTES_A_DISTINCT_VALUE
        if self.scratch.run(f"select count(*) from {TABLE}")[0][0] > most_rows:
            count_in_slices(self.scratch.warehouse.engine, most_rows)
        self.scratch.seal()

    def complete(self, measurement: Measurement) -> None:
        """Adds what was found before the view was measured."""
        if measurement.error:
            measurement.error = _in_plain_words(measurement.error)
            return
        if measurement.source == WAREHOUSE:
            measurement.schema = self.rows.schema
            problems = measurement.problems | self._problems
            measurement.problems = {part: _in_plain_words(why) for part, why in problems.items()}
        if changes := self.choice.changes:
            measurement.window, measurement.partitions = changes.changed, changes.fingerprints
        if measurement.partitions:
            measurement.partitions = marked(measurement.partitions, self.choice.taken)

    def _open_dataset(self) -> FileRows:
        own, earlier = self.choice.files, self.choice.earlier
        if not (self.request.segments and earlier is not None):
            return self._create_view(TABLE, self.stored, own)
        try:
            return self._with_windows([own, *earlier])
        except UsageError:  # a window that cannot be read is no reference
            return self._with_windows([own, *(f if self._can_read(f) else [] for f in earlier)])

    def _read_text_as_times(self) -> None:
        """Files often keep them as ISO text, so that needs no `partition_format`."""
        request, run = self.request, self.scratch.run
        texts = {name.lower() for name, kind, *_ in run(f"describe {TABLE}") if kind == "VARCHAR"}

        def has_times(column: str | None) -> bool:
            if column is None or column.lower() not in texts:
                return False
            name = identifier(column)
            cells = f"select {name} from {TABLE} where {name} != '' limit {_SAMPLED}"
            return any(is_iso_time(cell) for (cell,) in run(cells))

        if has_times(request.partition_by):
            request.partition_format = request.partition_format or ISO
        if request.latest and has_times(request.latest.column):
            request.latest = replace(request.latest, format=request.latest.format or ISO)
        symptoms = request.segments.symptoms if request.segments else []
        timed = {(s.column or "").lower() for s in symptoms if s.kind in _OF_TIMES} & texts
        casts = []
        for cell in map(identifier, sorted(timed)):
            [(longest,)] = run(f"select max(length({cell})) from {TABLE}")
            kind = "date" if longest == DATE_LENGTH else "timestamptz"
            casts.append(f"try_cast({cell} as {kind}) as {cell}")
        if casts:
            run(f"alter view {TABLE} rename to {_AS_TEXT}")
            run(f"create view {TABLE} as select * replace ({', '.join(casts)}) from {_AS_TEXT}")

    def _with_windows(self, parts: list[list[DataFile]]) -> FileRows:
        numbers = [number for number, files in enumerate(parts) for _ in files] or [0]
        # A float, which is never taken for a category.
        window = f", {numbers}[{FILE} + 1]::double as {WINDOW}"
        return self._create_view(TABLE, self.stored, [f for part in parts for f in part], window)

    def _can_read(self, files: list[DataFile]) -> bool:
        with suppress(UsageError):
            return bool(self._read(self.stored, files))
        return False

    def _create_view(
        self, name: str, stored: Stored, files: Sequence[DataFile], more: str = ""
    ) -> FileRows:
        rows = self._read(stored, files)
        self.scratch.run(
            f"create view {name} as select * exclude ({FILE}){more} from ({rows.query})"
            f" where {bool(files)}"
        )
        return rows

    def _read(self, stored: Stored, files: Sequence[DataFile]) -> FileRows:
        name, request = str(next(self._readings)), self.request
        if isinstance(stored, PlainFiles):
            files = files or stored.files[-1:]  # a window with no file still has columns
            if stored.is_csv:
                dates = request.latest.column if request.latest else request.partition_by
                return read_csv(self.scratch, stored.folder, files, name, dates)
        require_extra("parquet", "Parquet")
        from lineage_sentinel.warehouse.files import parquet

        if isinstance(stored, LakeTable):
            return parquet.read_table(self.scratch, stored, files, name)
        return parquet.read_plain(self.scratch, stored.folder, files, self._exact_times)

    def _with_references(self, task: ProfileTask) -> ProfileTask:
        references = []
        for reference in task.references:
            try:
                view = self._open_parent(reference.parent, reference.table)
                references.append(replace(reference, table=view))
            except UsageError as error:
                self._problems[f"reference {reference.name}"] = brief(str(error))
        return replace(task, references=references)

    def _with_parent(self, symptom: Symptom) -> Symptom:
        if parent := symptom.parent:
            with suppress(UsageError):  # the search then finds no such table, and says so
                view = self._open_parent(parent.dataset, parent.table)
                return replace(symptom, parent=replace(parent, table=view))
        return symptom

    def _open_parent(self, parent: Name, table: str | None) -> str | None:
        if parent.namespace != self.request.dataset.namespace:
            return table  # which the profile refuses
        stored = find_stored(self.stored.folder, self._settings, table or parent.name)
        view = f"parent_{len(self.parents)}"
        self._create_view(view, stored, stored.files)
        self.parents[view] = stored
        return view

    def _with_rules(self, task: ProfileTask) -> ProfileTask:
        if not task.rules:
            return task
        translator = RuleTranslator(
            self.scratch, TABLE, self._rows_for_queries(), self.rows.unclear
        )
        rules = []
        for rule in task.rules:
            try:
                rules.append(translator.translate(rule))
            except UsageError as error:
                self._problems[f"rule {rule.name}"] = brief(str(error))
        return replace(task, rules=rules)

    def _rows_for_queries(self) -> str:
        """As under dated folders, a rule sees the window, whatever else had to be read."""
        if not self.choice.is_narrowed:
            return TABLE
        with self.scratch.warehouse.session() as session:
            rows = select_rows(session, self.request)
            query: sa.Select[object] = sa.select(sa.text("*")).select_from(rows.table)
            text = as_written(query.where(rows.condition), session.dialect)
        self.scratch.run(f"create view {_WRITTEN} as {text}")
        return _WRITTEN


def _in_plain_words(why: str) -> str:
    if "Out of Memory Error" in why:
        return "it ran out of memory, or of temporary space: raise the warehouse's `memory`"
    return why.removeprefix("the warehouse refused it: Invalid Input Error: ")
