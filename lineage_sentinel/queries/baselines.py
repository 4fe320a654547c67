"""What a dataset's checks have learned to expect."""

from collections.abc import Sequence
from statistics import fmean, median, stdev
from typing import TypedDict

from lineage_sentinel.checks.baselines import SHARE_MARK, WEEKDAYS, baseline_of
from lineage_sentinel.checks.builtin import monitor
from lineage_sentinel.checks.learning import learn_pending
from lineage_sentinel.checks.registry import CHECKS
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.measurements import NUMBER_SOURCES, Baseline, MetricHistory
from lineage_sentinel.model.names import NameJson
from lineage_sentinel.queries.documents import BucketJson, bucket_documents
from lineage_sentinel.store.view import View

StatedJson = TypedDict("StatedJson", {"rows": int | None, "null_rates": dict[str, float]})
VolumeJson = TypedDict("VolumeJson", {"slot": str, "median": float, "rows": list[float]})
NullRateJson = TypedDict("NullRateJson", {"column": str, "median": float, "writes": int})
HistogramJson = TypedDict(
    "HistogramJson", {"column": str, "since": str, "buckets": list[BucketJson]}
)
PrecisionJson = TypedDict("PrecisionJson", {"column": str, "float_share": float})
MetricJson = TypedDict(
    "MetricJson", {"name": str, "column": str | None, "median": float, "writes": int}
)
AcceptedJson = TypedDict("AcceptedJson", {"at": str, "by": str, "reason": str, "checks": list[str]})


class DriftJson(TypedDict):
    column: str
    statistic: str
    mean: float | None
    sigma: float | None
    writes: int


class BaselineJson(TypedDict):
    source: str
    share: str | None
    volume: list[VolumeJson]
    null_rate: list[NullRateJson]
    drift: list[DriftJson]
    distribution: list[HistogramJson]
    precision: list[PrecisionJson]
    monitor: list[MetricJson]
    schema: dict[str, str] | None
    accepted: list[AcceptedJson]


BaselinesJson = TypedDict(
    "BaselinesJson", {"dataset": NameJson, "stated": StatedJson, "baselines": list[BaselineJson]}
)


def show_on_a_copy(view: View, name: str, namespace: str | None) -> BaselinesJson:
    return show_baseline(view.copy(scratch=True), name, namespace)


def show_baseline(view: View, name: str, namespace: str | None) -> BaselinesJson:
    """What the next write will meet. Pending writes are learned, so give it a scratch view."""
    dataset = view.dataset(name, namespace)
    catalog = view.catalog
    learn_pending(dataset, view.snapshot, blamed=dataset in view.state.blamed_datasets())
    contract = catalog.contract(dataset)
    names = catalog.graph.spellings(dataset)
    stored = sorted({series for name, series in view.state.baselines if name in names})
    learned = {
        series: baseline_of(dataset, series, catalog)
        for source in NUMBER_SOURCES
        for series in stored
        if series.partition(SHARE_MARK)[0] == source
    }
    stated_rates = contract.null_rate.columns if contract.null_rate else {}
    return {
        "dataset": dataset.to_json(),
        "stated": {
            "rows": contract.volume.expected if contract.volume else None,
            "null_rates": {k: rate for k, rate in stated_rates.items() if isinstance(rate, float)},
        },
        "baselines": [
            _baseline(series, baseline, show_values=contract.show_values)
            for series, baseline in learned.items()
            if baseline != Baseline()
        ],
    }


def checks_to_accept(names: Sequence[str]) -> list[str]:
    known = [name for name, check in CHECKS.items() if check.accept]
    if unknown := [name for name in names if name not in known]:
        raise UsageError(f"{unknown[0]} is not a check that has a baseline: try {', '.join(known)}")
    return list(names)


def _baseline(series: str, baseline: Baseline, *, show_values: bool) -> BaselineJson:
    source, _, share = series.partition(SHARE_MARK)
    return {
        "source": source,
        "share": share or None,
        "volume": [
            {"slot": slot, "median": median(rows), "rows": rows}
            for slot in sorted(baseline.rows, key=_by_weekday)
            if (rows := [count for _, count in baseline.rows[slot]])
        ],
        "null_rate": [
            {"column": column, "median": median(rates), "writes": len(rates)}
            for column, rates in sorted(baseline.null_rates.items())
        ],
        "drift": [
            _statistic(key, past, show_values=show_values)
            for key, past in sorted(baseline.statistics.items())
        ],
        "distribution": [
            {
                "column": column,
                "since": histogram.since.isoformat(),
                "buckets": bucket_documents(histogram.edges, usual=histogram.counts),
            }
            for column, histogram in sorted(baseline.histograms.items())
        ],
        "precision": [
            {"column": column, "float_share": share}
            for column, share in sorted(baseline.float_shares.items())
        ],
        "monitor": [
            {"name": metric.value, "column": column, "median": usual, "writes": writes}
            for metric, column, usual, writes in monitor.levels(baseline.metrics or MetricHistory())
        ],
        "schema": baseline.schema,
        "accepted": [
            {
                "at": record.at.isoformat(),
                "by": record.by,
                "reason": record.reason,
                "checks": record.checks,
            }
            for record in baseline.accepted
        ],
    }


def _statistic(key: str, past: list[float], *, show_values: bool) -> DriftJson:
    statistic, _, column = key.partition(" ")
    is_shown = show_values or statistic not in ("min", "max")  # each is the value of some row
    return {
        "column": column,
        "statistic": statistic,
        "mean": fmean(past) if is_shown else None,
        "sigma": stdev(past) if is_shown and len(past) > 1 else None,
        "writes": len(past),
    }


def _by_weekday(slot: str) -> tuple[int, str]:
    weekday = slot.rpartition(", ")[2]
    return WEEKDAYS.index(weekday) if weekday in WEEKDAYS else len(WEEKDAYS), slot
