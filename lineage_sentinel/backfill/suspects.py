"""An unconfirmed root may only be the first table with a test. The fault can lie above it.

Rebuilding the root alone would then read the same bad rows, and leave them in its siblings.
So what its build made from the same unmeasured data is made again too.
"""

from dataclasses import replace
from datetime import timedelta

from lineage_sentinel.backfill.bounds import Bounds, bad_columns
from lineage_sentinel.backfill.changes import was_recoded
from lineage_sentinel.backfill.taint import Seed
from lineage_sentinel.backfill.taint_index import TaintedRange
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.graph import Graph
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.events import Shape
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause.thresholds import LONGEST_BUILD


def suspects_of(incident: Incident, history: WriteHistory) -> set[Name]:
    canonical = history.catalog.graph.canonical
    suspects = {canonical(suspect.dataset) for suspect in incident.root.suspects}
    return suspects - incident.all_roots


def with_suspects(bounds: Bounds, incident: Incident, history: WriteHistory) -> Bounds:
    graph, state = history.catalog.graph, history.catalog.state
    if not (suspects := suspects_of(incident, history)):
        return bounds
    numbers = (number for seed in bounds.seeds.values() for number in seed.writes)
    bad = [write for write in map(state.writes.get, sorted(numbers)) if write and write.batch]
    if not bad:
        return bounds
    # SQL that is compiled from a source's columns changes with them, as do the views in between.
    is_recoded = was_recoded(bounds, incident.root.dataset, history)
    remade = _views_read(incident.root.dataset, graph) if is_recoded else set()
    builds = {write.batch for write in bad}
    since = min(write.started for write in bad) - LONGEST_BUILD

    def built_with_it(dataset: Name) -> list[Write]:
        return [w for w in history.since(dataset, since) if w.job and w.batch in builds]

    seeds: dict[Name, Seed] = {}
    for suspect in incident.root.suspects:
        dataset = graph.canonical(suspect.dataset)
        if dataset not in suspects or (graph.facts(dataset).is_view and dataset not in remade):
            continue
        if graph.producer(dataset) is None:
            readers = reads.readers_through_views(dataset, graph)
            seed = _as_read([write for reader in readers for write in built_with_it(reader)])
        else:
            seed = _as_written(built_with_it(dataset))
        if seed is not None:
            if bad_columns([incident.root.finding]):
                seed.columns = frozenset(suspect.columns) or None
            seeds[dataset] = seed.joined(seeds[dataset]) if dataset in seeds else seed
    if not seeds:
        return bounds
    doubt = (
        f"Nothing clears what {incident.root.dataset} read, so the fault may lie above it. What "
        f"its build made from {_listed(sorted(seeds))} is made again too. Correct any source first."
    )
    for dataset, seed in bounds.seeds.items():
        seeds[dataset] = seed.joined(seeds[dataset]) if dataset in seeds else seed
    return replace(bounds, seeds=bounds.seeds | seeds, doubts=[*bounds.doubts, doubt])


def _views_read(root: Name, graph: Graph) -> set[Name]:
    read = reads.inputs_through_views(graph.canonical(root), graph)
    return {name for name in read if graph.facts(name).shape is Shape.VIEW}


def _as_read(readers: list[Write]) -> Seed | None:
    """A source is in doubt only for those runs. Nothing would ever show it corrected."""
    if not readers:
        return None
    starts = [write.started for write in readers]
    doubted = TaintedRange(None, min(starts), max(starts) + timedelta.resolution)
    return Seed(min(starts), ranges=[doubted], is_stated=True)


def _as_written(writes: list[Write]) -> Seed | None:
    return Seed(writes[0].at, {write.id for write in writes}) if writes else None


def _listed(names: list[Name]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return ", ".join(map(str, names[:3])) + more
