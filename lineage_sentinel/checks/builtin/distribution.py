"""The population stability index of a numeric column, against its first thirty good days."""

import math
from collections.abc import Iterator, Sequence
from statistics import median

from lineage_sentinel.checks import series
from lineage_sentinel.checks.band import Ground, Margin, Reach, Scale, Usual, usual_of
from lineage_sentinel.checks.check import Check, CheckInput, graded, thresholds, verdict
from lineage_sentinel.checks.expectation import (
    CRITICAL_MARGIN,
    INDEX,
    WARN_MARGIN,
    Expectation,
    with_band,
)
from lineage_sentinel.checks.series import Series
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
            yield _graded(finding, count, settings, given)


def _graded(finding: Finding, count: int, settings: Distribution, given: CheckInput) -> Finding:
    """The index of good data is above zero, by chance and by the table's own ways."""
    past, freedom = Series(given), len(finding.buckets) - 1
    samples = past.samples(finding.key, Scale.PLAIN)
    usual = usual_of(samples, past.slot, Scale.PLAIN, settings.warn / 2, assumes_rhythm=False)
    if usual is None or usual.trend:  # a drift is what this check is for
        usual = Usual(median([0, *(sample.value for sample in samples)]), [])
    expected = Expectation(given, finding, usual, INDEX, math.sqrt(2 * freedom) / count)

    def reach(key: str, margin: Margin) -> Reach:
        least = getattr(settings, key) - expected.level
        is_stated = key in settings.model_fields_set
        return Reach(least, 1, Ground.STATED) if is_stated else expected.reach(1, least, margin)

    critical = reach("critical", CRITICAL_MARGIN)
    finding.warn = round(expected.level + reach("warn", WARN_MARGIN).distance, 9)
    finding.critical = round(expected.level + critical.distance, 9)
    origin = "" if usual.like else f"{expected.level:.3f}"
    finding.band = expected.band(None, critical, origin)
    finding.is_lasting = critical.ground is not Ground.STATED and expected.has_lasted()
    words = f"PSI {finding.value:.3f} ({thresholds(finding, '{:.2f}'.format)})"
    status = graded(finding.value or 0, finding.warn, finding.critical)
    return verdict(finding, status, with_band(words, finding, INDEX))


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
    if finding.value is not None:
        series.record(given, {finding.key: finding.value})
    if usual is None or (stats.edges != usual.edges and _is_outgrown(column, baseline)):
        accept(settings, given, finding)
    elif stats.edges == usual.edges and (given.season.day - usual.since).days < DAYS_UNTIL_FROZEN:
        usual.counts = [sum(pair) for pair in zip(usual.counts, stats.buckets, strict=True)]


def fill(settings: Distribution, given: CheckInput, past: list[CheckInput]) -> None:
    """The usual shares are those of the last thirty days, without any that stand apart."""
    for column in set(settings.column) - given.baseline.histograms.keys():
        measured = ((earlier, earlier.column(column)) for earlier in past)
        known = [(e, s) for e, s in measured if s and sum(s.buckets) >= FEWEST_VALUES]
        if not known:
            continue
        each = [_shares(stats.buckets) for _, stats in known]
        middle = [median(shares) for shares in zip(*each, strict=True)]
        indexes = [(e, stability_index(middle, _shares(stats.buckets))) for e, stats in known]
        key = Finding(CHECK.name, Status.OK, column=column).key
        kept = series.fill(given, key, indexes, Scale.PLAIN, settings.critical, CRITICAL_MARGIN)
        good = [pair for pair, (_, index) in zip(known, indexes, strict=True) if index in kept]
        newest = good[-1][0].season.day
        recent = [pair for pair in good if (newest - pair[0].season.day).days < DAYS_UNTIL_FROZEN]
        counts = [sum(bucket) for bucket in zip(*(s.buckets for _, s in recent), strict=True)]
        histogram = Histogram(recent[0][1].edges, counts, recent[0][0].season.day)
        given.baseline.histograms[column] = histogram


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
    "distribution",
    AlertClass.OUTCOME,
    judge,
    ask,
    learn=learn,
    accept=accept,
    fill=fill,
    repeats=True,
)
