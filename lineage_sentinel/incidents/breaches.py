"""Opens and clears breaches, and marks those that need explaining again."""

from collections.abc import Iterable
from heapq import nsmallest

from msgspec.structs import replace

from lineage_sentinel.checks.registry import is_promised
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.observations import is_test_gone
from lineage_sentinel.lineage.shares import repairs, share_of
from lineage_sentinel.lineage.snapshot import Snapshot, UsesSnapshot
from lineage_sentinel.model.findings import Finding, Status
from lineage_sentinel.model.incidents import Breach, Cause, Incident, shortened
from lineage_sentinel.model.measurements import TESTS
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.writes import Write
from lineage_sentinel.quarantine.holds import holds_of
from lineage_sentinel.rootcause import thresholds
from lineage_sentinel.rootcause.explain import explain_bad_data
from lineage_sentinel.rootcause.explanation import Explanation, RootSearch
from lineage_sentinel.rootcause.job_progress import JobProgress

_SCOUTS = 2  # enough to be united at a root that nothing measures


class Breaches(UsesSnapshot):
    def __init__(self, snapshot: Snapshot, progress: JobProgress) -> None:
        super().__init__(snapshot)
        self._progress = progress
        self._table = snapshot.state.breaches

    def open(self, breach: Breach, *, delay_page: bool = False) -> None:
        """Until it is explained, it stays under the incidents of the breach that it replaces."""
        if old := self._table.get(breach.key):
            breach.causes, breach.watching, breach.follows = old.causes, old.watching, old.follows
        if delay_page:
            breach.page_delayed_until = self._state.now + thresholds.LONGEST_PAGE_DELAY
        self._table.save(breach.key, breach)
        self.explain_again([breach])

    def clear(self, breach: Breach) -> None:
        self._table.drop(breach.key)
        self._state.changes.unexplained.discard(breach.key)
        self.reconsider([breach])

    def made_up_for(self, failure: Breach, write: Write) -> None:
        """A failed run is over once every share that it left out has been written."""
        failure.shares = [s for s in failure.shares if not repairs(write, s, self._catalog)]
        if failure.shares:
            self._table.save(failure.key, failure)
        else:
            self.clear(failure)

    def revive_below(self, incident: Incident) -> set[Name]:
        """A person has vouched for its root. A table below that has since passed on newer data
        may still hold a bad window, and something has to answer for that. Returns those tables."""
        held = set()
        for hold in reversed(holds_of(incident, self._catalog)):
            dataset, write = self._graph.canonical(hold.dataset), self._state.writes.get(hold.write)
            if write is None or incident.has_had_root(dataset):
                continue
            held.add(dataset)
            for finding in write.breaches:
                if (dataset, finding.key) not in self._table:
                    self._breached(dataset, write, finding)
        return held

    def refile(self, breach: Breach, causes: list[Cause]) -> None:
        """Gives it these causes. The incidents that it was and is under are looked at again."""
        self.reconsider([breach])
        breach.causes = causes
        self._table.save(breach.key, breach)
        self.reconsider([breach])

    def reconsider(self, breaches: Iterable[Breach]) -> None:
        """Their severity, or whether they are silenced, may have changed."""
        for breach in breaches:
            for cause in breach.causes:
                if cause.incident is not None:
                    touched = self._state.changes.dirty_incidents[cause.incident]
                    touched.breaches.add(breach.key)
                    touched.roots.update((breach.dataset, cause.dataset))

    def explain_again(self, breaches: Iterable[Breach]) -> None:
        self._state.changes.unexplained.update(breach.key for breach in breaches)

    def explain_delayed(self) -> None:
        self._state.changes.unexplained.update(self._table.delayed())

    def delays_ended(self) -> None:
        """The others may have news too, but a crowd is left to its own time."""
        if len(self._table.delayed()) <= thresholds.CROWD:
            self.explain_delayed()
        else:
            self._state.changes.unexplained.update(self._table.delayed_until(self._state.now))

    def news_of(self, dataset: Name, write: Write | None = None) -> None:
        """It matters to breaches whose page is delayed, and to any that may have read the write."""
        if not self._table:
            return
        changes, waiting = self._state.changes, self._table.delayed_for(dataset)
        if write is not None:
            watching = self._table.watching(dataset)
            self.explain_again(b for b in watching if b.write is not None and write.at <= b.since)
        elif len(waiting) > thresholds.CROWD:
            # Each of a thousand readers names it. A few breaches show whether that is any news.
            waiting = set(nsmallest(_SCOUTS, waiting - changes.unexplained))
            changes.scouts.setdefault(dataset, []).extend(waiting)
        changes.unexplained.update(waiting)

    def take_unexplained(self) -> list[Breach]:
        """Bad data comes first, as it can explain lateness."""
        breaches = [self._table[key] for key in self._state.changes.unexplained]
        self._state.changes.unexplained.clear()
        return sorted(breaches, key=lambda breach: (not breach.write, breach.key))

    def take_followers(self) -> list[Breach]:
        """Those of the unexplained whose causes are another breach's."""
        unexplained = self._state.changes.unexplained
        keys = sorted(key for key in unexplained if self._table[key].follows)
        unexplained.difference_update(keys)
        return [self._table[key] for key in keys]

    def accept(self, breach: Breach, explanation: Explanation) -> None:
        """Takes its causes as final, unless news that could change them is worth waiting for."""
        changes, delayed_until = self._state.changes, breach.page_delayed_until
        # Copied, since some are other breaches' causes, and each is filed by itself.
        causes = [replace(cause, chain=shortened(cause.chain)) for cause in _distinct(explanation)]
        breach.watching, breach.follows = sorted(explanation.visited), sorted(explanation.followed)
        changes.delayed.pop(breach.key, None)
        if explanation.outstanding and delayed_until and delayed_until > self._state.now:
            changes.delayed[breach.key] = breach, causes
            self._table.save(breach.key, breach)
        elif _is_premature(explanation, breach):
            self._table.save(breach.key, breach)
        else:
            if delayed_until is None:
                for number in breach.incidents:
                    changes.reconsidered.setdefault(number, set()).add(breach.key)
            self.conclude(breach, causes)
            changes.explained.append(breach)

    def conclude(self, breach: Breach, causes: list[Cause]) -> None:
        was_awaited = breach.may_yet_page
        breach.page_delayed_until = None
        if [cause.dataset for cause in causes] != [cause.dataset for cause in breach.causes]:
            self.explain_again(self._table.stopped_by(breach))
        if list(map(_blame, causes)) != list(map(_blame, breach.causes)):
            self.explain_again(self._table.following(breach))
        self.refile(breach, causes)
        if was_awaited and not self._table.any_may_yet_page():
            self.explain_delayed()

    def judged(self, write: Write, before: list[Finding]) -> None:
        """A late event has an old write judged again. That must not revive a fault that is over."""
        dataset = self._history.dataset_of(write)
        known = {finding.key: finding for finding in before if finding.is_breach}
        for finding in write.breaches:
            if not (finding == known.get(finding.key) and self._is_over(write, finding)):
                self._breached(dataset, write, finding)
        breaches = [breach for breach in self._table.on(dataset) if breach.write is not None]
        findings = write.findings_by_key() if breaches else {}
        for breach in breaches:
            if self._is_cleared_by(breach, write, findings.get(breach.finding.key)):
                self._clear_for(breach, write)
        self.news_of(dataset, write)

    def move(self, old: Write, write: Write) -> None:
        for breach in self._table.on(self._history.dataset_of(old)):
            if breach.write == old.id:
                breach.write, breach.since, breach.slot = write.id, write.at, write.slot
                self.open(breach)

    def follow_names(self, names: Iterable[Name] | None) -> None:
        """After a change of aliases, links or contracts. None: it may concern any name."""
        canonical, table = self._catalog.graph.canonical, self._table
        named = (b.key for name in names or () for b in (*table.on(name), *table.traced_to(name)))
        for breach in [table[key] for key in (table if names is None else sorted(set(named)))]:
            if table.get(breach.key) is not breach:
                continue  # it has been joined with a later one, under another of its names
            dataset = canonical(breach.dataset)
            is_wanted = is_promised(self._catalog.contract(dataset), breach.finding)
            if dataset != breach.dataset or not is_wanted:
                self.clear(breach)
            if is_wanted:
                breach.dataset = dataset
                # Two names that become one may each have had it. Neither incident is over for that.
                other = table.get(breach.key, breach)
                alike = [breach] if other is breach else [breach, other]
                causes = [replace(c, dataset=canonical(c.dataset)) for b in alike for c in b.causes]
                self.refile(max(alike, key=lambda one: one.since), causes)

    def _breached(self, dataset: Name, write: Write, finding: Finding) -> None:
        old = self._table.get((dataset, finding.key))
        if old is not None and old.write == write.id:
            if old.finding != finding:
                old.finding = finding
                self.open(old)
            return
        is_older = old is not None and write.seen(finding) < old.since
        if is_older or reads.is_replaced(write, self._history):
            return
        slot = max(filter(None, (write.known_slot, old.slot if old else None)), default=None)
        breach = Breach(dataset, finding, write.seen(finding), slot, write.id)
        breach.window = self._catalog.window(write)
        breach.page_delayed_until = old.page_delayed_until if old else None
        self.open(breach, delay_page=breach.page_delayed_until is None)

    def _clear_for(self, breach: Breach, write: Write) -> None:
        """One share's pass says nothing of another's. The breach goes on with any that fails."""
        key, bad = breach.finding.key, self._state.writes.get(breach.write or 0)
        failing = reads.still_failing(key, write, bad, self._history)
        if failing is None:
            self.clear(breach)
        elif failing.id != breach.write and (finding := failing.finding(key)):
            breach.finding, breach.write = finding, failing.id
            breach.slot, breach.window = failing.known_slot, self._catalog.window(failing)
            self.open(breach)

    def _is_over(self, write: Write, finding: Finding) -> bool:
        dataset = self._history.dataset_of(write)
        if (dataset, finding.key) in self._table:
            return False
        past = Breach(dataset, finding, write.seen(finding), write.known_slot, write.id)
        share, recent = share_of(write, self._catalog), self._history.recent(dataset)
        ours = (later for later in recent if repairs(later, share, self._catalog))
        return any(self._is_cleared_by(past, later, later.finding(finding.key)) for later in ours)

    def _is_cleared_by(self, breach: Breach, write: Write, finding: Finding | None) -> bool:
        """`finding` is the write's, by the same check."""
        if write.id == breach.write:
            return finding is None or not finding.is_breach
        if not reads.is_as_recent(write, breach.since, breach.slot, self._catalog):
            return False
        if finding is None:
            return self._is_check_gone(breach, write)
        if finding.status is not Status.WARN:
            return finding.status is Status.OK
        # A root that still warns is still broken, unless the warning comes from upstream.
        if all(cause.dataset != breach.dataset for cause in breach.causes):
            return True
        causes = explain_bad_data(write, finding, RootSearch(self._snapshot, self._progress)).causes
        return all(cause.dataset != breach.dataset for cause in causes)

    def _is_check_gone(self, breach: Breach, latest: Write) -> bool:
        if breach.finding.source == TESTS:
            return is_test_gone(breach.finding, latest, self._history)
        without_it = [
            write
            for write in self._history.recent(breach.dataset)
            if write.at > breach.since
            and (measured := write.measurements.get(breach.finding.source))
            and not measured.error
            and write.finding(breach.finding.key) is None
        ]
        return len(without_it) >= thresholds.WRITES_UNTIL_CHECK_IS_GONE


def _distinct(explanation: Explanation) -> Iterable[Cause]:
    """Each by the first way to it. In layers of tables, the ways multiply at every layer."""
    first: dict[object, Cause] = {}
    for cause in explanation.causes:
        first.setdefault((_blame(cause), cause.incident), cause)
    return first.values()


def _blame(cause: Cause) -> tuple[Name, int | None, str, bool]:
    return cause.dataset, cause.write, cause.finding.key, cause.unconfirmed


def _is_premature(explanation: Explanation, breach: Breach) -> bool:
    """Bad data keeps its confirmed root until a write that was reported late has been measured."""
    is_filed = breach.write is not None and breach.page_delayed_until is None
    was_confirmed = bool(breach.causes) and not any(cause.unconfirmed for cause in breach.causes)
    is_unconfirmed = any(cause.unconfirmed for cause in explanation.causes)
    return is_filed and was_confirmed and is_unconfirmed and explanation.outstanding
