"""Lays out one check's history. Across is in percent, so that text keeps its size on a phone."""

from math import isfinite
from typing import NamedTuple

from lineage_sentinel.checks.check import number, percent
from lineage_sentinel.queries.documents import Document

HEIGHT = 140


class Mark(NamedTuple):
    x: float
    y: float
    point: Document


class Band(NamedTuple):
    kind: str
    x: float
    width: float
    y: float
    height: float


class Chart(NamedTuple):
    height: int
    marks: list[Mark]
    bands: list[Band]
    ticks: list[tuple[float, str]]


def chart(check: Document) -> Chart:
    """One slot for each write. A check that gives no numbers is a row of verdicts."""
    points = check["points"]
    slot = 100 / len(points)
    centres = [round((index + 0.5) * slot, 2) for index in range(len(points))]
    values: list[float] = [one["value"] for one in points if _is_number(one["value"])]
    if not values:
        return Chart(20, [Mark(x, 10, one) for x, one in zip(centres, points, strict=True)], [], [])
    limits = [edge for one in points for edge in (*one["warn_at"], *one["critical_at"])]
    levels: list[float] = values + list(filter(_is_number, limits))
    levels += [] if any(levels) else [1]  # a line of zeros lies along the foot
    margin = (max(levels) - min(levels)) / 8 or abs(max(levels)) / 8
    low, high = min(levels) - margin, max(levels) + margin

    def y_of(value: float | None, otherwise: float = HEIGHT - 6) -> float:
        if value is None or not isfinite(value):
            return otherwise
        return round(HEIGHT * (high - value) / (high - low), 1)

    bands = []
    for kind in ("critical_at", "warn_at"):
        for index, one in enumerate(points):
            below, above = one[kind]
            if one[kind] == one["critical_at"] == [None, None]:
                continue
            top, bottom = y_of(above, 0), y_of(below, HEIGHT)
            if kind == "warn_at":  # a check can be critical before it would warn
                top = max(top, y_of(one["critical_at"][1], 0))
                bottom = min(bottom, y_of(one["critical_at"][0], HEIGHT))
            bands.append(Band(kind, round(index * slot, 3), round(slot, 3), top, bottom - top))
    show = percent if check["unit"] == "share" else _briefly
    ticks: list[tuple[float, str]] = []
    latest = points[-1]
    for level in (*latest["critical_at"], latest["baseline"], max(values), min(values)):
        is_possible = _is_number(level) and (level >= 0 or min(values) < 0)
        if is_possible and all(abs(y_of(level) - y) > 14 for y, _ in ticks):
            ticks.append((y_of(level), show(level)))
    marks = [Mark(x, y_of(one["value"]), one) for x, one in zip(centres, points, strict=True)]
    return Chart(HEIGHT, marks, bands, ticks)


def _is_number(value: float | None) -> bool:
    return value is not None and isfinite(value)


def _briefly(value: float) -> str:
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e4, "k")):
        if abs(value) >= size:
            return f"{value / (1e3 if suffix == 'k' else size):.3g}{suffix}"
    return number(round(value) if abs(value) >= 100 else float(f"{value:.3g}"))
