"""Lays out the two drawings: a check's history, and an incident's graph."""

from collections import Counter
from math import isfinite
from typing import NamedTuple, TypeGuard

from lineage_sentinel.checks.check import number, percent
from lineage_sentinel.queries.datasets import PointJson, SeriesJson
from lineage_sentinel.queries.evidence import NodeJson

HEIGHT = 140
MOST_STOPS = 14
_MOST_BRANCHES = 5
_LONGEST_PATH = 10


class ChartMark(NamedTuple):
    x: float
    y: float
    point: PointJson


class Band(NamedTuple):
    kind: str
    x: float
    width: float
    y: float
    height: float


class Chart(NamedTuple):
    height: int
    marks: list[ChartMark]
    bands: list[Band]
    ticks: list[tuple[float, str]]


def chart(check: SeriesJson) -> Chart:
    """One slot for each write, placed in percent so that text keeps its size on a phone.

    A check that gives no numbers is a row of verdicts.
    """
    points = check["points"]
    slot = 100 / len(points)
    placed = [(round((index + 0.5) * slot, 2), point) for index, point in enumerate(points)]
    values: list[float] = [point["value"] for point in points if _is_number(point["value"])]
    if not values:
        return Chart(20, [ChartMark(x, 10, point) for x, point in placed], [], [])
    limits = [edge for point in points for edge in (*point["warn_at"], *point["critical_at"])]
    levels: list[float] = values + list(filter(_is_number, limits))
    if not any(levels):
        levels.append(1)  # so that a line of zeros lies along the bottom
    margin = (max(levels) - min(levels)) / 8 or abs(max(levels)) / 8
    low, high = min(levels) - margin, max(levels) + margin

    def y_of(value: float | None, otherwise: float = HEIGHT - 6) -> float:
        if value is None or not isfinite(value):
            return otherwise
        return round(HEIGHT * (high - value) / (high - low), 1)

    bands = []
    for kind in ("critical_at", "warn_at"):
        for index, point in enumerate(points):
            below, above = point[kind]
            if point[kind] == point["critical_at"] == [None, None]:
                continue
            top, bottom = y_of(above, 0), y_of(below, HEIGHT)
            if kind == "warn_at":  # a check can be critical before it would warn
                top = max(top, y_of(point["critical_at"][1], 0))
                bottom = min(bottom, y_of(point["critical_at"][0], HEIGHT))
            bands.append(Band(kind, round(index * slot, 3), round(slot, 3), top, bottom - top))
    show = percent if check["unit"] == "share" else _briefly
    ticks: list[tuple[float, str]] = []
    latest = points[-1]
    for level in (*latest["critical_at"], latest["baseline"], max(values), min(values)):
        if not _is_number(level) or level < 0 <= min(values):
            continue
        if all(abs(y_of(level) - y) > 14 for y, _ in ticks):
            ticks.append((y_of(level), show(level)))
    marks = [ChartMark(x, y_of(point["value"]), point) for x, point in placed]
    return Chart(HEIGHT, marks, bands, ticks)


def _is_number(value: float | None) -> TypeGuard[float]:
    return value is not None and isfinite(value)


def _briefly(value: float) -> str:
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e4, "k")):
        if abs(value) >= size:
            return f"{value / (1e3 if suffix == 'k' else size):.3g}{suffix}"
    return number(round(value) if abs(value) >= 100 else float(f"{value:.3g}"))


class GraphRow(NamedTuple):
    node: NodeJson
    lane: int
    from_lane: int | None  # that of its parent
    hidden: int  # datasets below it that are not drawn
    rails: dict[int, bool]  # lane -> carries evidence; above it
    onward: dict[int, bool]  # the same, below it


def stops(nodes: list[NodeJson]) -> list[GraphRow]:
    """One row for each dataset, like a transit map. The first of `nodes` that fit are drawn."""
    children = _chosen(nodes)
    size, drawn = [1] * len(nodes), Counter(dict.fromkeys(children, 1))
    for place in reversed(range(len(nodes))):
        if (parent := nodes[place]["from"]) is not None:
            size[parent] += size[place]
            drawn[parent] += drawn[place]
    rows: list[GraphRow] = []

    def draw(place: int, lane: int, from_lane: int | None, passing: dict[int, bool]) -> None:
        # The longest branch goes last and keeps the lane, so that a deep graph stays narrow.
        below = sorted(children[place], key=lambda child: (drawn[child], -child))
        hidden = size[place] - 1 - sum(size[child] for child in below)
        rails = dict(rows[-1].onward) if rows else {}
        onward = passing | rail(lane, below)
        rows.append(GraphRow(nodes[place], lane, from_lane, hidden, rails, onward))
        for index, child in enumerate(below, 1):
            rest = below[index:]
            draw(child, lane + 1 if rest else lane, lane, passing | rail(lane, rest))

    def rail(lane: int, ahead: list[int]) -> dict[int, bool]:
        return {lane: any(nodes[child]["on_evidence"] for child in ahead)} if ahead else {}

    for place in children[None]:
        draw(place, 0, None, {})
    return rows


def _chosen(nodes: list[NodeJson]) -> dict[int | None, list[int]]:
    children: dict[int | None, list[int]] = {None: []}
    depths: dict[int | None, int] = {None: 0}
    for place, node in enumerate(nodes):
        parent = node["from"]
        has_room = parent in children and len(children[parent]) < _MOST_BRANCHES
        if has_room and depths[parent] < _LONGEST_PATH:
            children[parent].append(place)
            children[place], depths[place] = [], depths[parent] + 1
            if len(children) > MOST_STOPS:
                break
    return children
