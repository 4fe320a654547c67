"""What a job's recent tries say about how long it takes and when it is next due."""

from bisect import bisect_right
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from statistics import median, median_low
from typing import NamedTuple

from lineage_sentinel.model.facts import JobFacts, RunAttempt, RunOutcome
from lineage_sentinel.model.time import DAY, SECOND

TRIES_KEPT = 21  # three weeks of a daily job show which weekdays it runs on
RUNS_TO_LEARN = 5
_DAY = DAY.total_seconds()
_COMMON_PERIODS = (_DAY / 24, _DAY, 7 * _DAY)
_SHORTEST_HISTORY = 90 * 60
_LEAST_MARGIN = 90 * 60  # seconds; longer than a clock change


class JobSchedule(NamedTuple):
    """All that follows from a job's tries alone."""

    tries: list[RunAttempt]  # those that it follows from
    is_learned: bool  # enough of them succeeded to say how long it takes
    shortest: timedelta
    longest: timedelta
    cadence: timedelta | None
    # When a regular job should start next, and by how much it may ordinarily miss that.
    next_start: tuple[datetime, timedelta] | None


def schedule_of(job: JobFacts) -> JobSchedule:
    took, starts = durations(job) or [timedelta(0)], _scheduled_starts(job)
    period = _period(starts)
    return JobSchedule(
        job.tries,
        len(took) >= RUNS_TO_LEARN,
        took[0],
        took[-1],
        None if period is None else period * SECOND,
        _next_start(job, starts, period),
    )


def current_try(job: JobFacts) -> RunAttempt | None:
    """The latest try, less those that only redo a date older than the newest that succeeded."""
    last = job.tries[-1] if job.tries else None
    if last is None or last.nominal is None or last.outcome is RunOutcome.COMPLETE:
        return last
    newest = max((one.nominal for one in job.successes if one.nominal), default=last.nominal)
    return next(one for one in reversed(job.tries) if (one.nominal or newest) >= newest)


def durations(job: JobFacts) -> list[timedelta]:
    """Of successful tries whose start was seen, ascending."""
    return sorted([took for one in job.successes if (took := one.duration)])


def cadence(job: JobFacts) -> timedelta | None:
    period = _period(_scheduled_starts(job))
    return None if period is None else period * SECOND


def _next_start(
    job: JobFacts, starts: list[float], period: float | None
) -> tuple[datetime, timedelta] | None:
    if period is None or len(starts) < RUNS_TO_LEARN or _is_catching_up(job, starts, period):
        return None
    last, half = starts[-1], period / 2
    phases = [(start - last + half) % period - half for start in starts]
    usual = median(phases)
    spread = median([abs(phase - usual) for phase in phases])
    if spread > period / 8:
        return None
    due = datetime.fromtimestamp(last + usual + period, UTC)
    if period == _DAY:
        # Only on the weekdays that it has run on: those a whole number of weeks before.
        days_ago = [round((last + usual - start) / period) for start in starts]
        due += min([-(ago + 1) % 7 for ago in days_ago]) * DAY
    return due, max(min(_LEAST_MARGIN, half), 6 * spread) * SECOND


def _scheduled_starts(job: JobFacts) -> list[float]:
    """In seconds, and without the runs that only redid an earlier date."""
    starts, newest = [], None
    for one in job.successes:
        if not (newest and one.nominal and one.nominal <= newest):
            starts.append(one.started.timestamp())
            newest = one.nominal or newest
    return starts


def _period(starts: list[float]) -> float | None:
    gaps = [later - earlier for earlier, later in pairwise(starts) if later > earlier]
    if not gaps:
        return None
    gap = median_low(gaps)
    return next((period for period in _COMMON_PERIODS if 0.85 < gap / period < 1.15), gap)


def _is_catching_up(job: JobFacts, starts: list[float], period: float) -> bool:
    """Runs in a burst, or for dates far further apart than the runs are, set no rhythm."""
    if period >= _DAY:
        return False
    dates = _period(sorted({one.nominal.timestamp() for one in job.tries if one.nominal}))
    return dates > 2 * period if dates else starts[-1] - starts[0] < _SHORTEST_HISTORY


def feeds_every_run(supplier: JobFacts, reader: JobFacts) -> bool:
    """Whether the supplier normally completes between two runs of the reader."""
    ends = sorted([one.ended for one in supplier.successes if one.ended])
    starts = [one.started for one in reader.successes[-4:]]
    if not starts:
        return True
    if len(starts) == 1:
        starts.insert(0, starts[0] - DAY)
    # A busy supplier's tries may not reach back as far as the reader's.
    forgotten = ends[0] if ends and len(supplier.tries) >= TRIES_KEPT else None
    fed = [
        bisect_right(ends, before) < bisect_right(ends, start)
        or (forgotten is not None and start < forgotten)
        for before, start in pairwise(starts)
    ]
    return 2 * sum(fed) > len(fed)
