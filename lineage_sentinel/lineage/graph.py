"""The lineage graph: datasets by their canonical names, the jobs between them, their columns."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import TypeVar

import networkx as nx

from lineage_sentinel.config.rules import Rules
from lineage_sentinel.lineage.identity import Identity
from lineage_sentinel.lineage.schedule import cadence
from lineage_sentinel.model.facts import DatasetFacts, JobFacts, Output
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.state import State
from lineage_sentinel.model.time import DAY, EPOCH
from lineage_sentinel.rootcause.thresholds import PERIODS_UNTIL_REPLACED, PERIODS_UNTIL_RETIRED

STATED = (
    "shape",
    "mode",
    "time_column",
    "grain",
    "owner",
    "exposures",
    "schema",
    "lineage",
    "shaped_by",
    "uses",
    "inputs",
    "inlines",
)
_LATEST = ("dropped_at", "emptied_at", "written_at", "fresh_at", "newest_slot")

_Node = TypeVar("_Node")
Writer = tuple[JobFacts, Output]


def reachable(starts: Iterable[_Node], step: Callable[[_Node], Iterable[_Node]]) -> list[_Node]:
    """The starts, and all that repeated steps lead to from them, nearest first."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for node in found:
        for neighbour in step(node):
            if neighbour not in seen:
                seen.add(neighbour)
                found.append(neighbour)
    return found


class Graph:
    """Derived from the state's facts, and never stored."""

    def __init__(self, state: State, rules: Rules) -> None:
        self._state = state
        self._rules = rules
        self.mapping_version = 0  # rises when a name may mean another dataset than before
        self.version = 0  # rises on any change
        # Added since the catalog last looked. None if more than that has changed.
        self.new_edges: list[tuple[Name, Name]] | None = None
        self.rewired: set[Name] = set()  # gained or lost a child, since the engine last looked
        self.rebuild()

    def follow(self, rules: Rules) -> None:
        self._rules = rules
        self.rebuild()

    def rebuild(self) -> None:
        self.mapping_version += 1
        self.version += 1
        self.new_edges = None
        self._identity = Identity(self._rules, self._state.datasets)
        self.canonical = self._identity.canonical
        self.spellings = self._identity.spellings
        self.datasets: nx.DiGraph[Name] = nx.DiGraph()
        self.datasets.add_nodes_from(map(self.canonical, self._state.datasets))
        staged = (name for facts in self._state.datasets.values() for name in facts.staged_as)
        self.staging_tables = set(map(self.canonical, staged))
        self._writers: dict[Name, list[Writer]] = {}
        self._former_children: dict[Name, set[Name]] = {}
        for job in self._state.jobs.values():
            for output in job.outputs:
                self._writers.setdefault(self.canonical(output.dataset), []).append((job, output))
        for dataset in list(self.datasets):
            self._rewire(dataset)

    def add(self, facts: DatasetFacts) -> None:
        if self._identity.has_links(facts) and not self._identity.add_with_links(facts):
            self.rebuild()
        dataset = self._identity.add(facts.name)
        if len(self.spellings(dataset)) > 1:
            self.new_edges = None  # a consumer may read it by its new name
        self.datasets.add_node(dataset)
        if self.declared_inputs(dataset):
            self._rewire(dataset)
        self._state.changes.datasets.append(dataset)

    def connect(self, job: JobFacts, output: Output) -> None:
        dataset = self.canonical(output.dataset)
        writers = self._writers.setdefault(dataset, [])
        if not any(known is output for _, known in writers):
            writers.append((job, output))
        self._rewire(dataset)

    def restated(self, name: Name) -> None:
        self.version += 1
        self._rewire(self.canonical(name))

    def written(self, name: Name) -> None:
        if name != self.canonical(name) and self._identity.was_renamed(name):
            self.rebuild()
        else:
            self.review_writers(name)

    def review_writers(self, name: Name) -> None:
        """One of several may have retired, or come back."""
        dataset = self.canonical(name)
        if len(self._writers.get(dataset, ())) > 1:
            self._rewire(dataset)

    def facts(self, dataset: Name) -> DatasetFacts:
        """What is known under all of a dataset's names."""
        stored, names = self._state.datasets, self.spellings(dataset)
        if len(names) == 1 and (facts := stored.get(names[0])):
            return facts
        known = [stored[name] for name in names if name in stored]
        if len(known) == 1:
            return known[0]
        return _merged(dataset, known)

    def parents(self, dataset: Name) -> list[Name]:
        return sorted(self.datasets.predecessors(dataset)) if dataset in self.datasets else []

    def declared_inputs(self, dataset: Name) -> list[Name]:
        """As the project spells them. Every write of the dataset, however old, read them."""
        return self._identity.declared.inputs(self.spellings(dataset))

    def children(self, dataset: Name) -> list[Name]:
        return sorted(self.datasets.successors(dataset)) if dataset in self.datasets else []

    def children_ever(self, dataset: Name) -> list[Name]:
        """With those that only a retired job built from it."""
        former = self._former_children.get(dataset, ())
        return sorted({*self.datasets.succ.get(dataset, ()), *former})

    def upstream(self, dataset: Name) -> set[Name]:
        return nx.ancestors(self.datasets, dataset) if dataset in self.datasets else set()

    def downstream(self, dataset: Name) -> set[Name]:
        return nx.descendants(self.datasets, dataset) if dataset in self.datasets else set()

    def cycle(self, dataset: Name) -> set[Name]:
        """The other members of a cycle that the dataset is part of."""
        above = self.upstream(dataset)
        if above.isdisjoint(self.datasets.succ.get(dataset, ())):
            return set()
        return above & self.downstream(dataset)

    def writers(self, dataset: Name) -> list[Writer]:
        """The jobs that still write a dataset, the last to do so first."""
        writers = self._writers.get(dataset, [])
        if len(writers) < 2:
            return writers
        current = [writer for writer in writers if not _is_retired(writer, writers)]
        return sorted(current, key=lambda w: (w[1].last_write or EPOCH, w[0].key), reverse=True)

    def writers_ever(self, dataset: Name) -> list[Writer]:
        """With those that have retired, in no order."""
        return self._writers.get(dataset, [])

    def producer(self, dataset: Name) -> JobFacts | None:
        writers = self.writers(dataset)
        return writers[0][0] if writers else None

    def maker(self, dataset: Name) -> Name:
        """The same for all outputs of one job: its key, or else the dataset itself."""
        job = self.producer(dataset)
        return job.key if job else dataset

    def outputs(self, job: JobFacts) -> list[Name]:
        return sorted({self.canonical(output.dataset) for output in job.outputs})

    def namespaces(self) -> set[str]:
        return self._identity.namespaces

    def _rewire(self, dataset: Name) -> None:
        names = {*(self.facts(dataset).inputs or ()), *self.declared_inputs(dataset)}
        for _, output in self.writers(dataset):
            names.update(output.inputs, output.announced)
        parents = set(map(self.canonical, names)) - {dataset}
        for _, output in self._writers.get(dataset, ()):
            for former in set(map(self.canonical, output.inputs)) - parents - {dataset}:
                self._former_children.setdefault(former, set()).add(dataset)
        before = set(self.datasets.pred.get(dataset, ()))
        if parents != before:
            self.version += 1
            self.rewired |= parents ^ before
            if before - parents:
                self.new_edges = None
            elif self.new_edges is not None:
                self.new_edges += ((parent, dataset) for parent in parents - before)
            self.datasets.remove_edges_from((parent, dataset) for parent in before - parents)
            self.datasets.add_edges_from((parent, dataset) for parent in parents - before)


def _is_retired(writer: Writer, writers: list[Writer]) -> bool:
    """Whether another job has gone on writing its output for so long that it no longer does."""
    job, output = writer
    last = output.last_write or job.seen
    period = cadence(job) or DAY
    for _, other in writers:
        if other is not output and other.first_write and other.last_write:
            is_successor = other.first_write > last
            periods = PERIODS_UNTIL_REPLACED if is_successor else PERIODS_UNTIL_RETIRED
            if other.last_write > last + periods * period:
                return True
    return False


def _merged(dataset: Name, known: list[DatasetFacts]) -> DatasetFacts:
    merged = DatasetFacts(dataset)
    for facts in known:
        for field, at in facts.stated.items():
            if field not in merged.stated or at > merged.stated[field]:
                merged.stated[field] = at
                setattr(merged, field, getattr(facts, field))
        merged.partitions = merged.partitions or facts.partitions
        merged.staged_as += facts.staged_as
    for field in _LATEST:
        times: list[datetime] = [at for facts in known if (at := getattr(facts, field))]
        setattr(merged, field, max(times, default=None))
    return merged
