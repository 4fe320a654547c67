"""Usual volumes and null rates, from the findings that every measured write gets as evidence."""

import math
from statistics import median
from typing import Any

from lineage_sentinel.config.checks import NullRate, Volume
from lineage_sentinel.model.findings import Finding
from lineage_sentinel.model.writes import Write, WriteMode
from lineage_sentinel.reports.landings import ordinary_most

Keys = dict[str, Any]
FEWEST = 3
_HEADROOM = 1.25  # a warning that repeats is a breach, so ordinary writes must stay clear of it
_WIDEST_WARNING = 0.45  # twice that is the last threshold that an empty write would cross


def volume_for(writes: list[Write]) -> Keys | bool | str:
    """The settings, or why there are none."""
    findings = _findings(writes, "volume")
    offs = [abs(one.off) for one in findings if one.off is not None]
    if len(offs) < FEWEST:
        return "too few row counts were recorded"
    usual = Volume()
    warn = math.ceil(20 * _HEADROOM * ordinary_most(offs, 0.05)) / 20
    if warn > _WIDEST_WARNING:
        return "its row counts vary too much"
    settings: Keys = {}
    if expected := _one_level(writes, usual.warn):
        settings["expected"] = expected
    if warn > usual.warn:
        settings |= {"warn": _percent(warn), "critical": _percent(max(2 * warn, usual.critical))}
    return settings or True


def null_rate_for(writes: list[Write]) -> Keys | str:
    """The settings, or why there are none."""
    rates: dict[str, list[float]] = {}
    for one in _findings(writes, "null_rate"):
        if one.column and one.value is not None and is_spellable(one.column):
            rates.setdefault(one.column, []).append(one.value)
    latest = {one.column for one in _findings(writes[-FEWEST:], "null_rate")}
    known = {name: seen for name, seen in rates.items() if len(seen) >= FEWEST and name in latest}
    if not known:
        return "too few null counts were recorded"
    steady = {name: _percent(median(seen)) for name, seen in known.items() if _is_steady(seen)}
    return {"columns": steady} if steady else "its null rates vary too much"


def is_spellable(name: str) -> bool:
    """Project files fill in variables, and trim what they are given."""
    return "${" not in name and name == name.strip()


def _findings(writes: list[Write], check: str) -> list[Finding]:
    return [one for write in writes for one in write.findings if one.check == check]


def _one_level(writes: list[Write], tolerance: float) -> int | None:
    """`expected` seeds every weekday, hour and source, so it must fit them all."""
    counts = [m.rows for write in writes for m in write.measurements.values() if m.rows is not None]
    if not counts or writes[-1].mode is WriteMode.MERGE:  # a warehouse would count the whole table
        return None
    level = median(counts)
    fitting = sum(abs(rows - level) <= level * tolerance / _HEADROOM for rows in counts)
    return round(float(f"{level:.3g}")) if fitting >= 0.9 * len(counts) else None


def _is_steady(rates: list[float]) -> bool:
    limits, usual = NullRate(), median(rates)
    multiplied = max(limits.critical_times * usual, limits.critical_above)
    room = min(limits.warn, multiplied - usual)
    return _HEADROOM * (ordinary_most(rates, 0.01) - usual) < room


def _percent(share: float) -> str:
    return f"{round(100 * share, 1):g}%"
