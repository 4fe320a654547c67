"""The paths by which a fault would reach a consumer with no check of its class on the way."""

from collections.abc import Callable, Mapping
from functools import cache
from itertools import compress, count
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
    """A path starts at any dataset, since a fault can. Paths are counted, never listed.

    They are counted again for each proposal, so a dataset goes by its place in `_names`.
    """

    def __init__(
        self,
        graph: "nx.DiGraph[Name]",
        watched: Mapping[Name, list[AlertClass]],
        read_by: Mapping[Name, list[Tier]],
    ) -> None:
        parents = _upstream_first(graph, sorted(read_by))
        self._names = list(parents)
        self._places = {name: place for place, name in enumerate(self._names)}
        self._parents = [[self._places[name] for name in above] for above in parents.values()]
        self._read_by = {self._places[name]: tiers for name, tiers in read_by.items()}
        classes = [watched.get(name, ()) for name in self._names]
        self._ending: dict[AlertClass, list[int]] = {
            kind: self._count_ending([kind not in own for own in classes])
            for kind in AlertClass
            if kind is not AlertClass.MECHANICS
        }

    def ending_at(self, ends: list[Name]) -> dict[AlertClass, dict[Name, int]]:
        """How many paths of each class end at each of these, which consumers read."""
        return {
            kind: {end: counts[self._places[end]] for end in ends}
            for kind, counts in self._ending.items()
        }

    def example(self, kind: AlertClass, end: Name) -> list[Name]:
        """One path, as long as it goes, from its start down to `end`."""
        counts, names, path = self._ending[kind], self._names, [self._places[end]]
        while above := [place for place in self._parents[path[-1]] if counts[place]]:
            path.append(max(above, key=lambda place: (counts[place], names[place])))
        return [names[place] for place in reversed(path)]

    def proposals(self, most: int, can_add: _CanAdd) -> list[Proposal]:
        ending, can_add = dict(self._ending), cache(can_add)
        best = {kind: self._best(kind, counts, can_add) for kind, counts in ending.items()}
        chosen: list[Proposal] = []
        while len(chosen) < most and (found := list(filter(None, best.values()))):
            _, proposal = max(found, key=lambda scored: scored[0])
            chosen.append(proposal)
            kind = proposal.kind
            is_unwatched = list(map(bool, ending[kind]))
            is_unwatched[self._places[proposal.dataset]] = False
            ending[kind] = self._count_ending(is_unwatched)
            best[kind] = self._best(kind, ending[kind], can_add)
        return chosen

    def _count_ending(self, is_unwatched: list[bool]) -> list[int]:
        """The paths that end at each dataset. A watched one has none."""
        counts = [0] * len(is_unwatched)
        for place in compress(count(), is_unwatched):
            counts[place] = 1
            for parent in self._parents[place]:
                counts[place] += counts[parent]
        return counts

    def _best(
        self, kind: AlertClass, ending: list[int], can_add: _CanAdd
    ) -> tuple[int, Proposal] | None:
        unwatched = list(compress(count(), ending))
        onward, weight = [0] * len(ending), [0] * len(ending)
        for place, tiers in self._read_by.items():
            onward[place], weight[place] = len(tiers), sum(_WEIGHTS[tier] for tier in tiers)
        for place in reversed(unwatched):
            for parent in self._parents[place]:
                onward[parent] += onward[place]
                weight[parent] += weight[place]
        scores = {place: ending[place] * weight[place] for place in unwatched if weight[place]}
        for place in sorted(scores, key=scores.__getitem__, reverse=True):
            if can_add(name := self._names[place], kind):
                return scores[place], Proposal(name, kind, ending[place] * onward[place])
        return None


def _upstream_first(graph: "nx.DiGraph[Name]", ends: list[Name]) -> dict[Name, list[Name]]:
    """What the ends depend on, with each one's parents, less any edge that closes a cycle."""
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
    return parents
