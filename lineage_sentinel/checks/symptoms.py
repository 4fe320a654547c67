"""From the findings that are off in a write, to the request that finds their segment."""

from collections.abc import Iterator

from lineage_sentinel.checks.builtin import distribution, drift, duplicates, references, schema
from lineage_sentinel.checks.requests import locate, stored_as
from lineage_sentinel.checks.wording import title
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.reads import own_window
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.dated_names import DATE
from lineage_sentinel.model.findings import MONITOR, Fault, Finding, Metric, Status
from lineage_sentinel.model.measurements import (
    NUMBER_SOURCES,
    WAREHOUSE,
    Measurement,
    MeasureRequest,
    ProfileTask,
)
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.segments import Location, Parent, SegmentTask, Symptom, SymptomKind
from lineage_sentinel.model.time import DAY, HOUR, Window, cut_like
from lineage_sentinel.model.writes import Write

MOST_SYMPTOMS = 8
MOST_REFERENCES = 8
_FEWEST_REFERENCES = 2
_ROWS_READ = 5_000_000  # in the references together, unless the fewest have more
# The same weekday and the latest days take turns, so that a short list has both.
_DAYS_BACK = (7, 1, 14, 2, 21, 3, 28, 4, 35, 5, 6, 8, 9, 10)
_RARE = 0.002  # a usual share of faulty rows that is too small to look for in the references
_SWOLLEN = 1.25  # a bucket's share, against its usual one
_OF_METRIC: dict[str | None, SymptomKind] = {
    Metric.CHANGE: SymptomKind.ROWS,
    Metric.REPEATS: SymptomKind.REPEATS,
    Metric.NULLS: SymptomKind.NULLS,
    Metric.BLANKS: SymptomKind.BLANKS,
    Metric.ZEROS: SymptomKind.ZEROS,
    Metric.NANS: SymptomKind.NANS,
    Metric.SIZE: SymptomKind.SIZE,
    Metric.SCATTER: SymptomKind.SCATTER,
    Metric.NEW_VALUES: SymptomKind.NEW_VALUES,
    Metric.VANISHED: SymptomKind.VANISHED,
    Metric.EPOCH: SymptomKind.EPOCH,
    Metric.OUTSIDE: SymptomKind.OUTSIDE,
    Metric.LATE_START: SymptomKind.ROWS,
    Metric.GAP: SymptomKind.ROWS,
}
_NEED_NO_REFERENCE = (
    *(SymptomKind.NULLS, SymptomKind.BLANKS, SymptomKind.ZEROS, SymptomKind.NANS),
    *(SymptomKind.EPOCH, SymptomKind.OUTSIDE, SymptomKind.REPEATS, SymptomKind.ORPHANS),
    SymptomKind.UNLISTED,
)


def segment_request(
    dataset: Name, write: Write, findings: list[Finding], history: WriteHistory
) -> MeasureRequest | None:
    """None where no warehouse has the rows, or nothing that is off lies in rows."""
    catalog = history.catalog
    if stored_as(dataset, catalog) is None:
        return None
    request = locate(dataset, write, catalog)
    symptoms = _worst_symptoms(findings, dataset, request.dataset, catalog)
    if not symptoms or (DATE in request.dataset.name and not request.table):
        return None
    if request.partitions is not None and (measured := write.measurements.get(WAREHOUSE)):
        request.window = measured.window  # the days that were seen to have changed
    request.write, request.partitions, request.segments = 0, None, SegmentTask(symptoms)
    window = request.window
    if window and not (window.is_far or write.dated_name) and any(map(_needs_references, symptoms)):
        request.segments.references = _references(dataset, write, window, history)
    return request


def location_in(measurements: list[Measurement]) -> Location | None:
    """The answer to a `segment_request`, or why there is none."""
    for measurement in measurements:
        if measurement.error:
            return Location([f"not known: {measurement.error}"])
        if measurement.location:
            return measurement.location
    return None


def _worst_symptoms(
    findings: list[Finding], dataset: Name, stored: Name, catalog: Catalog
) -> list[Symptom]:
    """A warning is looked into only where nothing worse can be."""
    for status in (Status.CRITICAL, Status.WARN):
        off = [finding for finding in findings if finding.status is status]
        off.sort(key=lambda finding: (not finding.in_contract, finding.is_only_unusual))
        found = (_symptom(finding, dataset, stored, catalog) for finding in off)
        if symptoms := _without_echoes(list(filter(None, found))):
            return symptoms[:MOST_SYMPTOMS]
    return []


def _without_echoes(symptoms: list[Symptom]) -> list[Symptom]:
    """Two checks may see one fault. The one that knows its usual level is kept."""
    kept: dict[tuple[object, ...], Symptom] = {}
    for symptom in symptoms:
        kind = SymptomKind.SIZE if symptom.kind is SymptomKind.SCATTER else symptom.kind
        key = kind, symptom.column, symptom.key, symptom.parent and symptom.parent.dataset
        first = kept.setdefault(key, symptom)
        if first.kind is SymptomKind.SCATTER or (first.usual is None and symptom.usual is not None):
            kept[key] = symptom
    return list(kept.values())


def _symptom(finding: Finding, dataset: Name, stored: Name, catalog: Catalog) -> Symptom | None:
    contract, column = catalog.contract(dataset), finding.column
    symptom = Symptom(SymptomKind.ROWS, title(finding), column, finding.baseline)
    value, usual = finding.value, finding.baseline
    symptom.is_fall = value is not None and usual is not None and value < usual
    if finding.check == MONITOR:
        return _of_monitor(finding, symptom)
    if finding.check == drift.CHECK.name:
        return _of_drift(finding, symptom)
    if finding.check == distribution.CHECK.name:
        return _of_distribution(finding, symptom)
    if finding.check == duplicates.CHECK.name and contract.duplicates:
        symptom.kind, symptom.key = SymptomKind.REPEATS, contract.duplicates.key
    elif finding.check == references.CHECK.name:
        task = ProfileTask()
        references.ask(contract.references or (), task, stored, catalog)
        asked = next((asked for asked in task.references if asked.name == finding.name), None)
        if asked is None:
            return None
        symptom.kind = SymptomKind.ORPHANS
        symptom.parent = Parent(asked.parent, asked.table, asked.key)
    elif finding.check == schema.CHECK.name and finding.fault is Fault.VALUES and contract.schema:
        symptom.kind = SymptomKind.UNLISTED
        symptom.values = contract.schema.values.get(column or "", ())
    # The rest may be a test or an expectation too, of which only the kind of fault is known.
    elif finding.fault is Fault.NULLS and column and "to_be_null" not in (finding.name or ""):
        symptom.kind = SymptomKind.NULLS
    elif finding.fault is Fault.DUPLICATES and column:
        symptom.kind, symptom.key = SymptomKind.REPEATS, (column,)
    elif finding.fault is not Fault.ROWS:
        return None
    elif finding.source not in NUMBER_SOURCES:
        symptom.usual = None
    return symptom


def _of_monitor(finding: Finding, symptom: Symptom) -> Symptom | None:
    if finding.name not in _OF_METRIC:
        return None
    symptom.kind, symptom.values = _OF_METRIC[finding.name], finding.categories
    if symptom.kind is SymptomKind.ROWS:
        symptom.is_fall = symptom.is_fall or finding.name != Metric.CHANGE
        symptom.column = symptom.usual = None  # its baseline is no count of the rows
    elif symptom.kind is SymptomKind.REPEATS and finding.column:
        symptom.key = (finding.column,)
    return symptom


def _of_drift(finding: Finding, symptom: Symptom) -> Symptom:
    symptom.is_fall = (finding.off or 0) < 0
    if finding.name == "distinct":
        symptom.kind, symptom.key = SymptomKind.REPEATS, (finding.column or "",)
        symptom.usual, symptom.is_fall = 1 - (finding.baseline or 0), not symptom.is_fall
    elif finding.name == "mean":
        symptom.kind = SymptomKind.MEAN
    elif symptom.is_fall == (finding.name == "min"):
        symptom.kind, symptom.usual = SymptomKind.EXTREME, None
    else:  # a maximum that fell is in no row
        symptom.kind, symptom.usual = SymptomKind.MEAN, None
    return symptom


def _of_distribution(finding: Finding, symptom: Symptom) -> Symptom | None:
    lows = (None, *(bucket.below for bucket in finding.buckets))
    buckets = zip(lows, finding.buckets, strict=False)
    swollen = [(low, bucket) for low, bucket in buckets if bucket.seen > _SWOLLEN * bucket.usual]
    symptom.kind, symptom.is_fall = SymptomKind.IN_RANGES, False
    symptom.ranges = tuple((low, bucket.below) for low, bucket in swollen)
    symptom.usual = sum(bucket.usual for _, bucket in swollen)
    return symptom if swollen else None


def _needs_references(symptom: Symptom) -> bool:
    return symptom.kind not in _NEED_NO_REFERENCE or (symptom.usual or 0) > _RARE


def _references(dataset: Name, write: Write, window: Window, history: WriteHistory) -> list[Window]:
    catalog = history.catalog
    earlier = list(_earlier_windows(window, catalog))
    known = history.since(dataset, min(other.start for other in earlier))
    last = {own_window(other, catalog): other for other in known if other.findings}
    bad = [own for own, other in last.items() if own and (other.breaches or other.released_by)]
    good = [other for other in earlier if not any(map(other.overlaps, bad))]
    counted = write.measurements.get(WAREHOUSE)
    usual = (found.baseline or 0 for found in write.findings if found.fault is Fault.ROWS)
    rows = max(1, (counted and counted.rows) or 0, *usual)
    return good[: max(_FEWEST_REFERENCES, min(MOST_REFERENCES, int(_ROWS_READ / rows)))]


def _earlier_windows(window: Window, catalog: Catalog) -> Iterator[Window]:
    """An hour is compared with the same hour of other days."""
    zone, middle = catalog.rules.zone, window.start + window.width / 2
    cut = cut_like(window, zone)
    if window.width > DAY + HOUR:
        for _ in _DAYS_BACK:
            yield (window := cut(window.start - window.width / 2))
    else:
        yield from (cut(middle.astimezone(zone) - days * DAY) for days in _DAYS_BACK)
