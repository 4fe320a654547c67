"""What is wrong with each dataset, and how that flows downstream."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import networkx as nx

from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.columns import feeders
from lineage_sentinel.lineage.graph import Graph
from lineage_sentinel.lineage.schedule import feeds_every_run
from lineage_sentinel.model.findings import Metric
from lineage_sentinel.model.names import Name


@dataclass
class Damage:
    """Shares are of the rows."""

    late: bool = False
    job_fails: bool = False
    nulls: dict[str, float] = field(default_factory=dict)  # by column, in lower case
    cells: dict[Metric, dict[str, float]] = field(default_factory=dict)  # others, likewise
    renamed: set[str] = field(default_factory=set)  # columns, at this dataset alone
    missing: float = 0
    duplicated: float = 0
    failing: set[str] = field(default_factory=set)  # checks made to fail, at this dataset alone

    @property
    def columns(self) -> list[str]:
        return sorted({*self.nulls, *self.renamed}.union(*self.cells.values()))

    @property
    def is_absent(self) -> bool:
        return self.late or self.job_fails


Damages = dict[Name, Damage]


def written_together(dataset: Name, graph: Graph) -> list[Name]:
    job = graph.producer(dataset)
    if job is None:
        return [dataset]
    return [output for output in graph.outputs(job) if graph.producer(output) is job]


def reachable(start: Iterable[Name], neighbours: Callable[[Name], Iterable[Name]]) -> set[Name]:
    reached = set(start)
    pending = list(reached)
    while pending:
        new = set(neighbours(pending.pop())) - reached
        reached |= new
        pending += new
    return reached


def running_order(datasets: Iterable[Name], graph: Graph) -> list[list[Name]]:
    """The outputs of each job, after those that it reads. A cycle's jobs go by name."""
    leader = {name: written_together(name, graph)[0] for name in datasets}
    members: dict[Name, list[Name]] = {}
    for name in sorted(leader):
        members.setdefault(leader[name], []).append(name)
    jobs: nx.DiGraph[Name] = nx.DiGraph()
    jobs.add_nodes_from(members)
    for name in sorted(leader):
        jobs.add_edges_from((leader[p], leader[name]) for p in graph.parents(name) if p in leader)
    cycles = nx.condensation(jobs)
    ordered = (sorted(cycles.nodes[cycle]["members"]) for cycle in nx.topological_sort(cycles))
    return [members[name] for cycle in ordered for name in cycle]


def spread(injected: Damages, graph: Graph) -> Damages:
    """The damage at every dataset, once each job has run on what it found, or has not run."""
    reached = reachable(injected, lambda name: graph.children(name) + written_together(name, graph))
    damages = {name: injected.get(name) or Damage() for name in reached}
    for outputs in running_order(reached, graph):
        late = any(damages[name].late or _lacks_input(name, damages, graph) for name in outputs)
        fails = any(damages[output].job_fails for output in outputs)
        for dataset in outputs:
            damages[dataset].late, damages[dataset].job_fails = late and not fails, fails
            _inherit(dataset, damages, graph)
    return damages


def _lacks_input(dataset: Name, damages: Damages, graph: Graph) -> bool:
    def is_absent(name: Name) -> bool:
        return name in damages and damages[name].is_absent

    job, parents = graph.producer(dataset), graph.parents(dataset)
    if job is None:
        return bool(parents) and all(map(is_absent, parents))
    suppliers = map(graph.producer, filter(is_absent, reads.inputs_through_views(dataset, graph)))
    return any(other and other is not job and feeds_every_run(other, job) for other in suppliers)


def _inherit(dataset: Name, damages: Damages, graph: Graph) -> None:
    own, facts = damages[dataset], graph.facts(dataset)
    columns = {name.lower() for name in (*(facts.schema or ()), *(facts.lineage or ()))}
    for parent in graph.parents(dataset):
        above = damages.get(parent)
        if above is None or above.is_absent:
            continue
        own.missing = max(own.missing, above.missing)
        own.duplicated = max(own.duplicated, above.duplicated)
        spoiled = [(above.nulls, own.nulls)] if above.nulls else []
        spoiled += [(above.cells[how], own.cells.setdefault(how, {})) for how in above.cells]
        for theirs, ours in spoiled:
            for column in columns or set(theirs):
                names = [column]
                if (sources := feeders(dataset, [column], graph)) is not None:
                    names = [source.name for source in sources if source.dataset == parent]
                if share := max((theirs.get(name, 0) for name in names), default=0):
                    ours[column] = max(share, ours.get(column, 0))
