"""The data time that a plan will redo. docs/reference/limits.md lists these.

An event's window is never refused, since its event may be the one that pages. Its taint is
followed like any other, and it is the step that would run it again that is refused.
"""

from datetime import datetime, tzinfo

from lineage_sentinel.backfill.taint_index import TaintedRange
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.time import NEAR_YEARS, Window, cut_like, windows_over

MOST_WINDOWS = 100_000  # of one table, that no recorded run wrote: eleven years of hours
_YEARS_IN_WORDS = f"a plan is limited to the years {NEAR_YEARS[0]} to {NEAR_YEARS[-1]}"


def check_year(instant: datetime, given: str) -> None:
    if instant.year not in NEAR_YEARS:
        raise UsageError(f"{given} is out of range: {_YEARS_IN_WORDS}")


def cut_up(span: Window, like: Window, zone: tzinfo) -> list[Window] | None:
    """The windows like that one which cover the span. None if they cannot be listed."""
    if span.end <= span.start:
        return []
    if like.is_far or span.width / like.width > MOST_WINDOWS:
        return None
    return list(windows_over(span, cut_like(like, zone)))


def past_the_limits(ranges: list[TaintedRange], windows: list[Window]) -> str | None:
    """Why a step may not be run, given its taint and the windows that it would redo."""
    if windows and windows[-1].is_far:
        return (
            f"one of its windows ends in the year {windows[-1].end.year}, and {_YEARS_IN_WORDS}: "
            "correct what its job reports, and run it by hand"
        )
    if windows and any(tainted.is_uncut for tainted in ranges):
        return (
            f"it is past the limit of {MOST_WINDOWS:,} windows for one table, or its job reports "
            f"one that ends after {NEAR_YEARS[-1]}: plan for a shorter time, or run it by hand"
        )
    return None
