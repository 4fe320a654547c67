"""Selects the weeks before a write, so that one grouped scan gives each window's numbers."""

from dataclasses import replace
from datetime import timedelta

import sqlalchemy as sa

from lineage_sentinel.model.measurements import MOST_WRITES_KEPT, WEEKS_KEPT, Measurement
from lineage_sentinel.model.time import DAY, HOUR, Window
from lineage_sentinel.warehouse.cells import constant
from lineage_sentinel.warehouse.selection import Selection

_WEEK = 7 * DAY


def weeks_before(rows: Selection) -> Selection | None:
    """None unless the rows are of a window of an hour to a day, or of a week."""
    window, partition = rows.window, rows.partition
    if window is None or partition is None:
        return None
    width = width_of(window)
    if not (HOUR <= width <= DAY or width == _WEEK):
        return None
    covered = partition.covered(window)
    if width_of(covered) != width:
        return None  # the column cannot tell one such window from the next
    since_start = partition.seconds() - constant(covered.start.timestamp())
    period = sa.func.floor(since_start / constant(width.total_seconds()))
    earliest = window.start - WEEKS_KEPT * _WEEK // width * width
    condition = partition.within(Window(earliest, window.start))
    if rows.share is not None:
        condition = sa.and_(condition, rows.share)
    return replace(rows, condition=condition, period=period)


def width_of(window: Window) -> timedelta:
    """A day or a week is as wide as the others, even if the clocks change in it."""
    days = round(window.width / DAY)
    return days * DAY if days and abs(window.width - days * DAY) <= HOUR else window.width


def dated(periods: dict[int, Measurement], window: Window) -> list[Measurement]:
    """Oldest first, each with its window. Of the older ones only the count is of use."""
    width, past = width_of(window), []
    count = WEEKS_KEPT * _WEEK // width
    # A change of the clocks can leave an hour's rows in a period before the first.
    for period in sorted(number for number in periods if -count <= number < 0):
        measurement, start = periods[period], window.start + period * width
        measurement.window = Window(start, start + width)
        past.append(measurement)
    for measurement in past[:-MOST_WRITES_KEPT]:
        measurement.columns, measurement.repeats = {}, None
    return past
