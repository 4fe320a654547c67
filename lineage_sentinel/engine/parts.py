"""The views of the state that the engine and the questions asked of a store share."""

from lineage_sentinel.config.rules import Rules
from lineage_sentinel.incidents.manager import IncidentManager
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.runs import Runs
from lineage_sentinel.lineage.updater import LineageUpdater
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.state import State
from lineage_sentinel.quarantine.gate import Gate
from lineage_sentinel.quarantine.holds import Quarantine


class Parts:
    def __init__(self, state: State, rules: Rules) -> None:
        self.state = state
        self.catalog = Catalog(state, rules)
        self.graph = self.catalog.graph
        self.write_history = WriteHistory(self.catalog)
        self.runs = Runs(state)
        self.updater = LineageUpdater(state, self.graph)
        self.quarantine = Quarantine(self.catalog, self.write_history)
        self.gate = Gate(self.catalog, self.write_history, self.runs, self.quarantine)
        self.board = IncidentManager(self.catalog, self.write_history, self.runs)

    def declare_contracts(self) -> None:
        """A contract that gives a namespace needs no event to name its dataset."""
        for entry in self.catalog.rules.datasets:
            if entry.namespace and not entry.is_glob:
                self.updater.declare(Name(entry.namespace, entry.name))
