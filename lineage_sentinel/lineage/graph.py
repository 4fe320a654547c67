"""The lineage graph: datasets by their canonical names, the jobs between them, their columns."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from operator import itemgetter
from typing import TypeVar

import networkx as nx

from lineage_sentinel.config.rules import Rules
from lineage_sentinel.lineage.identity import Identity
from lineage_sentinel.lineage.merged_facts import MergedFacts
from lineage_sentinel.lineage.writers import Writer, Writers
from lineage_sentinel.model.facts import DatasetFacts, JobFacts, Output
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.state import State
from lineage_sentinel.model.time import END_OF_TIME, EPOCH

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

_Node = TypeVar("_Node")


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


@dataclass
class GraphNews:
    """What has changed since the engine last looked."""

    rewired: set[Name] = field(default_factory=set)  # restated, or at either end of an edge
    cut_off: set[Name] = field(default_factory=set)  # has lost an input
    remapped: set[Name] = field(default_factory=set)  # may mean another dataset than before
    is_rebuilt: bool = False  # any name may


class Graph:
    """Derived from the state's facts, and never stored."""

    def __init__(self, state: State, rules: Rules) -> None:
        self._state = state
        self.mapping_version = 0  # rises when a name may mean another dataset than before
        self.version = 0  # rises on any change of names, edges or stated facts
        self.writers_version = 0  # rises when a dataset gains or loses a job
        self.follow(rules)

    def follow(self, rules: Rules) -> None:
        self.mapping_version += 1
        self.version += 1
        self._news: GraphNews | None = GraphNews(is_rebuilt=True)
        # Since the catalog last looked: what can only raise tiers, and where they may have fallen.
        self.new_edges: set[tuple[Name, Name]] = set()
        self.untiered: set[Name] = set()
        self._identity = Identity(rules, self._state.datasets)
        self.canonical = self._identity.canonical
        self.spellings = self._identity.spellings
        self._merged = MergedFacts(self._state.datasets, self.canonical)
        self.datasets: nx.DiGraph[Name] = nx.DiGraph()
        self.datasets.add_nodes_from(map(self.canonical, self._state.datasets))
        self._staged = {name for facts in self._state.datasets.values() for name in facts.staged_as}
        self.staging_tables = set(map(self.canonical, self._staged))
        self._writers: dict[Name, list[Writer]] = {}
        self._several: dict[Name, Writers] = {}  # of the datasets that have more than one
        self._shared_by: dict[Name, set[Name]] = {}  # those datasets, by each job that writes them
        self._outputs: dict[Name, list[Name]] = {}
        self._former: nx.DiGraph[Name] = nx.DiGraph()  # edges that have ended, each with `until`
        for job in self._state.jobs.values():
            for output in job.outputs:
                self._enlist(job, output)
        for dataset in list(self.datasets):
            self._rewire(dataset)
        self.new_edges.clear()

    def take_news(self) -> GraphNews | None:
        news, self._news = self._news, None
        return news

    def add(self, facts: DatasetFacts) -> None:
        if self._identity.has_links(facts) and not self._identity.join(facts):
            self.relink(facts)
        is_known = self._identity.knows(facts.name)
        dataset = self._identity.add(facts.name)
        if not is_known and len(self.spellings(dataset)) > 1:
            self._untier(dataset)  # a consumer may read it by its new name
        self.datasets.add_node(dataset)
        if self.declared_inputs(dataset):
            self._rewire(dataset)
        self._state.changes.datasets.append(dataset)

    def relink(self, facts: DatasetFacts) -> None:
        """Its symlinks, earlier names or staging tables have changed."""
        old, new = self._identity.relink(facts)
        children = {child for name in old for child in self.children_ever(name)}
        writers = [writer for name in sorted(old) for writer in self._dismiss(name)]
        for name in old - new:
            self._remove(name)
        self.datasets.add_nodes_from(sorted(new))
        for writer in writers:
            self._enlist(*writer)
        self._staged.update(facts.staged_as)
        staged = {name for name in new if not self._staged.isdisjoint(self.spellings(name))}
        staged |= set(map(self.canonical, facts.staged_as)) - self.staging_tables
        self.staging_tables -= old
        self.staging_tables |= staged
        for name in sorted(new | (children - old)):
            self._rewire(name)
        if old:
            self.mapping_version += 1
            self._told().remapped |= old | new | staged
            for name in new:
                self._untier(name)

    def connect(self, job: JobFacts, output: Output, *, is_new: bool) -> None:
        if is_new:
            self._enlist(job, output)
        self._rewire(self.canonical(output.dataset))

    def restated(self, name: Name) -> None:
        self.version += 1
        self._told().rewired.add(self.canonical(name))
        self._rewire(self.canonical(name))

    def written(self, name: Name, job: Name | None) -> None:
        dataset = self.canonical(name)
        if name != dataset and self._identity.was_renamed(name):
            self.relink(self._state.datasets[name])
        elif job is not None and dataset in self._shared_by.get(job, ()):
            self._review_writer(dataset, job)

    def job_changed(self, job: Name) -> None:
        """Where it is one of several writers, it may have retired others, or come back."""
        for dataset in self._shared_by.get(job, ()):
            self._review_writer(dataset, job)

    def forget(self, datasets: Collection[Name], jobs: Collection[JobFacts]) -> None:
        """They have left the state, and so have those datasets from every job's outputs."""
        written = {self.canonical(output.dataset) for job in jobs for output in job.outputs}
        for dataset in written.difference(datasets):
            for job, output in self._dismiss(dataset, keep_children=True):
                if job.key in self._state.jobs:
                    self._enlist(job, output)
            self._rewire(dataset)
        for dataset in datasets:
            self._dismiss(dataset)
            self._remove(dataset)
            self._identity.forget(dataset)
        self.staging_tables.difference_update(datasets)
        self.mapping_version += 1

    def facts(self, dataset: Name) -> DatasetFacts:
        """What is known under all of a dataset's names."""
        names = self.spellings(dataset)
        if len(names) == 1 and (facts := self._state.datasets.get(names[0])):
            return facts
        return self._merged.of(dataset, names)

    def parents(self, dataset: Name) -> list[Name]:
        return sorted(self.datasets.predecessors(dataset)) if dataset in self.datasets else []

    def parents_of_all(self, datasets: Iterable[Name]) -> set[Name]:
        known = filter(self.datasets.has_node, datasets)
        return set(chain.from_iterable(map(self.datasets.predecessors, known)))

    def declared_inputs(self, dataset: Name) -> list[Name]:
        """As the project spells them. Every write of the dataset, however old, read them."""
        return self._identity.declared.inputs(self.spellings(dataset))

    def children(self, dataset: Name) -> list[Name]:
        return sorted(self.datasets.successors(dataset)) if dataset in self.datasets else []

    def children_ever(self, dataset: Name, since: datetime = EPOCH) -> list[Name]:
        """With those that a retired job built from it, and those that read it until lately."""
        ended = self._former.succ.get(dataset, {})
        former = (name for name in ended if ended[name]["until"] >= since)
        return sorted({*self.datasets.succ.get(dataset, ()), *former})

    def read_until(self, parent: Name, child: Name) -> datetime:
        has_ended = self._former.has_edge(parent, child)
        return self._former.edges[parent, child]["until"] if has_ended else END_OF_TIME

    def upstream(self, dataset: Name) -> set[Name]:
        return _beyond(dataset, self.datasets, self.datasets.predecessors)

    def downstream(self, dataset: Name) -> set[Name]:
        return _beyond(dataset, self.datasets, self.datasets.successors)

    def with_downstream(self, datasets: Collection[Name]) -> set[Name]:
        known = filter(self.datasets.has_node, datasets)
        return {*datasets, *reachable(known, self.datasets.successors)}

    def with_upstream_ever(self, datasets: Collection[Name]) -> set[Name]:
        """With those that they were once built from."""
        former = self._former.pred
        return set(reachable(datasets, lambda name: [*self.parents(name), *former.get(name, ())]))

    def cycle(self, dataset: Name) -> set[Name]:
        """The other members of a cycle that the dataset is part of."""
        above = self.upstream(dataset) if self.datasets.succ.get(dataset) else set()
        if not any(self.datasets.has_edge(dataset, name) for name in above):
            return set()
        return above & self.downstream(dataset)

    def writers(self, dataset: Name) -> list[Writer]:
        """The jobs that still write a dataset, the last to do so first."""
        writers = self._writers.get(dataset, [])
        return writers if len(writers) < 2 else self._several[dataset].current()

    def writers_ever(self, dataset: Name) -> list[Writer]:
        """With those that have retired, in no order."""
        return self._writers.get(dataset, [])

    def several_writers(self, dataset: Name) -> Writers | None:
        return self._several.get(dataset)

    def producer(self, dataset: Name) -> JobFacts | None:
        writers = self.writers(dataset)
        return writers[0][0] if writers else None

    def maker(self, dataset: Name) -> Name:
        """The same for all outputs of one job: its key, or else the dataset itself."""
        job = self.producer(dataset)
        return job.key if job else dataset

    def outputs(self, job: JobFacts) -> list[Name]:
        if len(job.outputs) < 2:
            return [self.canonical(output.dataset) for output in job.outputs]
        if job.key not in self._outputs:
            self._outputs[job.key] = sorted({self.canonical(out.dataset) for out in job.outputs})
        return self._outputs[job.key]

    def namespaces(self) -> set[str]:
        return self._identity.namespaces

    def _told(self) -> GraphNews:
        self._news = self._news or GraphNews()
        return self._news

    def _untier(self, dataset: Name) -> None:
        self.version += 1
        self.untiered.add(dataset)
        self._told().rewired.add(dataset)

    def _enlist(self, job: JobFacts, output: Output) -> None:
        self.writers_version += 1
        dataset = self.canonical(output.dataset)
        writers = self._writers.setdefault(dataset, [])
        writers.append((job, output))
        if (outputs := self._outputs.get(job.key)) is not None:
            place = bisect_left(outputs, dataset)
            if outputs[place : place + 1] != [dataset]:
                self._outputs[job.key] = [*outputs[:place], dataset, *outputs[place:]]
        if len(writers) > 1:
            several = self._several.setdefault(dataset, Writers())
            for writer in writers if len(writers) == 2 else writers[-1:]:
                several.add(writer)
                self._shared_by.setdefault(writer[0].key, set()).add(dataset)

    def _dismiss(self, dataset: Name, *, keep_children: bool = False) -> list[Writer]:
        """Returns all its writers, to be enlisted anew."""
        self.writers_version += 1
        writers = self._writers.pop(dataset, [])
        self._several.pop(dataset, None)
        if not keep_children:
            self._former.remove_nodes_from([dataset])
        for job, _ in writers:
            self._outputs.pop(job.key, None)
            if shared := self._shared_by.pop(job.key, set()) - {dataset}:
                self._shared_by[job.key] = shared
        return writers

    def _remove(self, dataset: Name) -> None:
        if dataset in self.datasets:
            for name in (dataset, *self.datasets.pred[dataset]):
                self._untier(name)
            self.datasets.remove_node(dataset)

    def _review_writer(self, dataset: Name, job: Name) -> None:
        several = self._several[dataset]
        several.changed(job)
        if several.take_turnover():
            self._rewire(dataset)

    def _rewire(self, dataset: Name) -> None:
        names = {*(self.facts(dataset).inputs or ()), *self.declared_inputs(dataset)}
        for _, output in self.writers(dataset):
            names.update(output.inputs, output.announced)
        parents = set(map(self.canonical, names)) - {dataset}
        if several := self._several.get(dataset):
            several.take_turnover()
        self._note_former_parents(dataset, parents)
        before = set(self.datasets.predecessors(dataset)) if dataset in self.datasets else set()
        if parents != before:
            self.version += 1
            self._told().rewired.update(parents ^ before, [dataset])
            added = [(parent, dataset) for parent in parents - before]
            removed = [(parent, dataset) for parent in before - parents]
            self._told().cut_off.update(child for _, child in removed)
            self.untiered |= before - parents
            self.new_edges.difference_update(removed)
            self.new_edges.update(added)
            self.datasets.remove_edges_from(removed)
            self.datasets.add_edges_from(added)

    def _note_former_parents(self, dataset: Name, parents: set[Name]) -> None:
        outputs = [output for _, output in self.writers_ever(dataset)]
        former = [read for output in outputs for read in output.former_inputs]
        latest = {name for output in outputs for name in output.inputs}
        former += ((name, END_OF_TIME) for name in latest)  # a job that seems retired may still run
        if dataset in self._former:
            self._former.remove_edges_from(list(self._former.in_edges(dataset)))
        for name, until in sorted(former, key=itemgetter(1)):
            parent = self.canonical(name) if name in self._state.datasets else None  # or pruned
            if parent and parent != dataset and parent not in parents:
                self._former.add_edge(parent, dataset, until=until)


def _beyond(
    start: Name, graph: "nx.DiGraph[Name]", step: Callable[[Name], Iterable[Name]]
) -> set[Name]:
    return set(reachable([start], step)[1:]) if start in graph else set()
