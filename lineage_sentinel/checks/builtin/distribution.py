"""The population stability index of a numeric column, against its first thirty good days."""

import math
from collections.abc import Iterator, Sequence

from lineage_sentinel.checks.check import Check, CheckInput, graded, thresholds, verdict
from lineage_sentinel.config.checks import Distribution
from lineage_sentinel.model.findings import Bucket, Fault, Finding, Status
from lineage_sentinel.model.measurements import Baseline, Histogram, ProfileTask
from lineage_sentinel.model.severity import AlertClass

DAYS_UNTIL_FROZEN = 30
FEWEST_VALUES = 300  # with fewer, chance alone too often gives an index of 0.1
_CROWDED = 0.5
_EMPTY_SHARE = 1e-4  # stands in for zero, whose logarithm is not finite


def stability_index(usual: Sequence[float], seen: Sequence[float]) -> float:
    pairs = ((max(a, _EMPTY_SHARE), max(b, _EMPTY_SHARE)) for a, b in zip(usual, seen, strict=True))
    return sum((after - before) * math.log(after / before) for before, after in pairs)


def judge(settings: Distribution, given: CheckInput) -> Iterator[Finding]:
    for column in settings.column:
        finding = Finding(CHECK.name, Status.LEARNING, Fault.VALUES, column)
        finding.warn, finding.critical = settings.warn, settings.critical
        stats, usual = given.column(column), given.baseline.histograms.get(column)
        if stats is None or not stats.buckets:
            yield from given.unmeasured(finding)
        elif (count := sum(stats.buckets)) < FEWEST_VALUES:
            why = f"{count:,} values are too few to compare; it takes {FEWEST_VALUES}"
            yield verdict(finding, Status.SKIPPED, why)
        elif usual is None or usual.edges != stats.edges:
            yield verdict(finding, Status.LEARNING, "no good write to compare with yet")
        else:
            before, after = _shares(usual.counts), _shares(stats.buckets)
            finding.buckets = tuple(map(Bucket, (*usual.edges, None), before, after))
            finding.value = finding.off = stability_index(before, after)
            detail = f"PSI {finding.value:.3f} ({thresholds(finding, '{:.2f}'.format)})"
            yield verdict(finding, graded(finding.value, settings.warn, settings.critical), detail)


def ask(settings: Distribution, task: ProfileTask, *_: object) -> None:
    task.buckets = dict.fromkeys(settings.column, ())


def usual_edges(column: str, baseline: Baseline) -> tuple[float, ...]:
    usual = baseline.histograms.get(column)
    return usual.edges if usual and not _is_outgrown(column, baseline) else ()


def learn(settings: Distribution, given: CheckInput, finding: Finding) -> None:
    column, baseline = finding.column or "", given.baseline
    stats, usual = given.column(column), baseline.histograms.get(column)
    if stats is None:
        return
    if usual is None or (stats.edges != usual.edges and _is_outgrown(column, baseline)):
        accept(settings, given, finding)
    elif stats.edges == usual.edges and (given.season.day - usual.since).days < DAYS_UNTIL_FROZEN:
        usual.counts = [sum(pair) for pair in zip(usual.counts, stats.buckets, strict=True)]


def accept(_: Distribution, given: CheckInput, finding: Finding) -> None:
    """Values that have crowded into an outer bucket could move on unseen, so need new edges."""
    if finding.column and (stats := given.column(finding.column)):
        histogram = Histogram(stats.edges, list(stats.buckets), given.season.day)
        given.baseline.histograms[finding.column] = histogram
        key = f"{CHECK.name} {finding.column}"
        given.baseline.outgrown.pop(key, None)
        outer = finding.buckets[:1] + finding.buckets[-1:]
        if crowded := [bucket.seen for bucket in outer if bucket.seen > _CROWDED >= bucket.usual]:
            given.baseline.outgrown[key] = crowded[0]


def _is_outgrown(column: str, baseline: Baseline) -> bool:
    return f"{CHECK.name} {column}" in baseline.outgrown


def _shares(counts: Sequence[int]) -> list[float]:
    return [count / sum(counts) for count in counts]


CHECK: Check[Distribution] = Check(
    "distribution", AlertClass.OUTCOME, judge, ask, learn=learn, accept=accept, repeats=True
)
