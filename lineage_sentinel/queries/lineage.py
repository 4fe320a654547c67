"""Everything that a dataset is built from, and that is built from it."""

from typing import NotRequired, TypedDict

import networkx as nx

from lineage_sentinel.lineage.columns import column_graph
from lineage_sentinel.lineage.graph import Graph
from lineage_sentinel.lineage.reads import extent_of
from lineage_sentinel.model.errors import NotFoundError
from lineage_sentinel.model.names import Column, Name, NameJson
from lineage_sentinel.model.time import WindowJson
from lineage_sentinel.model.writes import Write
from lineage_sentinel.queries.documents import ConsumerJson, consumer_document
from lineage_sentinel.store.view import View


class ColumnJson(NameJson):
    column: str


class ReaderJson(ConsumerJson):
    reads: NameJson


# An edge between two columns has no job.
EdgeJson = TypedDict(
    "EdgeJson", {"from": NameJson, "to": NameJson, "job": NotRequired[NameJson | None]}
)


class WriteJson(TypedDict):
    at: str
    job: NameJson | None
    run: str | None
    window: WindowJson | None
    mode: str
    mode_assumed: bool
    reads: list[NameJson]


class GraphJson(TypedDict):
    """In the graph of a column, each name is a `ColumnJson`."""

    dataset: NameJson
    upstream: list[NameJson]
    downstream: list[NameJson]
    edges: list[EdgeJson]


class LineageJson(GraphJson):
    also_called: list[NameJson]
    shape: str | None
    dropped: bool
    tier: str
    owner: str | None
    consumers: list[ReaderJson]
    writes: list[WriteJson]


def lineage(view: View, dataset: Name, depth: int | None = None) -> LineageJson:
    graph = view.graph
    above = _reach(graph.datasets.reverse(copy=False), dataset, depth)
    below = _reach(graph.datasets, dataset, depth)
    named = {name: name.to_json() for name in (dataset, *above, *below)}
    edges = {
        (parent, child): job
        for side in ({dataset, *above}, {dataset, *below})
        for child in side
        for parent, job in _jobs_by_parent(graph, child).items()
        if parent in side
    }
    facts, writes = graph.facts(dataset), view.snapshot.write_history.recent(dataset)
    return {
        "dataset": dataset.to_json(),
        "also_called": [name.to_json() for name in graph.spellings(dataset)[1:]],
        "shape": facts.shape,
        "dropped": facts.is_dropped,
        "tier": view.catalog.tier(dataset).value,
        "owner": view.catalog.owner(dataset),
        "upstream": [named[name] for name in above],
        "downstream": [named[name] for name in below],
        "edges": [
            {"from": named[parent], "to": named[child], "job": edges[parent, child]}
            for parent, child in sorted(edges)
        ],
        "consumers": [
            {**consumer_document(consumer), "reads": named[name]}
            for name in (dataset, *below)
            for consumer in view.catalog.readers(name)
        ],
        "writes": [_write(view, write) for write in reversed(writes)],
    }


def column_lineage(view: View, dataset: Name, column: str) -> GraphJson:
    columns, start = column_graph(dataset, view.graph), Column(dataset, column.lower())
    if start not in columns:
        raise NotFoundError(f"no event has given column lineage for {column} of {dataset}")

    def named(node: Column) -> ColumnJson:
        return {**node.dataset.to_json(), "column": node.name}

    above, below = nx.ancestors(columns, start), nx.descendants(columns, start)
    edges = {edge for side in (above, below) for edge in columns.subgraph({start, *side}).edges}
    return {
        "dataset": named(start),
        "upstream": list(map(named, sorted(above))),
        "downstream": list(map(named, sorted(below))),
        "edges": [{"from": named(parent), "to": named(child)} for parent, child in sorted(edges)],
    }


def _reach(graph: "nx.DiGraph[Name]", start: Name, depth: int | None) -> list[Name]:
    """Nearest first."""
    distances = nx.single_source_shortest_path_length(graph, start, depth)
    return sorted(distances.keys() - {start}, key=lambda name: (distances[name], name))


def _jobs_by_parent(graph: Graph, child: Name) -> dict[Name, NameJson | None]:
    """Of several jobs that read a parent, the last to have written the child."""
    jobs: dict[Name, NameJson | None] = dict.fromkeys(graph.datasets.predecessors(child))
    for job, output in reversed(graph.writers(child)):
        name = job.name.to_json()
        read = {*output.inputs, *output.announced, *graph.declared_inputs(child)}
        for parent in map(graph.canonical, read):
            if parent in jobs:
                jobs[parent] = name
    return jobs


def _write(view: View, write: Write) -> WriteJson:
    catalog = view.catalog
    extent = extent_of(write, catalog)
    window = extent.window
    return {
        "at": write.at.isoformat(),
        "job": catalog.state.jobs[write.job].name.to_json() if write.job else None,
        "run": write.run_id,
        "window": window.to_json() if window else None,
        "mode": extent.mode.value,
        "mode_assumed": extent.is_assumed,
        "reads": [name.to_json() for name in view.snapshot.write_history.inputs(write)],
    }
