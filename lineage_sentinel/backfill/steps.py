"""Turns what is still tainted into runs, in an order that leaves nothing wrong."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from itertools import groupby
from operator import attrgetter, itemgetter

import networkx as nx
from msgspec import Struct

from lineage_sentinel.backfill.taint import Taint, in_dependency_order
from lineage_sentinel.backfill.taint_index import TaintedRange
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.graph import Graph
from lineage_sentinel.lineage.reads import extent_of
from lineage_sentinel.lineage.staging import used_up_builds
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.facts import JobFacts
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import EPOCH, Window, joined
from lineage_sentinel.model.writes import WriteMode


class Piece(Struct, frozen=True, gc=False):
    """The work of one run."""

    window: Window
    nominal: datetime | None  # its scheduled time, if its job's runs have one
    slot: datetime


@dataclass(eq=False)
class Step:
    job: JobFacts
    mode: WriteMode
    assumed: bool  # nothing states the mode
    outputs: list[Name] = field(default_factory=list)
    ranges: list[TaintedRange] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)  # none: the whole table
    after: list["Step"] = field(default_factory=list)
    is_turn: bool = False  # one of several steps of a job in a cycle
    id: str = ""
    wave: int = 1  # steps of one wave can run side by side

    @cached_property
    def windows(self) -> list[Window]:
        return joined([piece.window for piece in self.pieces])

    @property
    def is_rerun(self) -> bool:
        """An ordinary run will do, since the only fault is that one is missing."""
        return all(tainted.missing and tainted.window is None for tainted in self.ranges)

    @property
    def is_full_refresh(self) -> bool:
        """It must throw away a table that its job normally only adds to."""
        return self.mode is not WriteMode.FULL and not self.pieces and not self.is_rerun


def steps_for(
    taint: Taint, history: WriteHistory, takes_windows: Callable[[Step], bool]
) -> list[Step]:
    """`takes_windows` says whether a step's runner can redo a part of its table, by time."""
    by_job: dict[Name, Step] = {}
    by_dataset: dict[Name, set[Name]] = {}
    for dataset, ranges in taint.ranges.items():
        for job, standing in _with_jobs(dataset, ranges.standing, history.catalog):
            if job.key not in by_job:
                by_job[job.key] = Step(job, *_mode_of(job, dataset, history))
            step = by_job[job.key]
            step.ranges += standing
            if dataset not in step.outputs:
                step.outputs.append(dataset)
            by_dataset.setdefault(dataset, set()).add(job.key)
    order = _job_order(taint, by_dataset, history.catalog.graph)
    _add_staging_builds(by_job, order, history)
    planned: list[Step] = []
    last: dict[Name, Step] = {}
    for members in in_dependency_order(order):
        group = [by_job[key] for key in members]
        needed = sorted({key for member in members for key in order.pred[member]} - set(members))
        after = list(dict.fromkeys(last[key] for key in needed))
        for step in group if len(group) == 1 else _in_turns(group):
            if takes_windows(step):
                step.pieces = _pieces(step, history)
            step.after, step.id = after, _step_id(step)
            step.wave = 1 + max((other.wave for other in after), default=0)
            planned.append(step)
            after = [step]
        last.update(dict.fromkeys(members, planned[-1]))
    return sorted(planned, key=lambda step: step.wave)


def _add_staging_builds(
    by_job: dict[Name, Step], order: "nx.DiGraph[Name]", history: WriteHistory
) -> None:
    """A rename into place uses up its staging table, so that is built again first."""
    for key, swap in list(by_job.items()):
        before = list(order.pred[key])
        for build in (b for target in swap.outputs for b in used_up_builds(target, key, history)):
            if build.job is not None and build.job not in by_job:
                job, staging = history.catalog.state.jobs[build.job], history.dataset_of(build)
                if swap.mode.has_windows:  # it moves one partition at a time
                    again = [TaintedRange(part.window, part.since) for part in swap.ranges]
                else:
                    again = [TaintedRange(None, build.at, write=build)]
                by_job[job.key] = Step(job, swap.mode, False, [staging], again)
                order.add_edges_from((earlier, job.key) for earlier in before)
                order.add_edge(job.key, key)
                before = [job.key]


def _with_jobs(
    dataset: Name, ranges: list[TaintedRange], catalog: Catalog
) -> Iterator[tuple[JobFacts, Iterable[TaintedRange]]]:
    """Each goes to the job that wrote it, or to its successor if that has been retired."""
    writers = [job for job, _ in catalog.graph.writers(dataset)]
    if len(writers) > 1:
        for made_it, some in groupby(ranges, attrgetter("job")):
            yield next((job for job in writers if job.key == made_it), writers[0]), some
    elif writers and ranges:
        yield writers[0], ranges


def _mode_of(job: JobFacts, dataset: Name, history: WriteHistory) -> tuple[WriteMode, bool]:
    catalog = history.catalog
    own = [write for write in history.recent(dataset) if write.job == job.key]
    if own:
        extent = extent_of(own[-1], catalog)
        return extent.mode, extent.is_assumed
    stated = catalog.job_rule(job.key).mode(catalog.graph.facts(dataset).mode)
    return stated or WriteMode.PARTITION, stated is None


def _job_order(taint: Taint, by_dataset: dict[Name, set[Name]], graph: Graph) -> "nx.DiGraph[Name]":
    """Each job comes after the nearest jobs upstream of it that have a step."""
    order: nx.DiGraph[Name] = nx.DiGraph()
    nearest: dict[Name, set[Name]] = {}  # the jobs that a reader of each dataset must wait for
    region, groups = taint.region, taint.order
    # An edge that has been turned round makes a cycle of the past, but a rerun follows today's.
    cycles = (region.subgraph(members) for members in groups if len(members) > 1)
    if ended := [edge for one in cycles for edge in one.edges if edge not in graph.datasets.edges]:
        region = region.copy()
        region.remove_edges_from(ended)
        groups = in_dependency_order(region)
    for members in groups:
        parents = {parent for name in members for parent in region.pred[name]}
        above = set().union(*(nearest.get(parent, ()) for parent in parents))
        jobs = set().union(*(by_dataset.get(name, ()) for name in members))
        order.add_nodes_from(jobs)
        # The jobs of a cycle each come after the others, and so make one group.
        earlier = above | jobs if len(members) > 1 else above
        order.add_edges_from((before, job) for before in earlier for job in jobs if before != job)
        nearest |= {name: jobs or above for name in members if taint.passes_on(name)}
    return order


def _in_turns(cycle: list[Step]) -> list[Step]:
    """Jobs that feed each other run again window by window, in the order that they first ran."""
    turns: list[tuple[datetime, Step]] = []
    for step in cycle:
        pieces: dict[Window | None, list[TaintedRange]] = {}
        for tainted in step.ranges:
            pieces.setdefault(tainted.window if step.mode.has_windows else None, []).append(tainted)
        for ranges in pieces.values() if None not in pieces else [step.ranges]:
            first = min(tainted.write.at if tainted.write else tainted.since for tainted in ranges)
            turns.append((first, replace(step, ranges=ranges, is_turn=True)))
    # A whole-table job keeps only its last run, so time does not show that the root came first.
    whole = not all(step.mode.has_windows for step in cycle)
    turns.sort(key=lambda turn: (whole and all(part.source for part in turn[1].ranges), turn[0]))
    return [turn for _, turn in turns]


def _pieces(step: Step, history: WriteHistory) -> list[Piece]:
    if step.mode is WriteMode.FULL:
        return []
    wrong = [tainted for tainted in step.ranges if tainted.window or not tainted.missing]
    known = {tainted.window: tainted.write for tainted in wrong if tainted.window}
    if not known or (len(known) < len(wrong) and any(not tainted.window for tainted in wrong)):
        return []
    runs_on = step.mode in (WriteMode.CUMULATIVE, WriteMode.MERGE) and not step.is_turn
    if runs_on and not _reach_the_newest(known, step, history.catalog):
        start = min(known).start
        since = min(tainted.since for tainted in wrong)
        recorded = (history.since(name, min(start, since)) for name in step.outputs)
        dated = ((history.catalog.window(write), write) for writes in recorded for write in writes)
        known |= {window: write for window, write in dated if window and window.start >= start}
    pieces: list[Piece] = []
    for window, write in sorted(known.items(), key=itemgetter(0)):
        if pieces and window.end <= pieces[-1].window.end:
            continue  # it lies within the one before
        if pieces and window.start == pieces[-1].window.start:
            pieces.pop()  # the one before lies within it
        if write is None:
            pieces.append(_unwritten_piece(window, step, history))
        else:
            pieces.append(Piece(window, write.nominal, write.slot))
    if step.mode is WriteMode.MERGE:
        first, last = pieces[0], pieces[-1]
        return [Piece(Window(first.window.start, last.window.end), last.nominal, last.slot)]
    return pieces


def _reach_the_newest(windows: Iterable[Window], step: Step, catalog: Catalog) -> bool:
    """Whether they run unbroken to the last that was written, so that the history adds none."""
    slots = (catalog.graph.facts(name).newest_slot for name in step.outputs)
    redone = max((tainted.write.slot for tainted in step.ranges if tainted.write), default=EPOCH)
    return len(joined(windows)) == 1 and all(slot is not None and slot <= redone for slot in slots)


def _unwritten_piece(window: Window, step: Step, history: WriteHistory) -> Piece:
    """A run that left no write stands as far from its window as the job's other runs do."""
    for other in reversed(history.recent(step.outputs[0])):
        if other.job and other.nominal and (theirs := history.catalog.window(other)):
            nominal = window.start + (other.nominal - theirs.start)
            return Piece(window, nominal, nominal)
    edges = window.start, window.end
    tried = (attempt.nominal for attempt in step.job.tries if attempt.nominal in edges)
    return Piece(window, found := next(tried, None), found or window.start)


def _step_id(step: Step) -> str:
    """Follows from the work alone, so that it is the same in every plan that holds that work."""
    work = repr((step.job.key, [window.to_json() for window in step.windows]))
    short = step.outputs[0].name.rpartition(".")[2].rpartition("/")[2]
    plain = "".join(letter if letter.isalnum() else "_" for letter in short[:40])
    return f"{plain}-{hashlib.blake2b(work.encode(), digest_size=4).hexdigest()}"
