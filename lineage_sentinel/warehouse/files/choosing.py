"""Chooses the files that a request needs, so that the others are never opened."""

import dataclasses
from dataclasses import dataclass
from datetime import UTC, datetime, time
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.measurements import WEEKS_KEPT, MeasureRequest
from lineage_sentinel.model.partitions import Share
from lineage_sentinel.model.time import DAY, Window
from lineage_sentinel.model.time_patterns import ISO
from lineage_sentinel.warehouse.adapters.base import day_of
from lineage_sentinel.warehouse.changed_days import newest_day
from lineage_sentinel.warehouse.files.days import LoggedDays
from lineage_sentinel.warehouse.files.fingerprints import Taken, comparable, were_taken
from lineage_sentinel.warehouse.files.scratch import Scratch
from lineage_sentinel.warehouse.files.stored import DataFile, LakeTable, Stored
from lineage_sentinel.warehouse.partitions import days_of
from lineage_sentinel.warehouse.selection import Selection


@dataclass
class Choice:
    files: list[DataFile]
    request: MeasureRequest  # for what is left to select among their rows
    # Where folders alone pick the window: the files of each window that a segment is compared with.
    earlier: list[list[DataFile]] | None = None
    is_narrowed: bool = False  # by a table's log, to more than the window but less than all
    changes: Selection | None = None  # the days that changed, if a log tells
    is_unchanged: bool = False
    taken: Taken = Taken.BY_SCAN


def choose(scratch: Scratch, stored: Stored, request: MeasureRequest) -> Choice:
    known = request.partitions and comparable(request.partitions, Taken.BY_SCAN)
    choice = Choice(stored.files, replace(request, partitions=known))
    if not isinstance(stored, LakeTable):
        _by_keys(choice)
        _by_dated_folders(choice)
    elif request.partition_by:
        _by_log(choice, scratch, stored, request)
    else:
        if request.window and len({_has_dates(f) for f in stored.files} - {None}) > 1:
            raise UsageError(f"only some files of {stored.root} are of one date: set partition_by")
        _by_dated_folders(choice)
    return choice


def is_iso_time(text: str | None) -> bool:
    """As opposed to a date alone."""
    return day_of(text, "UTC") not in (None, text)


def _by_keys(choice: Choice) -> None:
    request, files = choice.request, choice.files
    in_folders = {name.lower() for file in files for name in file.values}
    choice.files = [file for file in files if Share(file.partition.keys).meets(request.keys)]
    request.keys = tuple(key for key in request.keys if key.partition("=")[0] not in in_folders)


def _by_dated_folders(choice: Choice) -> None:
    request, files = choice.request, choice.files
    if request.window is None or not any(file.partition.window for file in files):
        return
    zone = ZoneInfo(request.timezone)
    windows = [request.window, *(request.segments.references if request.segments else ())]
    parts: list[list[DataFile]] = [[] for _ in windows]
    for file in files:
        places = (n for n, window in enumerate(windows) if _overlaps(file, window, zone))
        if (place := next(places, None)) is not None:
            parts[place].append(file)
    choice.files, *choice.earlier = parts
    request.partition_by = None


def _overlaps(file: DataFile, window: Window, zone: ZoneInfo) -> bool:
    """A folder of whole days is compared with the window's days, as a column of dates is."""
    span = file.partition.window
    if span and span.width >= DAY:
        window = Window(*(datetime.combine(day, time.min, UTC) for day in days_of(window, zone)))
    return span is not None and span.overlaps(window)


def _has_dates(file: DataFile) -> bool | None:
    """None for the partition of rows that have no value."""
    if file.partition.window is None and any(None in span for span in file.spans.values()):
        return None
    return file.partition.window is not None


def _by_log(choice: Choice, scratch: Scratch, table: LakeTable, request: MeasureRequest) -> None:
    from lineage_sentinel.warehouse.files.parquet import types_in_duckdb

    wanted = (request.partition_by or "").casefold()
    types = types_in_duckdb(scratch, table.fields)
    column = next((name for name in types if name.casefold() == wanted), None)
    # A table that has been emptied has no file to say how it is partitioned.
    was_logged = not table.files and were_taken(request.partitions or {}, Taken.FROM_LOG)
    if column is None or not (was_logged or any(column in file.spans for file in table.files)):
        return
    values = (file.values.get(column) for file in table.files)
    if types[column] == "VARCHAR" and any(map(is_iso_time, values)):
        choice.request.partition_format = request.partition_format or ISO
    days = LoggedDays(scratch, table, choice.request, column, types[column])
    if request.window is None and request.partitions is not None and days.has_files_for_each_day():
        seen = comparable(request.partitions, Taken.FROM_LOG)
        known = days.as_if_compacted(seen)
        changes = days.changes_since(known)
        # After a compaction, or a source's new column, the total would be judged as if a day.
        if changes.fingerprints == known and (known != seen or request.metadata):
            newest = newest_day(known, ZoneInfo(request.timezone))
            changes = dataclasses.replace(changes, changed=newest)
        choice.changes = changes
        choice.request.window, choice.request.partitions = changes.changed, None
        choice.taken = Taken.FROM_LOG
        last_schema = request.metadata and request.metadata.schema
        choice.is_unchanged = (table.schema, changes.fingerprints) == (last_schema, known)
    if window := choice.request.window:
        windows = [window, *(request.segments.references if request.segments else ())]
        if request.profile and request.profile.past:
            windows.append(Window(window.start - WEEKS_KEPT * 7 * DAY, window.start))
        choice.files, choice.is_narrowed = days.files_of(windows), True
