"""Which columns feed which. Where column lineage does not say, every column may."""

from collections.abc import Iterable, Iterator

import networkx as nx

from lineage_sentinel.lineage.graph import Graph
from lineage_sentinel.model.names import Column, Name

Columns = frozenset[str] | None  # in lower case; None is all of them
_EVERY_COLUMN = "*"


def feeders(dataset: Name, columns: Iterable[str], graph: Graph) -> set[Column] | None:
    """The columns that feed the given ones. None if lineage does not say for each of them."""
    lineage = {name.lower(): fed for name, fed in (graph.facts(dataset).lineage or {}).items()}
    sources = [lineage.get(column.lower(), ()) for column in columns]
    return {_plain(source, graph) for fed in sources for source in fed} if all(sources) else None


def feeding_inputs(
    dataset: Name, columns: Columns, inputs: list[Name], graph: Graph
) -> list[tuple[Name, Columns]]:
    """Those of a run's inputs that feed the given columns, each with the columns that do."""
    sources = feeders(dataset, columns, graph) if columns else None
    feeding: list[tuple[Name, Columns]] = []
    if sources:
        # Column lineage sees through an ephemeral model, to the table under it.
        hidden = (graph.upstream(name) for name in inputs if graph.facts(name).is_ephemeral)
        for name in sorted(set(inputs).union(*hidden)):
            if fed_by := frozenset(source.name for source in sources if source.dataset == name):
                feeding.append((name, fed_by))
    return feeding or [(name, None) for name in inputs]


def shaping_columns(dataset: Name, graph: Graph) -> set[Column]:
    """The input columns that it joins, filters or groups on. They affect all of its columns."""
    return {_plain(column, graph) for column in graph.facts(dataset).shaped_by}


def columns_read(dataset: Name, parent: Name, graph: Graph) -> Columns:
    """The columns of one input that it reads, in any way."""
    sources = {source for source, _ in _edges(dataset, graph)} | shaping_columns(dataset, graph)
    read = frozenset(source.name for source in sources if source.dataset == parent)
    return read if read and _EVERY_COLUMN not in read else None


def columns_reached(dataset: Name, parent: Name, bad: Columns, graph: Graph) -> Columns:
    """Its columns that the `bad` ones of an input spoil. A column with no lineage is among them."""
    if bad is None or columns_read(dataset, parent, graph) is None:
        return None
    edges = [edge for edge in _edges(dataset, graph) if edge[0].dataset == parent]
    shaping = shaping_columns(dataset, graph)
    if not edges or any(Column(parent, name) in shaping for name in bad):
        return None
    facts = graph.facts(dataset)
    untraced = set(map(str.lower, facts.schema or ())) - set(map(str.lower, facts.lineage or ()))
    return frozenset(column for source, column in edges if source.name in bad) | untraced


def column_graph(around: Name, graph: Graph) -> "nx.DiGraph[Column]":
    """Above and below one dataset. Built when asked for, since it is large."""
    columns: nx.DiGraph[Column] = nx.DiGraph()
    for dataset in (around, *graph.upstream(around), *graph.downstream(around)):
        edges = _edges(dataset, graph)
        columns.add_edges_from((source, Column(dataset, column)) for source, column in edges)
    return columns


def _edges(dataset: Name, graph: Graph) -> Iterator[tuple[Column, str]]:
    """Each input column, with a column of the dataset that it feeds."""
    for column, sources in (graph.facts(dataset).lineage or {}).items():
        for source in sources:
            yield _plain(source, graph), column.lower()


def _plain(column: Column, graph: Graph) -> Column:
    return Column(graph.canonical(column.dataset), column.name.lower())
