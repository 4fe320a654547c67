"""The paths by which a fault would reach a consumer with no check of its class on the way."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

import networkx as nx

from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import AlertClass, Tier

_CanAdd = Callable[[Name, AlertClass], bool]
# A path to a customer outweighs a good many to an experiment.
_WEIGHTS = {Tier.T0: 1000, Tier.T1: 100, Tier.T2: 10, Tier.T3: 1}


class Proposal(NamedTuple):
    dataset: Name
    kind: AlertClass
    closes: int  # paths, given the proposals before it


class Unseen:
    """A path starts at any dataset, since a fault can. Paths are counted, never listed."""

    def __init__(
        self,
        graph: "nx.DiGraph[Name]",
        watched: Mapping[Name, list[AlertClass]],
        read_by: Mapping[Name, list[Tier]],
    ) -> None:
        self._read_by = read_by
        self._order, self._parents = _upstream_first(graph, sorted(read_by))
        self._open: dict[AlertClass, list[Name]] = {
            kind: [name for name in self._order if kind not in watched.get(name, ())]
            for kind in AlertClass
            if kind is not AlertClass.MECHANICS
        }
        self.ending_at = {kind: self._count_ending(names) for kind, names in self._open.items()}

    def example(self, kind: AlertClass, end: Name) -> list[Name]:
        """One path, as long as it goes, from its start down to `end`."""
        counts, path = self.ending_at[kind], [end]
        while above := [name for name in self._parents[path[-1]] if name in counts]:
            path.append(max(above, key=lambda name: (counts[name], name)))
        return path[::-1]

    def proposals(self, most: int, can_add: _CanAdd) -> list[Proposal]:
        remaining = dict(self._open)
        can_add = cache(can_add)
        best = {kind: self._best(kind, ending, can_add) for kind, ending in self.ending_at.items()}
        chosen: list[Proposal] = []
        while len(chosen) < most and (found := list(filter(None, best.values()))):
            _, proposal = max(found, key=lambda scored: scored[0])
            chosen.append(proposal)
            kind = proposal.kind
            remaining[kind] = [name for name in remaining[kind] if name != proposal.dataset]
            best[kind] = self._best(kind, self._count_ending(remaining[kind]), can_add)
        return chosen

    def _count_ending(self, names: list[Name]) -> dict[Name, int]:
        counts: dict[Name, int] = {}
        for name in names:
            counts[name] = 1 + sum([counts.get(parent, 0) for parent in self._parents[name]])
        return counts

    def _best(
        self, kind: AlertClass, ending: dict[Name, int], can_add: _CanAdd
    ) -> tuple[int, Proposal] | None:
        names = list(ending)
        onward, weight = dict.fromkeys(names, 0), dict.fromkeys(names, 0)
        for name in reversed(names):
            for tier in self._read_by.get(name, ()):
                onward[name] += 1
                weight[name] += _WEIGHTS[tier]
            for parent in self._parents[name]:
                if onward[name] and parent in onward:
                    onward[parent] += onward[name]
                    weight[parent] += weight[name]
        ranked = sorted(filter(weight.get, names), key=lambda name: -ending[name] * weight[name])
        top = next((name for name in ranked if can_add(name, kind)), None)
        return top and (ending[top] * weight[top], Proposal(top, kind, ending[top] * onward[top]))


def _upstream_first(
    graph: "nx.DiGraph[Name]", ends: list[Name]
) -> tuple[list[Name], dict[Name, list[Name]]]:
    """What the ends depend on, and each one's parents, less any edge that closes a cycle."""
    parents: dict[Name, list[Name]] = {}
    entered, above = set(), graph.predecessors
    stack = [(name, False) for name in ends]
    while stack:
        name, is_finished = stack.pop()
        if is_finished:
            parents[name] = [parent for parent in above(name) if parent in parents]
        elif name not in entered:
            entered.add(name)
            stack += [(name, True), *((parent, False) for parent in sorted(above(name)))]
    return list(parents), parents
