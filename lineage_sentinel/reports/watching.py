"""Which of a dataset's checks can really run, and which are still learning."""

from dataclasses import dataclass
from datetime import datetime

from lineage_sentinel.checks import freshness
from lineage_sentinel.checks.landings.learned import deadlines_of, landing_finding, learns_landings
from lineage_sentinel.checks.registry import CHECKS, checks_named, class_of
from lineage_sentinel.checks.requests import stored_as
from lineage_sentinel.checks.sources import can_be_watched
from lineage_sentinel.checks.wording import explanation
from lineage_sentinel.config.contracts import Contract
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model.findings import MONITOR, Finding, Metric, Status
from lineage_sentinel.model.measurements import METADATA, NUMBER_SOURCES, SUITE, WAREHOUSE
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import AlertClass

_CLASSES = tuple(AlertClass)  # an enum is slow to walk, and this is done for every dataset
_REPORTED = [source for source in NUMBER_SOURCES if source not in (WAREHOUSE, METADATA)]


def checks_wanted(contract: Contract) -> list[str]:
    """With those that its monitor brings. `monitor` itself stands for the columns, under `auto`."""
    checks = [check for check in checks_named(contract) if check != MONITOR]
    if contract.monitors(freshness.CHECK):
        checks.insert(0, freshness.CHECK)
    return [*checks, MONITOR] if contract.monitor == "auto" else checks


@dataclass
class Watching(UsesSnapshot):
    dataset: Name

    def __post_init__(self) -> None:
        super().__post_init__()
        self.contract = self._catalog.contract(self.dataset)
        self.is_stored = stored_as(self.dataset, self._catalog) is not None
        self.facts = self._graph.facts(self.dataset)
        self.writes = self._history.recent(self.dataset)
        self.wanted = checks_wanted(self.contract)
        self.running = list(filter(self.can_run, self.wanted))

    def classes(self, *, tested: bool) -> list[AlertClass]:
        """`tested` says that the dataset's producer runs tests on it."""
        found = set(map(class_of, self.running))
        if tested and self.contract.tests:
            found.add(AlertClass.CONTRACT)
        return [kind for kind in _CLASSES if kind in found]

    def can_run(self, check: str, settings: object = None) -> bool:
        """`settings` are of a check that the contract does not state yet."""
        if self.facts.is_ephemeral or self.facts.is_dropped:
            return False
        if check == freshness.CHECK:
            return self._has_deadline()
        if not self._gets_writes:
            return False
        if check in CHECKS and self.events_give(check, settings):
            return True
        is_light = not settings and self.contract.monitor == "light"
        if is_light and check == "volume" and self.contract.monitors(check) and self.facts.is_view:
            return False  # only a scan can count a view's rows
        return self.is_stored and not self._keeps_erring(check)

    def events_give(self, check: str, settings: object = None) -> bool:
        """Whether its latest events carried numbers that the check can judge."""
        meets, settings = CHECKS[check].is_met_by, settings or getattr(self.contract, check)
        for write in self.writes:
            for source, numbers in write.measurements.items():
                if meets and source in _REPORTED and meets(settings, numbers):
                    return True
        return any(
            finding.source in _REPORTED
            and (finding.is_verdict or finding.status is Status.LEARNING)
            for finding in self._findings(check)
        )

    def learning(self, now: datetime) -> dict[str, str]:
        """The checks that can run and give no verdict yet, each with what it last said."""
        found = {}
        landing = landing_finding(self.dataset, self._catalog, now)
        if landing and not landing.is_verdict and self.can_learn_landings:
            found[freshness.CHECK] = landing.detail
        judged = [write for write in self.writes if not write.awaiting]
        if judged and Status.LEARNING not in [one.status for one in judged[-1].findings]:
            return found
        for check in (check for check in self.running if check not in (freshness.CHECK, SUITE)):
            own = [f for f in judged[-1].findings if _is_of(f, check)] if judged else []
            waiting = [finding for finding in own if finding.status is Status.LEARNING]
            if waiting and not any(finding.is_verdict for finding in own):
                found[check] = explanation(waiting[0])
            elif not judged and (check == MONITOR or self.contract.monitors(check)):
                found[check] = "no write of it has been measured yet"
        return found

    @property
    def can_learn_landings(self) -> bool:
        """A test of a source shows that it is there, and not when it was loaded."""
        is_seen = self._graph.writers(self.dataset) or can_be_watched(self.dataset, self._catalog)
        return bool(is_seen) and learns_landings(self.dataset, self._catalog)

    @property
    def _gets_writes(self) -> bool:
        """A job reports them, a test or a poll has implied one, or it is looked at when read."""
        if self.writes or self._graph.writers(self.dataset):
            return True
        is_read = self._graph.children(self.dataset) or self._catalog.readers(self.dataset)
        return bool(is_read) and can_be_watched(self.dataset, self._catalog)

    def _has_deadline(self) -> bool:
        calendar = freshness.calendar_of(self.dataset, self._catalog)
        if calendar is None:
            return self.can_learn_landings and bool(deadlines_of(self.dataset, self._catalog))
        is_polled = self.is_stored and calendar.promise.column is not None
        return is_polled or self.facts.is_view or self._gets_writes

    def _keeps_erring(self, check: str) -> bool:
        statuses = {finding.status for finding in self._findings(check)}
        return statuses - {Status.SKIPPED} == {Status.ERROR}

    def _findings(self, check: str) -> list[Finding]:
        named = [f for write in self.writes for f in write.findings if f.check == check]
        return [finding for finding in named if _is_of(finding, check)]


def _is_of(finding: Finding, check: str) -> bool:
    """The growth of a total is a matter of rows, which `light` watches too."""
    return finding.check == check and (check, finding.name) != (MONITOR, Metric.CHANGE)
