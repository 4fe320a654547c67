"""What every query is given: a read-only snapshot, its project and store, and the time."""

from dataclasses import dataclass
from datetime import datetime, tzinfo
from difflib import get_close_matches

from lineage_sentinel.config.project import Project
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.graph import Graph
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.lineage.updater import LineageUpdater
from lineage_sentinel.model.errors import NotFoundError, UsageError
from lineage_sentinel.model.incidents import Incident, incident_number
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.state import State
from lineage_sentinel.store.clock import clock_for
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.history import StoredHistory
from lineage_sentinel.store.records import load_state
from lineage_sentinel.store.retention import HISTORY, PruneMark, PruneMarks


def snapshot_of(state: State, rules: Rules) -> Snapshot:
    """Adds the datasets that these rules declare, as an engine that loaded them would."""
    snapshot = Snapshot.of(state, rules)
    LineageUpdater(state, snapshot.graph).declare_contracts(rules)
    return snapshot


def _rules_served(state: State) -> Rules | None:
    from lineage_sentinel.engine.engine import RULES  # no report should wait for the engine to load

    document = state.documents.get(RULES) if state.head.live else None
    return Rules.from_document(document) if document else None


@dataclass
class View:
    project: Project
    database: Database
    snapshot: Snapshot
    now: datetime

    @staticmethod
    def load(
        project: Project, database: Database, *, as_served: bool = False, scratch: bool = False
    ) -> "View":
        """`as_served` reads a served store under the project that its server loaded.

        `scratch` lets the caller change the copy in memory. Never share such a view.
        """
        state = load_state(database)
        served = _rules_served(state) if as_served else None
        snapshot = snapshot_of(state, served or project.rules)
        state.set_read_only(not scratch)
        return View.of(project, database, snapshot, clock_for(database)())

    @staticmethod
    def of(project: Project, database: Database, snapshot: Snapshot, now: datetime) -> "View":
        """For a replayed store, `now` gives way to the time of its last entry."""
        head = snapshot.state.head
        replayed = head.position and not head.live
        return View(project, database, snapshot, head.now if replayed else now)

    @property
    def state(self) -> State:
        return self.snapshot.state

    @property
    def catalog(self) -> Catalog:
        return self.snapshot.catalog

    @property
    def graph(self) -> Graph:
        return self.snapshot.graph

    @property
    def zone(self) -> tzinfo:
        return self.catalog.rules.zone

    @property
    def history(self) -> StoredHistory:
        return StoredHistory(self.database)

    def dataset(self, name: str, namespace: str | None = None) -> Name:
        graph = self.graph
        namespaces = {namespace} if namespace else graph.namespaces()
        spelled = (graph.canonical(Name(space, name)) for space in namespaces)
        found = sorted({dataset for dataset in spelled if dataset in graph.datasets})
        if len(found) > 1:
            choices = ", ".join(dataset.namespace for dataset in found)
            raise UsageError(f"{name} is in several namespaces; give one as --namespace: {choices}")
        if not found:
            known = sorted({dataset.name for dataset in graph.datasets})
            near = [other for other in known if name and other.lower().endswith(name.lower())]
            near = near[:3] or get_close_matches(name, known, n=3)
            hint = f"; did you mean {' or '.join(near)}?" if near and name not in near else ""
            where = f" in {namespace}" if namespace else ""
            raise NotFoundError(f"no event has named a dataset {name}{where}{hint}")
        return found[0]

    def incident(self, label: str) -> Incident:
        state, number = self.state, incident_number(label) or 0
        if incident := state.incidents.get(number):
            return incident
        was_opened = 0 < number <= state.head.counters.get("incident", 0)
        if was_opened and PruneMarks(self.database).of(HISTORY) != PruneMark():
            raise NotFoundError(f"there is no incident {label} any more: retention has pruned it")
        raise NotFoundError(f"there is no incident {label}")
