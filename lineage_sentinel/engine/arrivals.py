"""Follows the shares in which a window arrives. One that usually comes and does not is missing."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice

from lineage_sentinel.checks.baselines import rosters_of, save_rosters, season_of
from lineage_sentinel.lineage.reads import extent_of
from lineage_sentinel.lineage.shares import share_of
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model.measurements import EVENTS, NUMBER_SOURCES, WAREHOUSE, Measurement
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.partitions import WHOLE, Keys, Share
from lineage_sentinel.model.rosters import Roster, UsualShare
from lineage_sentinel.model.time import Window
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.model.writes import Appended, Arrival, Write
from lineage_sentinel.rootcause import thresholds

SHARES_DUE = "shares due"


@dataclass
class Arrivals(UsesSnapshot):
    def landed(self, write: Write) -> None:
        """Notes on a new write how it stands to the others of its window."""
        extent = extent_of(write, self._catalog)
        window = extent.own_window
        if window is None or extent.rebuild:
            return
        if extent.only_adds:
            write.appended_before = self._appended_before(write, window)
        share, dataset = share_of(write, self._catalog), self._history.dataset_of(write)
        if share == WHOLE and not extent.only_adds and not rosters_of(dataset, self._catalog):
            return
        if share != WHOLE and self._was_missing(write, share):
            write.arrival = Arrival.LATE
        roster = self._roster_for(dataset, write, window)
        if roster is None:
            return
        self._tick_off(roster, write)
        if write.arrival is None and _awaited(roster):
            write.arrival = Arrival.EARLY
        self._save(dataset, roster)

    def withdrawn(self, write: Write) -> None:
        """Its share has not come after all."""
        dataset, earlier = self._history.dataset_of(write), self._history.previous(write)
        for roster in rosters_of(dataset, self._catalog):
            for usual in [usual for usual in roster.shares if usual.write == write.id]:
                if earlier is None:
                    roster.shares.remove(usual)
                else:
                    usual.write = earlier.id
                    usual.has_come = self._catalog.window(earlier) == roster.window
            self._save(dataset, roster)

    def overdue(self, dataset: Name) -> list[Write]:
        """An empty write for each share that has not come in time. The caller judges them."""
        missing = []
        for roster in rosters_of(dataset, self._catalog):
            if (due := self._due(dataset, roster)) and due <= self._state.now:
                missing += self._missing_from(roster)
            self._save(dataset, roster)
        return missing

    def _appended_before(self, write: Write, window: Window) -> Appended | None:
        """In the order of arrival, so that the last to arrive has the window's total."""
        earlier = [
            other
            for other in self._history.recent(self._history.dataset_of(write))
            if other.id < write.id and other.job and other.arrival is not Arrival.MISSING
            if (other.job, other.keys, self._catalog.window(other))
            == (write.job, write.keys, window)
        ]
        if not earlier:
            return None
        last = max(earlier, key=lambda other: other.id)
        before = last.appended_before or Appended(0, 0)
        reported = (last.measurements.get(s) for s in NUMBER_SOURCES if s != WAREHOUSE)
        rows = next((given.rows for given in reported if given), None)
        total = None if rows is None or before.rows is None else before.rows + rows
        return Appended(before.writes + 1, total)

    def _was_missing(self, write: Write, share: Share) -> bool:
        """Whether its share was missing when last heard of, from this window or one before."""
        recent = self._history.recent(self._history.dataset_of(write))
        if Arrival.MISSING not in [other.arrival for other in recent]:
            return False
        for other in reversed(recent):
            if other is not write and share.covers(share_of(other, self._catalog)):
                if other.arrival is Arrival.MISSING:
                    return True
                if self._catalog.window(other) == self._catalog.window(write):
                    return False
        return False

    def _roster_for(self, dataset: Name, write: Write, window: Window) -> Roster | None:
        """Of the newest window of its span. None for a write of an older one."""
        span = season_of(dataset, write, self._catalog).span
        roster = next((r for r in rosters_of(dataset, self._catalog) if r.span == span), None)
        if roster is None:
            # A table is seen to have several writers only when the second one writes.
            recent = self._history.recent(dataset)
            ours = [w for w in recent if w.job and self._catalog.window(w) == window] or [write]
            roster = Roster(span, window, ours[0].at)
            for earlier in ours:
                self._tick_off(roster, earlier)
        elif window.start >= roster.window.end:
            if _has_begun(roster):
                roster.shares = [one for one in roster.shares if one.has_come or one.missing]
            for usual in roster.shares:
                usual.has_come = usual.is_reported = False
            roster.window, roster.first_at = window, write.at
            roster.windows_before += 1
        return roster if window == roster.window else None

    def _tick_off(self, roster: Roster, write: Write) -> None:
        share = share_of(write, self._catalog)
        number = write.appended_before.writes if write.appended_before else 0
        only_adds = extent_of(write, self._catalog).only_adds
        ours = [
            usual
            for usual in roster.shares
            if (usual.number == number or not only_adds)
            and share.covers(Share(usual.keys, usual.job))
        ]
        known = {usual.keys for usual in ours}
        for part in islice(share.parts(), thresholds.MOST_SHARES):
            if part.keys not in known and len(roster.shares) < thresholds.MOST_SHARES:
                ours.append(UsualShare(part.keys, write.job, number))
                roster.shares.append(ours[-1])
        for usual in ours:
            if not usual.has_come:
                lag = max(0, (write.at - roster.first_at).total_seconds())
                if not usual.is_reported:
                    usual.lags = [*usual.lags, lag][-thresholds.WINDOWS_TO_EXPECT :]
                usual.job, usual.write = write.job, write.id
                usual.has_come, usual.missing = True, None

    def _due(self, dataset: Name, roster: Roster) -> datetime | None:
        awaited = [usual for usual in _awaited(roster) if not usual.is_reported]
        is_known = roster.windows_before >= thresholds.WINDOWS_TO_EXPECT
        is_watched = self._catalog.contract(dataset).volume is not None
        if not (awaited and is_known and is_watched and _has_begun(roster)):
            return None
        lag = timedelta(seconds=max(max(usual.lags) for usual in awaited))
        due = roster.first_at + thresholds.SHARE_LAGS * lag + thresholds.SHARE_SLACK
        # A job that has only just started may yet bring it.
        tries = (job.tries[-1] for job, _ in self._graph.writers(dataset) if job.tries)
        running = [last.started + thresholds.SHARE_SLACK for last in tries if last.outcome is None]
        return max([due, *running])

    def _missing_from(self, roster: Roster) -> list[Write]:
        missing: dict[Share, Write] = {}
        for usual in _awaited(roster):
            like = self._state.writes.get(usual.missing or usual.write)
            if like is None or (usual.missing and not like.breaches):
                roster.shares.remove(usual)  # it was released, or the window did without it
            elif not usual.is_reported:
                share = Share(usual.keys, usual.job)
                if share not in missing:
                    missing[share] = self._empty_write(like, usual.keys, roster)
                usual.missing, usual.is_reported = missing[share].id, True
        return list(missing.values())

    def _empty_write(self, like: Write, keys: Keys, roster: Roster) -> Write:
        """Dated from the window's first write, as every reader since then has gone without it."""
        at, window = roster.first_at, roster.window
        write = Write(self._state.next_id("write"), like.dataset, at, at, like.job)
        write.window, write.keys, write.mode = window, keys, like.mode
        write.reads, write.keys_read, write.arrival = like.reads, like.keys_read, Arrival.MISSING
        if like.nominal and (theirs := self._catalog.window(like)):
            write.nominal = window.start + (like.nominal - theirs.start)
        if extent_of(write, self._catalog).only_adds:
            write.appended_before = self._appended_before(write, window)
        if write.appended_before and (last := self._history.latest(self._history.dataset_of(like))):
            write.at = write.started = last.at  # it stands for the total of those before it
        write.measurements[EVENTS] = Measurement(EVENTS, self._state.now, rows=0)
        return write

    def _save(self, dataset: Name, roster: Roster) -> None:
        others = (other for other in rosters_of(dataset, self._catalog) if other is not roster)
        rosters = sorted([*others, roster], key=lambda known: known.span)
        save_rosters(dataset, rosters, self._catalog)
        due = filter(None, (self._due(dataset, known) for known in rosters))
        self._state.timers.set(Timer(SHARES_DUE, dataset), min(due, default=None))


def _has_begun(roster: Roster) -> bool:
    """A window of which nothing has come is late, or a day off. It is not short of a share."""
    return any(usual.has_come for usual in roster.shares)


def _awaited(roster: Roster) -> list[UsualShare]:
    """The shares that every recent window had, and the newest has not."""
    in_a_row = min(roster.windows_before, thresholds.WINDOWS_TO_EXPECT)
    return [usual for usual in roster.shares if not usual.has_come and len(usual.lags) >= in_a_row]
