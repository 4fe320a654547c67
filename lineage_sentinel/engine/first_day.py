"""Fills a new table's baselines from the warehouse's own past, so that it is judged at once."""

from dataclasses import replace

from lineage_sentinel.checks.baselines import save_baseline, season_of
from lineage_sentinel.checks.check import CheckInput
from lineage_sentinel.checks.held_windows import holds_on
from lineage_sentinel.checks.judge import check_inputs
from lineage_sentinel.checks.requests import checks_to_fill
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.reads import extent_of
from lineage_sentinel.model.measurements import WAREHOUSE, Measurement
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import Window
from lineage_sentinel.model.writes import Write, WriteMode


def fill_from_past(dataset: Name, write: Write, catalog: Catalog) -> None:
    """Takes the past off the write's measurement, if that has one."""
    measured = write.measurements.get(WAREHOUSE)
    if measured is None or measured.past is None:
        return
    past, measured.past = measured.past, None
    given = check_inputs(dataset, write, catalog)[0]
    held = [window for hold in holds_on(dataset, catalog) for window in hold.windows]
    windows = [
        _as_input(window, earlier, given)
        for window, earlier in _with_empty_windows(past, catalog.window(write))
        if not any(map(window.overlaps, held))
    ]
    for check, settings in list(checks_to_fill(dataset, given.baseline, given.season.day, catalog)):
        if check.fill and windows:
            check.fill(settings, given, windows)
        given.baseline.filled_for[check.name] = given.season.day
    given.baseline.is_total = False
    save_baseline(dataset, given.series, given.baseline, catalog)


def _with_empty_windows(
    past: list[Measurement], own: Window | None
) -> list[tuple[Window, Measurement]]:
    """From the first that has rows: before that the table may not have begun."""
    known = {earlier.window: earlier for earlier in past if earlier.window}
    if not known or own is None:
        return []
    first, empty = min(known), Measurement(WAREHOUSE, past[0].at, rows=0)
    starts = (
        first.start + n * first.width for n in range(round((own.start - first.start) / first.width))
    )
    windows = (Window(start, start + first.width) for start in starts)
    return [(window, known.get(window, empty)) for window in windows]


def _as_input(window: Window, earlier: Measurement, given: CheckInput) -> CheckInput:
    write = Write(0, given.write.dataset, window.end, window.end, window=window)
    write.mode = WriteMode.PARTITION
    season, extent = season_of(given.dataset, write, given.catalog), extent_of(write, given.catalog)
    return replace(given, measurement=earlier, season=season, write=write, extent=extent)
