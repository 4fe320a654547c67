"""Shadow mode: everything is decided and recorded, and nothing is sent."""

from datetime import UTC, datetime, time

import msgspec

from lineage_sentinel.alerting.routing import emergency_receivers, receivers_for, team_of
from lineage_sentinel.alerting.sender import Sender
from lineage_sentinel.checks.wording import title
from lineage_sentinel.incidents.manager import IncidentManager
from lineage_sentinel.lineage.snapshot import Snapshot, UsesSnapshot
from lineage_sentinel.model.findings import Finding, Status
from lineage_sentinel.model.measurements import SUITE, TESTS
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.notifications import Kind, Notification, Section, Trial
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.state import State
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.quarantine.holds import Quarantine

SHADOW = Timer("shadow")


def on_trial(dataset: Name, findings: list[Finding], state: State) -> list[Finding]:
    """In shadow mode, note which tests ever pass. After it, the rest count only once they have."""
    if not state.head.shadow and not state.trials:
        return findings
    for index, finding in enumerate(findings):
        if finding.source not in (TESTS, SUITE) or not finding.is_verdict:
            continue
        key, passed = (dataset, finding.key), finding.status is not Status.CRITICAL
        trial = state.trials.get(key)
        if state.head.shadow:
            if trial is None or (passed and not trial.has_passed):
                state.trials.save(key, Trial(dataset, title(finding), passed))
        elif passed:
            state.trials.drop(key)
        elif trial is not None:
            findings[index] = _not_counted(finding)
    return findings


def _not_counted(finding: Finding) -> Finding:
    detail = f"it has never passed, so it does not count yet ({finding.detail})"
    return msgspec.structs.replace(finding, status=Status.SKIPPED, detail=detail)


class Shadow(UsesSnapshot):
    def __init__(self, snapshot: Snapshot, incidents: IncidentManager) -> None:
        super().__init__(snapshot)
        self._quarantine = Quarantine(snapshot)
        self._incidents = incidents

    def follow(self) -> None:
        """Enter or leave shadow mode, as the project says."""
        rules, head = self._catalog.rules, self._state.head
        setting, end = rules.shadow, None
        if not isinstance(setting, bool):
            end = datetime.combine(setting, time.min, rules.zone).astimezone(UTC)
        was, head.shadow = head.shadow, setting is True or (end is not None and head.now < end)
        self._state.timers.set(SHADOW, end if head.shadow else None)
        if was and not head.shadow:
            self._conclude_trials()
            self._incidents.announce_the_unsent()

    def _conclude_trials(self) -> None:
        trials = self._state.trials
        for key in [key for key, trial in trials.items() if trial.has_passed]:
            trials.drop(key)
        for key in sorted(trials):
            self._withdraw(*key)
        if trials:
            self._ticket([trials[key] for key in sorted(trials)])

    def _withdraw(self, dataset: Name, key: str) -> None:
        """What a test that never passed has held or breached so far does not count either."""
        numbers = {hold.write for hold in self._quarantine.on(dataset)}
        numbers.update(write.id for write in self._history.recent(dataset))
        for write in filter(None, map(self._state.writes.get, sorted(numbers))):
            write.findings = [_not_counted(f) if f.key == key else f for f in write.findings]
            self._state.writes.save(write)
            self._quarantine.judged(write)
            self._incidents.breaches.news_of(dataset, write)
        if breach := self._state.breaches.get((dataset, key)):
            self._incidents.breaches.clear(breach)

    def _ticket(self, failing: list[Trial]) -> None:
        catalog = self._catalog
        count = f"{len(failing)} tests have" if len(failing) > 1 else "1 test has"
        summary = f"Shadow mode has ended. {count} never passed, and will page only after passing"
        teams = sorted({team_of(trial.dataset, catalog) or "" for trial in failing})
        notification = Notification(self._state.now, Kind.TICKET, summary, Severity.P2)
        notification.team = (teams[0] or None) if len(teams) == 1 else catalog.rules.fallback_team
        lines = [f"{trial.dataset}: {trial.title}" for trial in failing]
        notification.sections = [Section("Fix or delete", lines)]
        receivers = emergency_receivers(catalog.rules)
        if notification.team:
            receivers = list(receivers_for(notification.team, Severity.P2, catalog.rules))
        Sender(self._catalog).inform(notification, "never-passed", receivers)
