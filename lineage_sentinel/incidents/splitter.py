"""Unites late roots that share a cause, and parts roots again so that no team's page is lost."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from lineage_sentinel.alerting.message import chain_of
from lineage_sentinel.alerting.routing import team_of
from lineage_sentinel.checks.landings.learned import learns_landings
from lineage_sentinel.incidents.breaches import Breaches
from lineage_sentinel.incidents.lifecycle import Lifecycle
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model.changes import Changes
from lineage_sentinel.model.findings import Fault
from lineage_sentinel.model.incidents import Cause, CommonCause, Incident, Milestone
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.rootcause import rule5_unconfirmed, thresholds
from lineage_sentinel.rootcause.common_cause import CommonCauses
from lineage_sentinel.rootcause.job_progress import JobProgress
from lineage_sentinel.rootcause.stopped_together import (
    KINDS,
    StoppedTogether,
    has_recovered_in_part,
)

CATCH_UP = Timer("catch up")


@dataclass
class IncidentSplitter(UsesSnapshot):
    _progress: JobProgress
    _breaches: Breaches
    _lifecycle: Lifecycle

    def group_common_causes(self, changes: Changes) -> None:
        """Gives late roots that share a cause one group, and unites those announced before."""
        causes = [c for breach in changes.explained for c in breach.causes if c.is_lateness]
        if not causes:
            return
        incidents, roots = self._state.incidents, {cause.dataset for cause in causes}
        common_causes = CommonCauses(self._snapshot, self._progress, self._late_roots(roots))
        shared = {root: common_causes.of(root) for root in sorted(roots)}
        newly_late = set(self._newly_late(changes))
        known = {incident.common_cause for incident in incidents.with_common_cause()}
        numbers = set(incidents.broken_by_lateness())
        is_news = newly_late or not known.issuperset(filter(None, shared.values()))
        if len(numbers) > thresholds.CROWD and not is_news:
            # The rest of a crowd have been compared with each other, and with these causes.
            concerned = chain(incidents.with_common_cause(), *map(incidents.broken_at, roots))
            numbers &= {incident.id for incident in concerned}
        late = [incidents.live[number] for number in sorted(numbers)]
        apart = {f.dataset for one in late if not one.common for f in one.root_faults}
        shared = dict(sorted((shared | {r: common_causes.of(r) for r in apart - roots}).items()))
        StoppedTogether(self._snapshot).unite(newly_late, shared, late)
        if any(shared.values()) and CATCH_UP not in self._state.timers:
            self.catch_up_later()
        for cause in causes:
            if common := shared[cause.dataset]:
                cause.common, cause.groups = common.key, (*cause.groups, common.key)
        heirs: dict[CommonCause, Incident] = {}
        for incident in sorted(late, key=lambda other: other.notified_severity or Severity.P3):
            if common := incident.common_cause or shared.get(incident.root.dataset):
                heir = heirs.setdefault(common, incident)
                self._lifecycle.share_cause(heir, common)
                if heir is not incident:
                    self._lifecycle.absorb(incident, heir)

    def _late_roots(self, new: set[Name]) -> Iterator[Name]:
        incidents = self._state.incidents
        yield from new
        for number in incidents.broken_by_lateness():
            yield from (fault.dataset for fault in incidents.live[number].root_faults)

    def _newly_late(self, changes: Changes) -> Iterator[Name]:
        """A job's stated deadline is its own: it is united only by what many jobs share."""
        since = self._state.now - thresholds.LONGEST_PAGE_DELAY
        for breach in changes.explained:
            if breach.finding.fault is Fault.LATE and breach.since >= since:
                is_learned = learns_landings(breach.dataset, self._catalog)
                roots = (cause.dataset for cause in breach.causes if cause.is_lateness)
                yield from (root for root in roots if is_learned or not self._graph.writers(root))

    def split_cleared_roots(self, changes: Changes) -> None:
        """Readers that were united at an unmeasured write part when it turns out to be fine."""
        causes = [cause for breach in changes.explained for cause in breach.causes]
        if not causes:
            return
        for incident in self._state.incidents.with_inferred_root():
            alone = rule5_unconfirmed.readers_on_their_own(incident, causes)
            # The last reader keeps the incident, so those of the team that has it go last.
            for reader in sorted(alone, key=lambda n: (self._is_teams_own(n, incident), n)):
                if any(fault.dataset != reader for fault in incident.root_faults):
                    self._let_go(incident, [reader], alone[reader].groups)
                else:
                    self._lifecycle.reroot(incident, alone[reader])

    def catch_up_later(self) -> None:
        self._state.timers.set(CATCH_UP, self._state.now + thresholds.CATCH_UP_EVERY)

    def catch_up(self) -> None:
        """What stays late after its root is fixed may by now have a stuck job of its own."""
        for incident in self._state.incidents.with_common_cause():
            if common := incident.common_cause:
                self._split_after_recovery(incident, common)
                self.catch_up_later()
        for breach in self._state.breaches.without_a_write():
            if not all(map(self._is_still_broken, breach.causes)):
                self._breaches.explain_again([breach])
                self.catch_up_later()

    def give_up(self, old: Incident, new: Incident) -> None:
        """A person has split the new incident's root off the old one."""
        dataset, canonical = new.root.dataset, self._graph.canonical
        new.missed = [missed for missed in old.missed if missed.dataset == dataset]
        self._remove_roots(old, {dataset})
        chains = ((entry, chain_of(entry, old, self._catalog)) for entry in old.affected)
        old.affected = [a for a, links in chains if all(link.dataset != dataset for link in links)]
        # A bad write left with an incident that was merged in would lead back to the old one.
        merged = [inc for inc in self._state.incidents.live.values() if inc.merged_into]
        for incident in (old, *merged):
            writes = filter(None, map(self._state.writes.get, incident.bad_writes))
            incident.bad_writes = [w.id for w in writes if canonical(w.dataset) != dataset]
            self._state.incidents.save(incident)
        text = f"{dataset} is now {new.label}, by {new.split_by}"
        self._lifecycle.note(old, Milestone.SPLIT, text)
        under = self._state.breaches.under(old.id)
        if old.root.dataset == dataset:
            others = (c for breach in under for c in breach.causes if c.dataset in old.roots)
            self._lifecycle.reroot(old, next(others, old.root))
        for breach in under:
            # Left pinned to the old incident, a cause would be filed there again.
            self._breaches.refile(breach, [c for c in breach.causes if c.dataset != dataset])
        self._breaches.explain_again(under)

    def _split_after_recovery(self, incident: Incident, common: CommonCause) -> None:
        """Roots left behind by the recovery go to their own teams. The paged team keeps its own."""
        broken, maker = {fault.dataset for fault in incident.root_faults}, self._graph.maker
        if common.kind in KINDS:
            left_behind = broken if has_recovered_in_part(incident) else set()
        else:
            causes = CommonCauses(self._snapshot, self._progress, broken)
            left_behind = {root for root in broken if not causes.still_explains(root, common)}
        if not left_behind or not self._has_recovery_stalled(incident, broken):
            return
        ours = {maker(root) for root in broken if self._is_teams_own(root, incident)}
        theirs = (root for root in sorted(left_behind) if maker(root) not in ours)
        self._let_go(incident, [root for root in theirs if not self._is_moving(root)])
        kept = self._causes_at(incident, {fault.dataset for fault in incident.root_faults})
        if kept and left_behind == broken and {maker(cause.dataset) for cause in kept} <= ours:
            for cause in kept:
                _forget_common_cause(cause)
            for breach in self._state.breaches.under(incident.id):
                self._breaches.refile(breach, breach.causes)
            incident.groups = tuple(group for group in incident.groups if group != common.key)
            incident.common = None
            is_root_broken = incident.root.dataset in broken
            self._lifecycle.reroot(incident, incident.root if is_root_broken else kept[0])

    def _has_recovery_stalled(self, incident: Incident, broken: set[Name]) -> bool:
        """Counted from when the common cause was first seen to ease, or a root last recovered."""
        if incident.eased_at is None:
            text = "the common cause no longer explains every root"
            self._lifecycle.note(incident, Milestone.EASED, text)
            return False
        recovered = (self._graph.facts(root).fresh_at for root in set(incident.roots) - broken)
        last_progress = max([incident.eased_at, *filter(None, recovered)])
        return self._state.now >= last_progress + thresholds.RECOVERY_STALLS_AFTER

    def _is_moving(self, root: Name) -> bool:
        status = self._progress.status_at(root)
        return status is not None and status.moving_until > self._state.now

    def _is_still_broken(self, cause: Cause) -> bool:
        incident = self._state.incidents.get(cause.incident) if cause.incident else None
        return incident is not None and incident.is_broken_at(cause.dataset)

    def _is_teams_own(self, root: Name, incident: Incident) -> bool:
        team = team_of(root, self._catalog)
        has_no_team = team not in self._catalog.rules.teams
        return root == incident.root.dataset or team == incident.team or has_no_team

    def _causes_at(self, incident: Incident, roots: Collection[Name]) -> list[Cause]:
        causes = (c for breach in self._state.breaches.under(incident.id) for c in breach.causes)
        return [c for c in causes if c.incident == incident.id and c.dataset in roots]

    def _let_go(self, incident: Incident, roots: list[Name], groups: Iterable[str] = ()) -> None:
        """Their breaches are explained and filed anew, and no longer find this incident."""
        if not roots:
            return
        table, left = self._state.breaches, set(groups)
        for root in roots:
            for breach in table.under(incident.id, table.keys_traced_to(root)):
                for cause in (cause for cause in breach.causes if cause.dataset == root):
                    _forget_common_cause(cause)
                    left.update(cause.groups)
                    cause.incident = None
                self._breaches.refile(breach, breach.causes)
                if breach.write is None:
                    self._breaches.explain_again([breach])
            text = f"{root} is broken for a reason of its own"
            self._lifecycle.note(incident, Milestone.SPLIT, text)
        writes = {fault.write for root in roots for fault in incident.faults_at(root)}
        incident.groups = tuple(group for group in incident.groups if group not in left)
        incident.bad_writes = [write for write in incident.bad_writes if write not in writes]
        self._remove_roots(incident, set(roots))

    def _remove_roots(self, incident: Incident, roots: set[Name]) -> None:
        incident.roots = [other for other in incident.roots if other not in roots]
        incident.missed = [missed for missed in incident.missed if missed.dataset not in roots]
        incident.affected = [entry for entry in incident.affected if entry.dataset not in roots]
        faults = [fault for fault in incident.root_faults if fault.dataset not in roots]
        self._lifecycle.set_root_faults(incident, faults)


def _forget_common_cause(cause: Cause) -> None:
    cause.groups = tuple(group for group in cause.groups if group != cause.common)
    cause.common = None
