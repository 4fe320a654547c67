"""Tables that are built under one name, and then renamed into the place of another."""

import re
from datetime import datetime

from msgspec.structs import replace

from lineage_sentinel.lineage.graph import Graph
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.events import DatasetRef, Event
from lineage_sentinel.model.measurements import EVENTS, TESTS
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.partitions import Partitions, Share
from lineage_sentinel.model.state import State
from lineage_sentinel.model.time import EPOCH
from lineage_sentinel.model.writes import Write, WriteMode

# What is added to a table's name. It tells the first swap that is seen from a plain rename.
_EITHER = {"tmp", "temp", "swap", "{id}", "{date}"}
_STAGING = _EITHER | {"new", "next", "stg", "stage", "staging", "shadow", "build", "load"}
_SET_ASIDE = _EITHER | {"old", "prev", "previous", "bak", "bkp", "backup", "archive", "del"}
_WORD = re.compile(r"\{\w+\}|[a-z]+")


def is_staging(old: Name, new: Name, event: Event, graph: Graph, state: State) -> bool:
    """Whether a rename gives new content to a table that was there before."""
    source, target = (state.datasets.get(name) for name in (old, new))
    if target is not None and old in target.staged_as:
        return True
    is_swap = _is_swap(old, new, event)
    if (source is not None and new in source.staged_as) or _adds(_STAGING, old, new):
        return False
    if not is_swap and is_set_aside(old, new, event):
        return False
    if _adds(_STAGING, new, old):
        return True
    written = [(facts and facts.written_at) or EPOCH for facts in (source, target)]
    if is_swap:
        return written[0] > written[1]
    if target is None:
        return False
    first = dict(target.renames).get(old)
    if first is not None and first < written[0]:
        return True  # the old name was filled again, so this is a routine
    was_emptied = target.dropped_at is not None and target.dropped_at <= event.time
    was_written = EPOCH < written[1] < event.time and first is None
    was_moved = graph.canonical(new) != new and first is None
    return was_emptied or was_written or was_moved


def is_set_aside(old: Name, new: Name, event: Event) -> bool:
    """Whether a rename only makes room: people go on using the old name."""
    is_refilled = any(ref.name == old and ref.renamed_from for ref in event.outputs)
    return is_refilled or _adds(_SET_ASIDE, old, new)


def _adds(words: set[str], plain: Name, longer: Name) -> bool:
    short, long = (name.name.lower().rpartition(".")[2] for name in (plain, longer))
    is_around = long.startswith(short) or long.endswith(short)
    return is_around and not words.isdisjoint(_WORD.findall(long.replace(short, " ", 1)))


def staged_writes(
    staging: Name, target: Name, part: Partitions, at: datetime, history: WriteHistory
) -> list[Write]:
    """What that part of the staging table was given since the target last got it, up to `at`."""

    def of_part(dataset: Name) -> list[Write]:
        return [
            write
            for write in history.recent(history.catalog.graph.canonical(dataset))
            if write.job and Share(write.keys).meets(part.keys)
            if not (part.window and write.window) or part.window.overlaps(write.window)
        ]

    since = max((write.at for write in of_part(target) if write.at < at), default=EPOCH)
    return [write for write in of_part(staging) if since < write.at <= at]


def as_written(ref: DatasetRef, done: datetime | None, history: WriteHistory) -> DatasetRef:
    """A rename into place as the write that it is. Any other output stays as it was."""
    graph, staging = history.catalog.graph, ref.renamed_from
    if staging is None or staging not in history.catalog.state.datasets[ref.name].staged_as:
        return ref
    built = staged_writes(staging, ref.name, ref.partitions, done, history) if done else []
    # With its build missing, what is renamed is empty or old.
    has_a_build = bool(graph.writers(graph.canonical(staging)))
    is_stale = done is not None and not built and (has_a_build or _is_old_copy(staging, ref.name))
    mode = WriteMode.PARTITION if ref.window else WriteMode.FULL
    ref = replace(ref, untouched=is_stale, inputs=(staging,), mode=mode)
    if len(built) == 1 and (numbers := built[0].measurements.get(EVENTS)):
        ref.rows, ref.columns = numbers.rows, numbers.columns
        ref.schema = ref.schema or numbers.schema
    if build := _passed_on(built):
        ref.inputs = (staging, *history.inputs(build))
    return ref


def is_rollback(ref: DatasetRef, said: Event) -> bool:
    """Whether an output, `as_written`, is given back the copy that its last write had replaced."""
    source = ref.renamed_from
    if source is None or not ref.untouched or ref.inputs != (source,):
        return False
    return _is_old_copy(source, ref.name) or _is_swap(source, ref.name, said)


def _is_old_copy(copy: Name, table: Name) -> bool:
    return _adds(_SET_ASIDE - _EITHER, table, copy)


def _is_swap(old: Name, new: Name, event: Event) -> bool:
    return any((ref.name, ref.renamed_from) == (old, new) for ref in event.outputs)


def take_reads_over(swap: Write, staging: Name, history: WriteHistory) -> None:
    """The target read what the staging table did, and when. It is the one that people know."""
    part = Partitions(swap.window, swap.keys) if swap.mode is WriteMode.PARTITION else Partitions()
    if build := _passed_on(staged_writes(staging, swap.dataset, part, swap.at, history)):
        swap.reads, swap.keys_read = tuple(history.inputs(build)), build.keys_read
        swap.windows_read = build.windows_read
        swap.started, swap.code = build.started, build.code or swap.code


def _passed_on(built: list[Write]) -> Write | None:
    """A staging table that is built in steps, or has checks of its own, answers for itself."""
    if len(built) != 1 or built[0].awaiting or TESTS in built[0].measurements:
        return None
    return None if any(finding.in_contract for finding in built[0].findings) else built[0]


def used_up_builds(target: Name, swap: Name, history: WriteHistory) -> list[Write]:
    """What the job `swap` last published. It has nothing to rename until they are redone."""
    graph = history.catalog.graph
    last = max((write.at for write in history.recent(target) if write.job == swap), default=None)
    builds: list[Write] = []
    for staging in graph.facts(target).staged_as if last else ():
        written = graph.facts(graph.canonical(staging)).written_at
        if last and written and written <= last:
            builds += staged_writes(staging, target, Partitions(), last, history)
    return [build for build in builds if build.job != swap]


def is_built_to_be_renamed(dataset: Name, graph: Graph) -> bool:
    """By one job, which then fills it from nothing each time, whatever its run's window."""
    return dataset in graph.staging_tables and len(graph.writers(dataset)) == 1
