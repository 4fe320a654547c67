"""Which columns feed which. Unless all that a job reads is known, every column may."""

import re
from collections.abc import Iterable, Iterator

import networkx as nx

from lineage_sentinel.lineage.graph import Graph
from lineage_sentinel.model.column_use import EVERY_COLUMN, ColumnUse
from lineage_sentinel.model.names import Column, Name
from lineage_sentinel.model.writes import WriteMode

Columns = frozenset[str] | None  # in lower case; None is all of them
_PLAIN_NAME = re.compile(r"\w+").fullmatch


def feeders(dataset: Name, columns: Iterable[str], graph: Graph) -> set[Column] | None:
    """The columns that feed the given ones. None if lineage does not say for each of them."""
    facts = graph.facts(dataset)
    lineage, uses = facts.lineage or {}, facts.uses or ColumnUse()
    sources = [
        _sent_for(name, lineage) or uses.sources_of(name) for name in map(str.lower, columns)
    ]
    found = {_plain(source, graph) for fed in sources for source in fed}
    return found if all(sources) and all(name != EVERY_COLUMN for _, name in found) else None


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


def joined_inputs(dataset: Name, inputs: list[Name], graph: Graph) -> list[tuple[Name, Columns]]:
    """Each with the columns that it is joined on, where those are known."""
    keys = shaping_columns(dataset, graph)
    return [(name, frozenset(k.name for k in keys if k.dataset == name) or None) for name in inputs]


def shaping_columns(dataset: Name, graph: Graph) -> set[Column]:
    """The input columns that it joins on, and those that its producer says affect every row."""
    return {_plain(column, graph) for column in graph.facts(dataset).shaped_by}


def filtering_columns(dataset: Name, graph: Graph) -> set[Column]:
    """Those, and any others that its SQL shows to decide which rows it has."""
    uses = graph.facts(dataset).uses or ColumnUse()
    return shaping_columns(dataset, graph) | {_plain(column, graph) for column in uses.shaping}


def columns_read(dataset: Name, parent: Name, graph: Graph) -> Columns:
    """The columns of one input that it reads, in any way."""
    uses = _complete_use(dataset, parent, graph)
    if uses is None or parent in map(graph.canonical, uses.copied):
        return None
    sources = {source for source, _ in _edges(dataset, graph)} | filtering_columns(dataset, graph)
    sources.update(_plain(column, graph) for column in uses.unused)
    read = frozenset(source.name for source in sources if source.dataset == parent)
    return None if EVERY_COLUMN in read else read


def columns_reached(dataset: Name, parent: Name, bad: Columns, graph: Graph) -> Columns:
    """Its columns that the `bad` ones of an input spoil. A column with no lineage is among them."""
    uses = _complete_use(dataset, parent, graph)
    # A test's column may be an expression, or a field inside a column.
    if bad is None or uses is None or not all(map(_PLAIN_NAME, bad)):
        return None
    spoiling = {Column(parent, name) for name in (*bad, EVERY_COLUMN)}
    if not spoiling.isdisjoint(filtering_columns(dataset, graph)):
        return None
    facts = graph.facts(dataset)
    reached = {column for source, column in _edges(dataset, graph) if source in spoiling}
    if parent in map(graph.canonical, uses.copied):
        reached |= bad
    if not uses.is_from_sql:
        reached |= set(map(str.lower, facts.schema or ())) - set(
            map(str.lower, facts.lineage or ())
        )
    # A table that builds on itself may match its old rows by the spoiled column.
    builds_on_itself = facts.mode is WriteMode.MERGE or dataset in map(graph.canonical, uses.inputs)
    is_whole = EVERY_COLUMN in reached or (reached and builds_on_itself)
    return None if is_whole else frozenset(reached)


def column_graph(around: Name, graph: Graph) -> "nx.DiGraph[Column]":
    """Above and below one dataset. Built when asked for, since it is large."""
    columns: nx.DiGraph[Column] = nx.DiGraph()
    for dataset in (around, *graph.upstream(around), *graph.downstream(around)):
        edges = _edges(dataset, graph, as_sent=True)
        columns.add_edges_from((source, Column(dataset, column)) for source, column in edges)
    return columns


def _sent_for(column: str, lineage: dict[str, tuple[Column, ...]]) -> tuple[Column, ...]:
    """Whatever its case. Most producers keep to one, and that spares a look at every column."""
    for spelling in (column, column.upper()):
        if spelling in lineage:
            return lineage[spelling]
    return next((fed for name, fed in lineage.items() if name.lower() == column), ())


def _edges(dataset: Name, graph: Graph, as_sent: bool = False) -> Iterator[tuple[Column, str]]:
    """Each input column, with a column of the dataset that it feeds. The SQL may add guesses."""
    facts = graph.facts(dataset)
    for lineage in (facts.lineage or {}, facts.uses.feeds if facts.uses and not as_sent else {}):
        for column, sources in lineage.items():
            for source in sources:
                yield _plain(source, graph), column.lower()


def _complete_use(dataset: Name, parent: Name, graph: Graph) -> ColumnUse | None:
    """None unless all that is read of that input is known, from the one job's latest run."""
    facts, writers = graph.facts(dataset), graph.writers(dataset)
    if facts.uses is None or parent not in map(graph.canonical, facts.uses.inputs):
        return None
    runs = [run.started for job, _ in writers for run in job.successes[-1:]]
    is_current = all(started <= facts.stated["uses"] for started in runs)
    return facts.uses if len(writers) <= 1 and is_current else None


def _plain(column: Column, graph: Graph) -> Column:
    return Column(graph.canonical(column.dataset), column.name.lower())
