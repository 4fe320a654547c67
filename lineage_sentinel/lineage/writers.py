"""Which of a dataset's several jobs still write it. Only a job that has changed is judged again."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from datetime import datetime, timedelta
from operator import attrgetter
from typing import NamedTuple

from lineage_sentinel.lineage.schedule import cadence
from lineage_sentinel.model.facts import JobFacts, Output
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, EPOCH
from lineage_sentinel.rootcause.thresholds import PERIODS_UNTIL_REPLACED, PERIODS_UNTIL_RETIRED

Writer = tuple[JobFacts, Output]


class _Tenure(NamedTuple):
    place: tuple[datetime, Name, Name]  # its last write comes first
    first_write: datetime
    last_active: datetime
    replaced_after: datetime  # if a job that began after it has written by then
    retired_after: datetime  # if any other has
    writer: Writer
    basis: object  # all that it is worked out from

    def ends(self, other: "_Tenure") -> bool:
        """Whether this job has gone on writing for so long that the other no longer does."""
        is_successor = self.first_write > other.last_active
        return self.place[0] > (other.replaced_after if is_successor else other.retired_after)


_PLACE = attrgetter("place")


class Writers:
    def __init__(self) -> None:
        self._has_joiner = False
        self._by_job: dict[Name, list[Writer]] = {}
        self._changed: set[Name] = set()
        self._tenures: dict[int, _Tenure] = {}  # by the id of the output
        self._ever: list[_Tenure] = []  # this and the next are in the order of their last writes
        self._current: list[_Tenure] = []
        self._listed: list[Writer] | None = None
        self._has_turnover = True

    def add(self, writer: Writer) -> None:
        self._by_job.setdefault(writer[0].key, []).append(writer)
        self.changed(writer[0].key)

    def changed(self, job: Name) -> None:
        self._changed.add(job)

    @property
    def are_one_job(self) -> bool:
        return len(self._by_job) == 1

    @property
    def has_joiner(self) -> bool:
        """Whether the first write of one added to what another had just written."""
        self._follow()
        return self._has_joiner

    def of_job(self, job: Name) -> list[Writer]:
        return self._by_job.get(job, [])

    def current(self) -> list[Writer]:
        """The last to write first."""
        self._follow()
        if self._listed is None:
            self._listed = [tenure.writer for tenure in reversed(self._current)]
        return self._listed

    def since(self, start: datetime) -> Iterator[Writer]:
        """Those whose last write is no older, retired or not, the earliest first."""
        self._follow()
        first = bisect_left(self._ever, (start,), key=_PLACE)
        return (self._ever[place].writer for place in range(first, len(self._ever)))

    def take_turnover(self) -> bool:
        """Whether one has come or gone since the last call."""
        self._follow()
        has_turnover, self._has_turnover = self._has_turnover, False
        return has_turnover

    def _follow(self) -> None:
        if not self._changed:
            return
        moves = [move for job in self._changed for move in self._moves_of(job)]
        self._changed.clear()
        self._has_joiner |= any(new.writer[1].has_joined for _, new in moves)
        self._tenures.update((id(new.writer[1]), new) for _, new in moves)
        # A late event can show that a job was no successor, and so bring back those before it.
        if len(moves) > 1 or any(old and new.first_write < old.first_write for old, new in moves):
            self._judge_all()
        elif moves:
            self._move(*moves[0])

    def _moves_of(self, key: Name) -> Iterator[tuple[_Tenure | None, _Tenure]]:
        """A job is many writers where each run has a path of its own."""
        writers = self._by_job[key]
        job, tenures = writers[0][0], self._tenures
        period = cadence(job) or DAY
        for writer in writers:
            old, output = tenures.get(id(writer[1])), writer[1]
            basis = period, output.first_write, output.last_write, output.last_write or job.seen
            if old is None or old.basis != basis:
                yield old, _tenure_of(writer, period, basis)

    def _judge_all(self) -> None:
        self._ever = sorted(self._tenures.values(), key=_PLACE)
        self._current = list(filter(self._is_current, self._ever))
        self._listed, self._has_turnover = None, True

    def _move(self, old: _Tenure | None, new: _Tenure) -> None:
        was_current = old is not None and _remove(self._current, old)
        if old is not None:
            _remove(self._ever, old)
        insort(self._ever, new, key=_PLACE)
        count, (last_write, *_) = len(self._current), new.place
        if old is None or old.place != new.place:
            self._current = [
                other
                for other in self._current
                if other.replaced_after >= last_write or not new.ends(other)
            ]
        is_current = self._is_current(new)
        self._has_turnover |= len(self._current) < count or is_current != was_current
        if is_current:
            insort(self._current, new, key=_PLACE)
        self._listed = None

    def _is_current(self, tenure: _Tenure) -> bool:
        for other in reversed(self._ever):
            if other.place[0] <= tenure.replaced_after:
                break
            if other.ends(tenure):
                return False
        return True


def _tenure_of(writer: Writer, period: timedelta, basis: object) -> _Tenure:
    job, output = writer
    last = output.last_write or job.seen
    return _Tenure(
        (output.last_write or EPOCH, job.key, output.dataset),
        output.first_write or EPOCH,
        last,
        last + PERIODS_UNTIL_REPLACED * period,
        last + PERIODS_UNTIL_RETIRED * period,
        writer,
        basis,
    )


def _remove(tenures: list[_Tenure], tenure: _Tenure) -> bool:
    place = bisect_left(tenures, tenure.place, key=_PLACE)
    is_there = place < len(tenures) and tenures[place] is tenure
    if is_there:
        del tenures[place]
    return is_there
