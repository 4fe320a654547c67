"""The views of the state that the engine and the questions asked of a store share."""

from lineage_sentinel.config.rules import Rules
from lineage_sentinel.incidents.manager import IncidentManager
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.lineage.updater import LineageUpdater
from lineage_sentinel.model.state import State
from lineage_sentinel.quarantine.holds import Quarantine


class Parts:
    def __init__(self, state: State, rules: Rules) -> None:
        self.state = state
        self.snapshot = snapshot = Snapshot.of(state, rules)
        self.catalog, self.graph = snapshot.catalog, snapshot.graph
        self.write_history, self.runs = snapshot.write_history, snapshot.runs
        self.updater = LineageUpdater(state, self.graph)
        self.quarantine = Quarantine(snapshot)
        self.board = IncidentManager(self.catalog, self.write_history, self.runs)
