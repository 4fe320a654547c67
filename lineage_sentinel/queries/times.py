"""Times and windows as people type them."""

import re
from datetime import datetime, tzinfo

from lineage_sentinel.config.values import parse_duration, parse_instant
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.time import EPOCH, Window


def read_instant(text: str, zone: tzinfo) -> datetime:
    instant = parse_instant(text, zone)
    if not 1 < instant.year < 9999:  # a day either side of it would run off the calendar
        raise UsageError(f"{text} is out of range")
    return instant


def read_since(text: str, zone: tzinfo, end: datetime) -> datetime:
    """A time, or a duration before `end`."""
    if re.search(r"\d[-/]\d|\d\.\d+\.\d", text):
        return max(parse_instant(text, zone), EPOCH)
    return end - min(parse_duration(text), end - EPOCH)


def read_window(text: str | None, zone: tzinfo) -> Window | None:
    if text is None:
        return None
    if text.count("/") != 1:
        raise UsageError(f"{text!r} is not a window: write START/END, as in 2026-03-01/2026-03-02")
    window = Window(*(read_instant(edge, zone) for edge in text.split("/")))
    if window.end <= window.start:
        raise UsageError(f"the window {text} is empty: its end is exclusive, and must be later")
    return window
