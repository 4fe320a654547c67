"""Everything that a dataset is built from, and that is built from it."""

import networkx as nx

from lineage_sentinel.lineage.columns import column_graph
from lineage_sentinel.lineage.graph import Graph
from lineage_sentinel.lineage.reads import extent_of
from lineage_sentinel.model.errors import NotFoundError
from lineage_sentinel.model.names import Column, Name
from lineage_sentinel.model.writes import Write
from lineage_sentinel.queries.documents import Document, instant
from lineage_sentinel.store.view import View


def lineage(view: View, dataset: Name, depth: int | None = None) -> Document:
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
    facts = graph.facts(dataset)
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
            {"name": consumer.name, "tier": consumer.tier.value, "reads": named[name]}
            for name in (dataset, *below)
            for consumer in view.catalog.readers(name)
        ],
        "writes": [
            _write(view, write) for write in reversed(view.snapshot.write_history.recent(dataset))
        ],
    }


def column_lineage(view: View, dataset: Name, column: str) -> Document:
    columns, start = column_graph(dataset, view.graph), Column(dataset, column.lower())
    if start not in columns:
        raise NotFoundError(f"no event has given column lineage for {column} of {dataset}")

    def named(one: Column) -> Document:
        return one.dataset.to_json() | {"column": one.name}

    above, below = nx.ancestors(columns, start), nx.descendants(columns, start)
    edges = {edge for side in (above, below) for edge in columns.subgraph({start, *side}).edges}
    return {
        "dataset": named(start),
        "upstream": list(map(named, sorted(above))),
        "downstream": list(map(named, sorted(below))),
        "edges": [{"from": named(a), "to": named(b)} for a, b in sorted(edges)],
    }


def _reach(graph: "nx.DiGraph[Name]", start: Name, depth: int | None) -> list[Name]:
    """Nearest first."""
    distances = nx.single_source_shortest_path_length(graph, start, depth)
    return sorted(distances.keys() - {start}, key=lambda name: (distances[name], name))


def _jobs_by_parent(graph: Graph, child: Name) -> dict[Name, Document | None]:
    """Of several jobs that read a parent, the last to have written the child."""
    jobs: dict[Name, Document | None] = dict.fromkeys(graph.datasets.predecessors(child))
    for job, output in reversed(graph.writers(child)):
        name = job.name.to_json()
        for parent in map(graph.canonical, {*output.inputs, *output.announced}):
            if parent in jobs:
                jobs[parent] = name
    return jobs


def _write(view: View, write: Write) -> Document:
    catalog = view.catalog
    extent = extent_of(write, catalog)
    window = extent.window
    return {
        "at": instant(write.at),
        "job": catalog.state.jobs[write.job].name.to_json() if write.job else None,
        "run": write.run_id,
        "window": window.to_json() if window else None,
        "mode": extent.mode.value,
        "mode_assumed": extent.is_assumed,
        "reads": [name.to_json() for name in view.snapshot.write_history.inputs(write)],
    }
