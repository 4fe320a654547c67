"""The state as it stands, with the indexes through which it is read."""

from dataclasses import dataclass
from typing import Self

from lineage_sentinel.config.rules import Rules
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.graph import Graph
from lineage_sentinel.lineage.runs import Runs
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.state import State


@dataclass(frozen=True)
class Snapshot:
    """For code that only asks. A server lends its own out under `State.read_only`."""

    state: State
    catalog: Catalog
    graph: Graph
    write_history: WriteHistory
    runs: Runs

    @classmethod
    def of(cls, state: State, rules: Rules) -> Self:
        catalog = Catalog(state, rules)
        return cls(state, catalog, catalog.graph, WriteHistory(catalog), Runs(state))


@dataclass
class UsesSnapshot:
    """The base of a class that is given a snapshot first, and whatever else it needs as fields."""

    _snapshot: Snapshot

    def __post_init__(self) -> None:
        snapshot = self._snapshot
        self._state, self._catalog, self._graph = snapshot.state, snapshot.catalog, snapshot.graph
        self._history, self._runs = snapshot.write_history, snapshot.runs
