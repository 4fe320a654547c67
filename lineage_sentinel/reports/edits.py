"""Changes to the project, as keys to set: checks to add, and what a review decided."""

from collections.abc import Iterable
from typing import Any

import yaml

from lineage_sentinel.checks.baselines import holidays_of
from lineage_sentinel.checks.registry import CHECKS, REPORTED, alert_class
from lineage_sentinel.config.contracts import Contract
from lineage_sentinel.lineage import schedule
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.findings import MONITOR, Finding, Metric
from lineage_sentinel.model.incidents import Affected, Incident
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import AlertClass, Severity
from lineage_sentinel.model.time import DAY
from lineage_sentinel.reports.landings import freshness_for, max_age_for
from lineage_sentinel.reports.unseen import Proposal
from lineage_sentinel.reports.watching import Watching, checks_wanted

_NEED_NO_SETTINGS = {
    AlertClass.VOLUME: "volume",
    AlertClass.OUTCOME: "null_rate",
    AlertClass.CONTRACT: "schema",
}
Keys = dict[str, Any]
SWEEPING = "This mutes all the tests of a dataset. To lose just one, delete it at its source."
_COLUMN_KEYS = {"null_rate": "columns", "distribution": "column", "drift": "columns"}


def can_be_checked(dataset: Name, snapshot: Snapshot) -> bool:
    """A check runs when a write lands, so it needs a job that reports one."""
    is_stored = not snapshot.graph.facts(dataset).is_ephemeral
    return is_stored and snapshot.graph.producer(dataset) is not None


def can_be_added(kind: AlertClass, watching: Watching, snapshot: Snapshot) -> bool:
    """Whether the check that would be proposed for a class could run."""
    if kind not in _NEED_NO_SETTINGS:
        return can_be_checked(watching.dataset, snapshot)
    check = _NEED_NO_SETTINGS[kind]
    return watching.can_run(check, CHECKS[check].unpromised)


def settings_for(proposal: Proposal, snapshot: Snapshot) -> Keys:
    watching = Watching(snapshot, proposal.dataset)
    if proposal.kind is AlertClass.OUTCOME and watching.contract.monitor and watching.is_stored:
        return {MONITOR: "auto"}
    if proposal.kind in _NEED_NO_SETTINGS:
        return {_NEED_NO_SETTINGS[proposal.kind]: True}
    job = snapshot.graph.producer(proposal.dataset)
    landed = [run.ended for run in job.successes if run.ended] if job else []
    holidays = holidays_of(proposal.dataset, snapshot.catalog)
    fitted = freshness_for(landed, snapshot.catalog.rules.zone, holidays)
    period = (schedule.cadence(job) if job else None) or DAY
    return {"freshness": fitted or {"max_age": max_age_for(period)}}


def keys_proposed(proposals: list[Proposal], snapshot: Snapshot) -> dict[Name, Keys]:
    entries: dict[Name, Keys] = {}
    for proposal in proposals:
        entries.setdefault(proposal.dataset, {}).update(settings_for(proposal, snapshot))
    return entries


def entries_as_yaml(entries: dict[Name, Keys]) -> str:
    listed = [{"name": name, "namespace": space, **keys} for (space, name), keys in entries.items()]
    return yaml.safe_dump({"datasets": listed}, sort_keys=False, allow_unicode=True)


class Decisions:
    """The keys that carry out what reviews decided, for each breach as severe as its incident.

    Each decision builds on those before it, so that none undoes another. One that the project
    has carried out already gives no keys.
    """

    def __init__(self, incidents: Iterable[Incident], catalog: Catalog) -> None:
        self.keys: dict[Name, Keys] = {}
        self._datasets: dict[str, list[Name]] = {}  # by incident
        for incident in incidents:
            if incident.review and incident.review.decision in ("downgrade", "delete"):
                self._add(incident, incident.review.decision, catalog)

    def datasets_of(self, label: str) -> list[Name]:
        return self._datasets.get(label, [])

    def as_yaml(self, label: str) -> str | None:
        """One incident's datasets, each with the keys of every decision about it."""
        entries = {dataset: self.keys[dataset] for dataset in self.datasets_of(label)}
        warning = f"# {SWEEPING}\n" if is_sweeping(entries.values()) else ""
        return warning + entries_as_yaml(entries) if entries else None

    def _add(self, incident: Incident, decision: str, catalog: Catalog) -> None:
        for breach in incident.affected:
            if breach.severity is incident.severity and breach.finding.check != REPORTED:
                dataset = catalog.graph.canonical(breach.dataset)
                today = _keys_of(catalog.contract(dataset))
                if _change(breach, decision, today):
                    so_far = self.keys.setdefault(dataset, {})
                    so_far.update(_change(breach, decision, today | so_far))
                    self._datasets.setdefault(incident.label, []).append(dataset)


def is_sweeping(entries: Iterable[Keys]) -> bool:
    return any("tests" in keys or "suite" in keys for keys in entries)


def _change(breach: Affected, decision: str, keys: Keys) -> Keys:
    change = _removed(breach.finding, keys) if decision == "delete" else None
    if change is not None:
        return change
    is_p1 = decision == "downgrade" and breach.severity is Severity.P1
    return _quieter(breach.finding, keys, Severity.P2 if is_p1 else Severity.P3)


def _keys_of(contract: Contract) -> Keys:
    """As stated, and with what its monitor brings."""
    brought: Keys = {check: {} for check in checks_wanted(contract) if contract.monitors(check)}
    stated = contract.model_dump(mode="json", exclude_unset=True)
    return brought | stated | {MONITOR: contract.monitor}


def _quieter(finding: Finding, keys: Keys, severity: Severity) -> Keys:
    stated, kind = keys.get("severity", {}), alert_class(finding).value
    if stated.get(kind, "") >= severity:
        return {}
    return {"severity": stated | {kind: severity.value}}


def _removed(finding: Finding, keys: Keys) -> Keys | None:
    """Only the column, rule or reference that fired goes. None if no key switches it off."""
    check = finding.check
    if check == "test":
        return {"tests": False} if keys.get("tests", True) else {}
    if check == MONITOR and finding.name == Metric.CHANGE:
        check = "volume"
    elif check == MONITOR:
        return {MONITOR: "light"} if keys[MONITOR] == "auto" else {}
    if check not in Contract.model_fields:
        return None
    stated = keys.get(check)
    if stated is None or stated is False:
        return {}
    rest: Any = False
    if isinstance(stated, list):
        field, value = ("name", finding.name) if check == "rules" else ("column", finding.column)
        rest = [item for item in stated if item[field] != value] or False
    elif check in _COLUMN_KEYS and (columns := stated.get(_COLUMN_KEYS[check])):
        kept = [column for column in columns if column.lower() != (finding.column or "").lower()]
        others = {column: columns[column] for column in kept} if isinstance(columns, dict) else kept
        rest = stated | {_COLUMN_KEYS[check]: others} if kept else False
    return {} if rest == stated else {check: rest}
