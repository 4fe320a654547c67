"""Which findings a person may call expected: those judged by what the table usually does."""

from lineage_sentinel.checks.builtin import schema
from lineage_sentinel.checks.registry import CHECKS
from lineage_sentinel.config.contracts import Contract
from lineage_sentinel.model.findings import MONITOR, Finding


def is_learned(finding: Finding, contract: Contract) -> bool:
    """False for what a contract states outright, and for a test, a job or a deadline."""
    if finding.check == schema.CHECK.name:
        stated = contract.schema
        names_columns = stated is not None and any((stated.columns, stated.required, stated.values))
        return finding.name is None and not names_columns
    check = CHECKS.get(finding.check)
    return finding.check == MONITOR or (check is not None and check.accept is not None)


def has_stated_limit(finding: Finding, contract: Contract) -> bool:
    """Whether its contract states the threshold of a breach, which then never widens."""
    settings = getattr(contract, finding.check, None)
    stated: set[str] = getattr(settings, "model_fields_set", set())
    return any("critical" in key for key in stated)
