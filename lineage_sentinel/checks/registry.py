"""Every check: its code, its class of alert, and whether a contract asks for it."""

from collections.abc import Iterator
from typing import Any

from lineage_sentinel.checks.builtin import (
    distribution,
    drift,
    duplicates,
    monitor,
    null_rate,
    precision,
    references,
    rules,
    schema,
    volume,
)
from lineage_sentinel.checks.check import Check
from lineage_sentinel.config.contracts import Contract
from lineage_sentinel.model.findings import MONITOR, Fault, Finding
from lineage_sentinel.model.severity import AlertClass

_FILES = (
    volume,
    null_rate,
    duplicates,
    references,
    distribution,
    drift,
    schema,
    precision,
    rules,
    monitor,
)
CHECKS: dict[str, Check[Any]] = {module.CHECK.name: module.CHECK for module in _FILES}
RUN = "run"  # the check that a job fails when its retries are used up
REPORTED = "reported"  # by a person, where no check saw it
ERRORING = "erroring"  # the check that the other checks can be run
_CONTRACT_CHECKS = {
    "freshness": AlertClass.FRESHNESS,
    "suite": AlertClass.CONTRACT,
    **{check.name: check.alert_class for check in CHECKS.values()},
}
_MONITORED = {Fault.ROWS: AlertClass.VOLUME, Fault.DUPLICATES: AlertClass.CONTRACT}


def promised_checks(contract: Contract) -> Iterator[tuple[Check[Any], Any]]:
    """Each built-in check that a contract names, with its settings."""
    return ((CHECKS[name], settings) for name in CHECKS if (settings := getattr(contract, name)))


def alert_class(finding: Finding) -> AlertClass:
    if finding.check == "test":
        return AlertClass.CONTRACT
    if finding.harmless:
        return AlertClass.MECHANICS
    if finding.check == MONITOR:
        return _MONITORED.get(finding.fault, AlertClass.OUTCOME)
    return _CONTRACT_CHECKS.get(finding.check, AlertClass.MECHANICS)


def class_of(check: str) -> AlertClass:
    return _CONTRACT_CHECKS[check]


def checks_named(contract: Contract) -> list[str]:
    settings = vars(contract)  # quicker than a model's attributes
    return [check for check in _CONTRACT_CHECKS if settings[check]]


def classes_covered(contract: Contract, *, tested: bool) -> list[AlertClass]:
    """`tested` says that the dataset's producer runs tests on it."""
    found = {_CONTRACT_CHECKS[check] for check in checks_named(contract) if check != MONITOR}
    if contract.monitor == monitor.AUTO:
        found.add(AlertClass.OUTCOME)
    if tested and contract.tests:
        found.add(AlertClass.CONTRACT)
    return [kind for kind in AlertClass if kind in found]


def is_promised(contract: Contract, finding: Finding) -> bool:
    """Whether the contract still asks for the check that gave a finding."""
    if finding.check == "test":
        return contract.tests
    if finding.check == "freshness" and contract.monitors("freshness"):
        return True
    if finding.check == MONITOR:
        return monitor.follows(contract, finding)
    return finding.check not in _CONTRACT_CHECKS or bool(getattr(contract, finding.check))
