"""Parts the roots of one incident again once what united them is gone, so that no page is lost."""

from datetime import datetime

from lineage_sentinel.alerting.routing import team_of
from lineage_sentinel.incidents.breaches import Breaches
from lineage_sentinel.incidents.lifecycle import Lifecycle
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.incidents import Cause, Incident
from lineage_sentinel.model.names import Name
from lineage_sentinel.rootcause.common_cause import CommonCauses
from lineage_sentinel.rootcause.job_progress import PATIENCE, JobProgress

_EASED = "eased"


class IncidentSplitter:
    def __init__(
        self, catalog: Catalog, pace: JobProgress, breaches: Breaches, lifecycle: Lifecycle
    ) -> None:
        self._catalog = catalog
        self._graph = catalog.graph
        self._state = catalog.state
        self._pace = pace
        self._breaches = breaches
        self._lifecycle = lifecycle

    def after_common_cause(self, incident: Incident) -> None:
        """Roots left behind by the recovery go to their own teams. The paged team keeps its own."""
        words, broken = (
            incident.common or "",
            {root_fault.dataset for root_fault in incident.root_faults},
        )
        common = CommonCauses(self._catalog, self._pace, broken)
        unexplained = {root for root in broken if not common.still_explains(root, words)}
        if not unexplained or self._state.now < self._last_progress(incident, broken) + PATIENCE:
            return
        ours = {self._maker(root) for root in broken if self._is_teams_own(root, incident)}
        for root in sorted(unexplained):
            if self._maker(root) not in ours and self._is_stuck(root):
                self._let_go(incident, root)
        kept = self._causes(incident)
        if kept and unexplained == broken and {self._maker(one.dataset) for one in kept} <= ours:
            for cause in kept:
                _forget_common_cause(cause)
            for breach in self._breaches.under(incident.id):
                self._breaches.save(breach)
            incident.groups = tuple(one for one in incident.groups if one != words)
            incident.common = None
            is_root_broken = incident.root.dataset in broken
            self._lifecycle.reroot(incident, incident.root if is_root_broken else kept[0])
            self._breaches.dirty_incidents.add(incident.id)

    def after_acquittal(self, causes: list[Cause]) -> None:
        """Readers that were joined at an unmeasured write part when it turns out to be fine."""
        for incident in self._state.incidents.live.values() if causes else ():
            if not incident.root.inferred:
                continue
            readers = {
                root_fault.dataset
                for root_fault in incident.root_faults
                if not root_fault.is_residual
            }
            readers.discard(incident.root.dataset)
            alone = {
                cause.dataset: cause
                for cause in causes
                if cause.dataset in readers
                and cause.finding.key in incident.faults
                and all(one.dataset != incident.root.dataset for one in cause.suspects)
            }
            # The last to go keeps the incident, so that should be one of the team that has it.
            for reader in sorted(alone, key=lambda one: (self._is_teams_own(one, incident), one)):
                if any(root_fault.dataset != reader for root_fault in incident.root_faults):
                    self._let_go(incident, reader, alone[reader].groups)
                else:
                    self._lifecycle.reroot(incident, alone[reader])

    def _last_progress(self, incident: Incident, broken: set[Name]) -> datetime:
        """When the common cause was first seen to ease, or a root last recovered."""
        eased = [one.at for one in incident.timeline if one.what == _EASED]
        if not eased or eased[-1] < incident.episode_at:
            incident.note(self._state.now, _EASED, "the common cause no longer explains every root")
            self._state.incidents.save(incident)
            return self._state.now
        landings = (self._graph.facts(one).fresh_at for one in incident.roots if one not in broken)
        return max([eased[-1], *filter(None, landings)])

    def _is_teams_own(self, root: Name, incident: Incident) -> bool:
        team = team_of(root, self._catalog)
        has_no_team = team not in self._catalog.rules.teams
        return root == incident.root.dataset or team == incident.team or has_no_team

    def _maker(self, root: Name) -> Name:
        """The outputs of one job stay together."""
        job = self._graph.producer(root)
        return job.key if job else root

    def _is_stuck(self, root: Name) -> bool:
        job = self._graph.producer(root)
        return job is None or self._pace.standing(job).moving_until <= self._state.now

    def _causes(self, incident: Incident) -> list[Cause]:
        broken = {root_fault.dataset for root_fault in incident.root_faults}
        found = (cause for breach in self._breaches.under(incident.id) for cause in breach.causes)
        return [one for one in found if one.incident == incident.id and one.dataset in broken]

    def _let_go(self, incident: Incident, root: Name, groups: tuple[str, ...] = ()) -> None:
        """Its breaches are explained and filed anew, and no longer find this incident."""
        writes = {
            root_fault.write for root_fault in incident.root_faults if root_fault.dataset == root
        }
        for breach in self._breaches.under(incident.id):
            for cause in (one for one in breach.causes if one.dataset == root):
                _forget_common_cause(cause)
                groups += cause.groups
                cause.incident = None
                self._breaches.save(breach)
                if breach.write is None:
                    self._breaches.unexplained.add(breach.key)
        incident.groups = tuple(one for one in incident.groups if one not in groups)
        incident.root_faults = [
            root_fault for root_fault in incident.root_faults if root_fault.dataset != root
        ]
        incident.roots = [one for one in incident.roots if one != root]
        incident.bad_writes = [one for one in incident.bad_writes if one not in writes]
        incident.missed = [gap for gap in incident.missed if gap.dataset != root]
        incident.affected = [one for one in incident.affected if one.dataset != root]
        incident.note(self._state.now, "split", f"{root} is broken for a reason of its own")
        self._breaches.dirty_incidents.add(incident.id)


def _forget_common_cause(cause: Cause) -> None:
    cause.groups = tuple(one for one in cause.groups if one != cause.common)
    cause.common = None
