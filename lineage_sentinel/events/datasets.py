"""The datasets of an event, and what the standard facets say about each."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from lineage_sentinel.events import values
from lineage_sentinel.events.names import dataset_name, locate, owners
from lineage_sentinel.events.partitions import subset_partitions
from lineage_sentinel.events.values import Facets, Json, count, facet, label, mapping, objects, word
from lineage_sentinel.model.events import DatasetRef, Event, Shape
from lineage_sentinel.model.measurements import ColumnStats
from lineage_sentinel.model.partitions import EMPTY, Partitions, together
from lineage_sentinel.model.writes import WriteMode

_NO_STATS = ColumnStats()


class Dataset(NamedTuple):
    """A `DatasetRef` that is still being read, with the facets that it came from."""

    ref: DatasetRef
    facets: Facets
    spelling: str  # its name in the event, with any partition


@dataclass(slots=True)
class EventDraft:
    """An event that is still being read, with the facets that it came from."""

    event: Event
    run: Facets
    job: Facets
    inputs: list[Dataset]
    outputs: list[Dataset]
    producer_url: str = ""
    job_type: str = ""  # in lower case
    sql: str = ""
    error: str = ""  # as it was sent


def read_datasets(parts: object, *, written: bool) -> list[Dataset]:
    found = []
    for part in objects(parts):
        if ref := locate(part.get("namespace"), part.get("name")):
            facets = values.facets_of(part) if len(part) > 2 else {}  # many have only their name
            if facets:
                _describe(ref, facets)
                _measure(ref, facets)
                if written:
                    _record_change(ref, facets)
            found.append(Dataset(ref, facets, part["name"]))
    return found


def merged(datasets: list[Dataset]) -> tuple[DatasetRef, ...]:
    """One `DatasetRef` for each dataset, however many of its partitions the event lists."""
    refs = tuple([dataset.ref for dataset in datasets])
    if len(refs) < 2 or len({ref.name for ref in refs}) == len(refs):
        return refs
    groups: dict[object, list[Dataset]] = {}
    for dataset in datasets:
        groups.setdefault(dataset.ref.name, []).append(dataset)
    return tuple(_merge(group) for group in groups.values())


def _merge(group: list[Dataset]) -> DatasetRef:
    refs = [dataset.ref for dataset in group]
    whole = DatasetRef(refs[0].name)
    for field in DatasetRef.__struct_fields__:
        given = [getattr(ref, field) for ref in refs]
        setattr(whole, field, next(filter(None, given), given[0]))
    whole.window, whole.keys, whole.gaps = together(_written(refs))
    if len({ref.dated_name for ref in refs}) > 1:
        whole.dated_name = None
    whole.verdicts = tuple(verdict for ref in refs for verdict in ref.verdicts)
    whole.untouched = all(ref.untouched for ref in refs)
    whole.dropped = all(ref.dropped for ref in refs)
    whole.emptied = all(ref.emptied for ref in refs)
    whole.deleted_from = whole.untouched and whole.deleted_from
    rows = {(part.spelling, part.ref.partitions): part.ref.rows for part in group}
    if len(rows) > 1:
        known = [size for size in rows.values() if size is not None]
        whole.rows = count(sum(known)) if len(known) == len(rows) else None
        whole.columns = {}  # one partition's numbers are not those of the whole
    return whole


def _written(refs: list[DatasetRef]) -> Iterator[Partitions]:
    """A partition that was only removed is not written. An empty one among full ones is marked,
    as it hardly shows in their total."""
    written = [ref for ref in refs if not ref.untouched] or refs
    filled = {ref.partitions for ref in written if ref.rows}
    for ref in written:
        is_empty = filled and ref.rows == 0 and ref.keys and ref.partitions not in filled
        yield ref.partitions._replace(keys=(*ref.keys, EMPTY)) if is_empty else ref.partitions


def _describe(ref: DatasetRef, facets: Facets) -> None:
    if "schema" in facets:
        ref.schema = dict(_fields(facet(facets, "schema"))) or None
    if "symlinks" in facets:
        identifiers = objects(facet(facets, "symlinks").get("identifiers"))
        names = (*ref.symlinks, *map(dataset_name, identifiers))
        ref.symlinks = tuple(dict.fromkeys(name for name in names if name and name != ref.name))
    if "ownership" in facets:
        ref.owner = next(iter(owners(facet(facets, "ownership"))), None)
    if "subset" in facets:
        subset = subset_partitions(facet(facets, "subset"))
        ref.window, ref.keys = subset.window or ref.window, subset.keys or ref.keys
        ref.gaps = subset.gaps
    if "datasetType" in facets:
        ref.shape = _shape(facet(facets, "datasetType"))


def _fields(parent: Json, path: str = "") -> Iterator[tuple[str, str]]:
    """Each column with its type, and after it any that are nested in it, as `address.city`."""
    for field in objects(parent.get("fields")):
        if name := label(field.get("name")):
            yield path + name, label(field.get("type")) or ""
            if "fields" in field and len(path) < values.LONGEST_LABEL:
                yield from _fields(field, f"{path}{name}.")


def _shape(dataset_type: Json) -> Shape | None:
    kind, subtype = word(dataset_type.get("datasetType")), word(dataset_type.get("subType"))
    if kind == "view":
        return Shape.TABLE if subtype == "materialized" else Shape.VIEW
    if kind == "job_output" and subtype == "temporary":
        return Shape.EPHEMERAL
    return Shape.TABLE if kind == "table" else None


def _measure(ref: DatasetRef, facets: Facets) -> None:
    metrics = facet(facets, "dataQualityMetrics") or facet(facets, "dataQuality")
    if not metrics:
        return
    ref.rows = count(metrics.get("rowCount"))
    for column, given in mapping(metrics.get("columnMetrics")).items():
        if (name := label(column)) and (stats := _column_stats(mapping(given))) != _NO_STATS:
            ref.columns[name] = stats


def _column_stats(given: Json) -> ColumnStats:
    stats = ColumnStats(count(given.get("nullCount")))
    if len(given) > 1 or stats.nulls is None:
        stats.distinct = count(given.get("distinctCount"))
        stats.min, stats.max = values.number(given.get("min")), values.number(given.get("max"))
        total, size = values.number(given.get("sum")), count(given.get("count"))
        mean = values.number(given.get("mean"))
        stats.mean = total / size if total is not None and size else mean
    return stats


def _record_change(ref: DatasetRef, facets: Facets) -> None:
    # Null counts are shares of the metrics' own row count, so that one comes first.
    if ref.rows is None:
        ref.rows = count(facet(facets, "outputStatistics").get("rowCount"))
    if ref.rows is None and "icebergCommitReport" in facets:
        commit = facet(facets, "icebergCommitReport")
        # An overwrite may copy rows that it did not change, so only an append counts its own.
        if word(commit.get("operation")) == "append" or ref.window:
            ref.rows = count(values.at(commit, "commitMetrics", "addedRecords"))
    if "lifecycleStateChange" not in facets:
        return
    lifecycle = facet(facets, "lifecycleStateChange")
    change = word(lifecycle.get("lifecycleStateChange"))
    ref.untouched = change in ("drop", "truncate", "alter", "rename")
    is_whole = ref.window is None and not ref.keys  # or else the other partitions stay
    ref.dropped = is_whole and change == "drop"
    ref.emptied = is_whole and change in ("drop", "truncate")
    ref.deleted_from = not is_whole and change in ("drop", "truncate")
    # Under a table's own name, Spark says this of one partition, or a few rows, as well.
    if change == "overwrite" and ref.window:
        ref.mode = WriteMode.PARTITION
    if change == "rename":
        previous = dataset_name(mapping(lifecycle.get("previousIdentifier")))
        ref.renamed_from = previous if previous != ref.name else None
