"""What every query is given: a read-only snapshot, its project and store, and the time.

It is also where a person or token that is limited to some teams is kept from the others' data.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, tzinfo
from difflib import get_close_matches
from functools import cached_property

from lineage_sentinel.alerting.routing import team_in_charge, team_of
from lineage_sentinel.alerting.silences import Silences
from lineage_sentinel.config.problems import Problem
from lineage_sentinel.config.project import Project
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.graph import Graph, reachable
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.lineage.updater import LineageUpdater
from lineage_sentinel.model.errors import ForbiddenError, NotFoundError, UsageError
from lineage_sentinel.model.incidents import Incident, incident_number
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.notifications import Silence
from lineage_sentinel.model.state import State
from lineage_sentinel.model.teams import EVERY_TEAM, Teams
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
    teams: Teams = field(default=EVERY_TEAM, kw_only=True)  # whose data the asker may read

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

    def copy(self, project: Project | None = None, *, scratch: bool = False) -> "View":
        """Loaded anew, perhaps under another project, and for the same asker."""
        loaded = View.load(project or self.project, self.database, scratch=scratch)
        return replace(loaded, teams=self.teams)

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

    @cached_property
    def silences(self) -> Silences:
        return Silences(self.catalog)

    @cached_property
    def silences_in_force(self) -> list[Silence]:
        return self.silences.in_force(self.now)

    def owns(self, dataset: Name) -> bool:
        """Whether it is of one of the asker's teams."""
        return not self.teams.is_limited or team_of(dataset, self.catalog) in self.teams

    def depends_on(self, dataset: Name) -> bool:
        """Whether it is the asker's, or something of theirs is built from it."""
        return self.owns(dataset) or dataset in self._own_and_upstream

    def sees(self, incident: Incident) -> bool:
        """Also another team's, if it can reach the asker's tables: Now must not look calm then."""
        if not self.teams.is_limited or team_in_charge(incident, self.catalog) in self.teams:
            return True
        tables = (*incident.all_roots, *(breach.dataset for breach in incident.affected))
        was_told = not self.teams.names.isdisjoint(incident.teams_told)
        return was_told or not self._own_and_upstream.isdisjoint(map(self.graph.canonical, tables))

    @cached_property
    def own_datasets(self) -> Collection[Name]:
        datasets = self.graph.datasets
        return list(filter(self.owns, datasets)) if self.teams.is_limited else datasets

    @cached_property
    def _own_and_upstream(self) -> set[Name]:
        return set(reachable(self.own_datasets, self.graph.datasets.predecessors))

    def dataset(self, name: str, namespace: str | None = None, *, or_input: bool = False) -> Name:
        """`or_input` admits another team's too, if the asker's are built from it."""
        graph = self.graph
        namespaces = {namespace} if namespace else graph.namespaces()
        spelled = (graph.canonical(Name(space, name)) for space in namespaces)
        found = sorted({dataset for dataset in spelled if dataset in graph.datasets})
        allowed = list(filter(self.depends_on if or_input else self.owns, found))
        if found and not allowed:
            raise self.forbidden(name, team_of(found[0], self.catalog))
        # Left to choose among only the asker's, the gate could answer for the wrong table.
        if len(found) > 1:
            choices = ", ".join(dataset.namespace for dataset in allowed)
            raise UsageError(f"{name} is in several namespaces; give one as --namespace: {choices}")
        if not found:
            known = sorted({dataset.name for dataset in self.own_datasets})
            near = [other for other in known if name and other.lower().endswith(name.lower())]
            near = near[:3] or get_close_matches(name, known, n=3)
            hint = f"; did you mean {' or '.join(near)}?" if near and name not in near else ""
            where = f" in {namespace}" if namespace else ""
            raise NotFoundError(f"no event has named a dataset {name}{where}{hint}")
        return found[0]

    def incident(self, label: str) -> Incident:
        state, number = self.state, incident_number(label) or 0
        if incident := state.incidents.get(number):
            if not self.sees(incident):
                raise self.forbidden(incident.label, team_in_charge(incident, self.catalog))
            return incident
        was_opened = 0 < number <= state.head.counters.get("incident", 0)
        if was_opened and PruneMarks(self.database).of(HISTORY) != PruneMark():
            raise NotFoundError(f"there is no incident {label} any more: retention has pruned it")
        raise NotFoundError(f"there is no incident {label}")

    def heir(self, incident: Incident) -> Incident:
        """The one that answers for it now: itself, or the last that it was merged into."""
        while incident.merged_into is not None:
            incident = self.incident(str(incident.merged_into))
        return incident

    def need_team(self, team: str | None) -> None:
        """Raises ForbiddenError if a report is asked for by the name of another team."""
        if team is not None and team not in self.teams:
            raise ForbiddenError(f"you may see only the data of {self.teams}")

    def problems_shown(self, problems: Iterable[Problem]) -> list[Problem]:
        """A file that cannot be read is of no known team, and its mistake may quote it."""
        if not self.teams.is_limited:
            return list(problems)
        return [problem._replace(message="has a mistake") for problem in problems]

    def forbidden(self, subject: str, team: str | None) -> ForbiddenError:
        whose = f"belongs to {team}" if team else "belongs to no team"
        return ForbiddenError(f"{subject} {whose}, and you may see only the data of {self.teams}")
