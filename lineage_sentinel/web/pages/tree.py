"""Lays out an incident's graph like a line on a transit map: one row for each stop."""

from collections import Counter
from dataclasses import dataclass, field

from lineage_sentinel.queries.documents import Document

MOST_STOPS = 14
_MOST_BRANCHES = 5
_LONGEST_PATH = 10


@dataclass
class Stop:
    node: Document
    lane: int
    from_lane: int | None  # that of its parent
    hidden: int  # datasets below it that are not drawn
    rails: dict[int, bool] = field(default_factory=dict)  # lane -> carries evidence; above it
    onward: dict[int, bool] = field(default_factory=dict)  # the same, below it


def stops(nodes: list[Document]) -> list[Stop]:
    """`nodes` come parents first and most telling first, so the first that fit are drawn."""
    children = _chosen(nodes)
    size, drawn = [1] * len(nodes), Counter(dict.fromkeys(children, 1))
    for place in reversed(range(len(nodes))):
        if (parent := nodes[place]["from"]) is not None:
            size[parent] += size[place]
            drawn[parent] += drawn[place]
    rows: list[Stop] = []

    def draw(place: int, lane: int, from_lane: int | None, passing: dict[int, bool]) -> None:
        # The longest branch goes last and keeps the lane, so that a deep graph stays narrow.
        below = sorted(children[place], key=lambda one: (drawn[one], -one))
        hidden = size[place] - 1 - sum(size[one] for one in below)
        rails = dict(rows[-1].onward) if rows else {}
        rows.append(Stop(nodes[place], lane, from_lane, hidden, rails, passing | rail(lane, below)))
        for index, child in enumerate(below, 1):
            rest = below[index:]
            draw(child, lane + bool(rest), lane, passing | rail(lane, rest))

    def rail(lane: int, ahead: list[int]) -> dict[int, bool]:
        return {lane: any(nodes[one]["on_evidence"] for one in ahead)} if ahead else {}

    for place in children[None]:
        draw(place, 0, None, {})
    return rows


def _chosen(nodes: list[Document]) -> dict[int | None, list[int]]:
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
