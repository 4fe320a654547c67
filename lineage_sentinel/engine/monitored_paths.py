"""Which datasets have gained, lost or changed a monitor because the lineage below them has."""

from collections.abc import Iterable
from dataclasses import dataclass

from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Tier


@dataclass
class MonitoredPaths(UsesSnapshot):
    def __post_init__(self) -> None:
        super().__post_init__()
        self._tiers: dict[Name, Tier | None] = {}
        self.moved(self._graph.datasets)

    def moved(self, rewired: Iterable[Name]) -> list[Name]:
        """Those under `monitor_paths` whose tier is not what it was at the last call."""
        graph, catalog = self._graph, self._catalog
        if not catalog.rules.monitors_paths:
            self._tiers.clear()
            return []
        moved, pending = [], list(rewired)
        while pending:
            dataset = pending.pop()
            if (tier := catalog.declared_tier(dataset)) != self._tiers.get(dataset):
                self._tiers[dataset] = tier
                pending += graph.datasets.pred.get(dataset, ())
                if catalog.contract(dataset).follows_paths:
                    moved.append(dataset)
        return sorted(moved)
