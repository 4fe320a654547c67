"""What a job's recent attempts say about how long it takes and when it is next due."""

from bisect import bisect_right
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from statistics import median, median_low
from typing import NamedTuple

from lineage_sentinel.model.facts import JobFacts, RunAttempt, RunOutcome
from lineage_sentinel.model.time import DAY, SECOND
from lineage_sentinel.rootcause import thresholds

_DAY = DAY.total_seconds()
_COMMON_PERIODS = (_DAY / 24, _DAY, 7 * _DAY)


class JobSchedule(NamedTuple):
    """All that follows from a job's attempts alone."""

    tries: list[RunAttempt]  # those that it follows from
    successes: list[RunAttempt]
    current: RunAttempt | None
    is_learned: bool  # enough of them succeeded to say how long it takes
    best: timedelta  # the least that a run could take
    longest: timedelta
    cadence: timedelta | None
    # When a regular job should start next, and by how much it may ordinarily miss that.
    next_start: tuple[datetime, timedelta] | None


def schedule_of(job: JobFacts) -> JobSchedule:
    successes = job.successes
    took, starts = _durations(successes) or [timedelta(0)], _scheduled_starts(successes)
    period = _period(starts)
    is_learned, every = len(took) >= thresholds.RUNS_TO_LEARN, period * SECOND if period else None
    next_start = _next_start(job, starts, period)
    current, best = current_attempt(job), thresholds.BEST_TIME * took[0]
    return JobSchedule(job.tries, successes, current, is_learned, best, took[-1], every, next_start)


def current_attempt(job: JobFacts) -> RunAttempt | None:
    """The latest, leaving aside those that only redo a date before the newest that succeeded."""
    last = job.tries[-1] if job.tries else None
    if last is not None and (last.copy is not None or (last.part and last.nominal)):
        last = _worst_copy(job, last)
    if last is None or last.nominal is None or last.outcome is RunOutcome.COMPLETE:
        return last
    newest = max((done.nominal for done in job.successes if done.nominal), default=last.nominal)
    if last.nominal >= newest:
        return last
    return next(tried for tried in reversed(job.tries) if (tried.nominal or newest) >= newest)


def _worst_copy(job: JobFacts, last: RunAttempt) -> RunAttempt:
    """A job that runs once for each copy or partition has not succeeded until all have."""
    since = last.started - DAY / 2
    together = [t for t in job.tries if t.nominal == last.nominal and t.started > since]
    for outcome in (RunOutcome.FAILED, None):
        for index, tried in reversed(list(enumerate(together))):
            later = together[index + 1 :]
            if tried.outcome is outcome and all(_is_beside(other, tried) for other in later):
                return tried
    return last


def durations(job: JobFacts) -> list[timedelta]:
    """Of successful attempts whose start was seen, ascending."""
    return _durations(job.successes)


def _durations(successes: list[RunAttempt]) -> list[timedelta]:
    return sorted([took for one in successes if one.ended and (took := one.ended - one.started)])


def cadence(job: JobFacts) -> timedelta | None:
    period = _period(_scheduled_starts(job.successes))
    return None if period is None else period * SECOND


def feeds_every_run(supplier: JobFacts, reader: JobFacts) -> bool:
    """Whether the supplier normally completes between two runs of the reader."""
    ends = sorted([success.ended for success in supplier.successes if success.ended])
    starts = [success.started for success in reader.successes[-thresholds.GAPS_COMPARED - 1 :]]
    if not starts:
        return True
    if len(starts) == 1:
        starts.insert(0, starts[0] - DAY)
    # A busy supplier's attempts may not reach back as far as the reader's.
    known_from = ends[0] if ends and len(supplier.tries) >= thresholds.ATTEMPTS_KEPT else None
    fed = [
        bisect_right(ends, before) < bisect_right(ends, start)
        or (known_from is not None and start < known_from)
        for before, start in pairwise(starts)
    ]
    return fed.count(True) > fed.count(False)


def gave_up_at(
    job: JobFacts, failed: RunAttempt, wait: timedelta = thresholds.RETRY_WAIT
) -> datetime:
    """When the retries of a failed attempt count as used up."""
    ended = failed.ended or failed.started
    failing_since, retried_at = ended, failed.started
    for earlier in reversed([tried for tried in job.tries if tried.started < failed.started]):
        end = earlier.ended or earlier.started
        is_long_before = retried_at - end > thresholds.FAILING_FOR_GOOD
        if _is_beside(earlier, failed):
            continue
        if earlier.outcome is not RunOutcome.FAILED or is_long_before:
            break
        if is_retry(failed, earlier):
            failing_since, retried_at = end, earlier.started
    is_final = failed.last or ended - failing_since > thresholds.FAILING_FOR_GOOD
    return ended if is_final else ended + wait


def is_retry(later: RunAttempt, failed: RunAttempt) -> bool:
    """Runs for several dates may go side by side: only an attempt at the same one is a retry."""
    if _is_beside(later, failed) or later.outcome is RunOutcome.SKIPPED:
        return False
    return later.nominal == failed.nominal or later.nominal is None or failed.nominal is None


def _is_beside(one: RunAttempt, other: RunAttempt) -> bool:
    """Whether it is another copy of a mapped task, or is for another partition."""
    return one.copy != other.copy or bool(one.part and other.part and one.part != other.part)


def _next_start(
    job: JobFacts, starts: list[float], period: float | None
) -> tuple[datetime, timedelta] | None:
    if period is None or len(starts) < thresholds.RUNS_TO_LEARN or _is_burst(job, starts, period):
        return None
    last, half = starts[-1], period / 2
    phases = [(start - last + half) % period - half for start in starts]
    usual = median(phases)
    spread = median([abs(phase - usual) for phase in phases])
    if spread > thresholds.IRREGULAR_SPREAD * period:
        return None
    due = datetime.fromtimestamp(last + usual + period, UTC)
    if period == _DAY:
        # Only on the weekdays that it has run on: those a whole number of weeks before.
        days_ago = [round((last + usual - start) / period) for start in starts]
        due += min([-(ago + 1) % 7 for ago in days_ago]) * DAY
    least_margin = min(thresholds.START_MARGIN.total_seconds(), half)
    return due, max(least_margin, thresholds.START_MARGIN_SPREADS * spread) * SECOND


def _scheduled_starts(successes: list[RunAttempt]) -> list[float]:
    """In seconds, and without the runs that only redid an earlier date."""
    starts, newest = [], None
    for success in successes:
        if not (newest and success.nominal and success.nominal <= newest):
            starts.append(success.started.timestamp())
            newest = success.nominal or newest
    return starts


def _period(starts: list[float]) -> float | None:
    """The usual gap, rounded to an hour, a day or a week if it is near one."""
    gaps = [later - earlier for earlier, later in pairwise(starts) if later > earlier]
    if not gaps:
        return None
    gap = median_low(gaps)
    return next((period for period in _COMMON_PERIODS if 0.85 < gap / period < 1.15), gap)


def _is_burst(job: JobFacts, starts: list[float], period: float) -> bool:
    """Whether it is catching up: its runs are all recent, or far closer than their dates."""
    if period >= _DAY:
        return False
    date_gap = _period(sorted({tried.nominal.timestamp() for tried in job.tries if tried.nominal}))
    if date_gap:
        return date_gap > 2 * period
    return starts[-1] - starts[0] < thresholds.SHORTEST_HISTORY.total_seconds()
