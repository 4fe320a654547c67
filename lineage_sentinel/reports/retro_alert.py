"""Was an alert configured for a fault, did it fire, and what kept it from a person?"""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from typing import NamedTuple

from lineage_sentinel.checks.registry import REPORTED, checks_named, is_promised
from lineage_sentinel.checks.wording import describe, title
from lineage_sentinel.config.contracts import Contract
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.model.findings import Finding, Status
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.log import Downtime
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.notifications import Action, Kind
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.time import show_time
from lineage_sentinel.reports.changes import projects
from lineage_sentinel.reports.report import ReportContext
from lineage_sentinel.reports.retro_trial import Catch
from lineage_sentinel.store.outbox import OutboxState

IN_WORDS = {
    "no_contract": "No contract",
    "learning": "Still learning",
    "too_loose": "Threshold too loose",
    "errored": "Errored",
    "unmeasured": "Not measured",
    "silenced": "Silenced",
    "shadow": "Shadow mode",
    "undelivered": "Undelivered",
    "digest": "Only in the digest",
    "downtime": "Sentinel was down",
}
_BY_STATUS = {
    Status.WARN: "too_loose",
    Status.ERROR: "errored",
    Status.LEARNING: "learning",
    Status.SKIPPED: "unmeasured",
    Status.OK: "too_loose",
}


class Miss(NamedTuple):
    reason: str  # a key of IN_WORDS
    detail: str


class AlertVerdict(NamedTuple):
    configured: bool  # at the root, when the fault began
    fired: bool  # at the root, then or later
    misses: list[Miss]  # in the order in which they stood in the way


def verdict_on(
    incident: Incident, onset: datetime, catch: Catch | None, context: ReportContext
) -> AlertVerdict:
    root = context.graph.canonical(incident.root.dataset)
    fault: Finding | None = incident.root.finding
    alarms = [incident]
    if incident.root.finding.check == REPORTED:
        # A check may have found the same fault first, without anyone hearing of it.
        alarms = list(_earlier_incidents(incident, onset, context))
        fault = alarms[0].root.finding if alarms else catch.finding if catch else None
        root = catch.dataset if catch and not alarms else root
        onset = min(onset, catch.at) if catch else onset
    contract = _contract_at(root, onset, context)
    writes = context.snapshot.write_history.since(root, onset)
    recorded = [write.findings for write in writes if write.at <= incident.opened_at]
    if fault is None:
        configured, misses = _of_an_unseen_fault(root, contract, recorded)
    else:
        configured = _watches(contract, fault)
        misses = [] if configured else [_no_contract(root, contract, title(fault), recorded)]
        if fault.check != "freshness":
            misses += _before_the_breach(fault, recorded)
    fired = any(_fired_at(root, alarm, context) for alarm in alarms)
    if alarms:
        misses += _why_nobody_heard(alarms[0], context)
    for _, at, _ in context.history_queries.entries(Downtime):
        if onset < at <= incident.opened_at:
            until = show_time(at, context.zone)
            misses.append(Miss("downtime", f"nothing was watching for a time, until {until}"))
    first = {miss.reason: miss for miss in reversed(misses)}
    return AlertVerdict(configured, fired, [miss for miss in misses if first[miss.reason] is miss])


def _contract_at(dataset: Name, at: datetime, context: ReportContext) -> Contract:
    """Nothing was promised before the first project was loaded."""
    loaded = projects(context.history_queries)
    if not loaded:
        return context.catalog.contract(dataset)
    document = next((project for since, project in reversed(loaded) if since <= at), {})
    return Rules.from_document(document).contract(context.graph.spellings(dataset))


def _watches(contract: Contract, fault: Finding) -> bool:
    if fault.check == "null_rate" and contract.null_rate and contract.null_rate.columns:
        return (fault.column or "").lower() in map(str.lower, contract.null_rate.columns)
    if fault.check == "rules":
        return any(rule.name == fault.name for rule in contract.rules or ())
    is_check = fault.check in Contract.model_fields or fault.check in ("test", "run", "erroring")
    return is_check and is_promised(contract, fault)


def _no_contract(
    dataset: Name, contract: Contract, wanted: str, recorded: list[list[Finding]]
) -> Miss:
    is_tested = any(finding.check == "test" and finding.in_contract for finding in chain(*recorded))
    tests = ["its producer's tests"] if is_tested else []
    named = ", ".join(checks_named(contract) + tests)
    had = f"checks ({named}), but none for {wanted}" if named else "no checks"
    return Miss("no_contract", f"when it began, {dataset} had {had}")


def _before_the_breach(fault: Finding, recorded: list[list[Finding]]) -> Iterator[Miss]:
    for findings in recorded:
        own = [
            finding for finding in findings if finding.in_contract and finding.check == fault.check
        ]
        # A check that could not run at all names no column.
        own = [
            finding
            for finding in own
            if finding.key == fault.key or not (finding.column or finding.name)
        ]
        if any(finding.is_breach for finding in own):
            return
        yield from (Miss(_BY_STATUS[finding.status], describe(finding)) for finding in own)


def _of_an_unseen_fault(
    dataset: Name, contract: Contract, recorded: list[list[Finding]]
) -> tuple[bool, list[Miss]]:
    """No measurement shows the fault, so a check that passed was not about it."""
    promised = (finding for findings in recorded for finding in findings if finding.in_contract)
    troubled = [
        finding for finding in promised if finding.status not in (Status.OK, Status.CRITICAL)
    ]
    blind = [finding for finding in troubled if finding.status is not Status.WARN]
    if checks_named(contract) and 2 * len(blind) >= len(recorded) > 0:
        return True, [Miss(_BY_STATUS[finding.status], describe(finding)) for finding in blind]
    return False, [_no_contract(dataset, contract, "this kind of fault", recorded)]


def _earlier_incidents(
    report: Incident, onset: datetime, context: ReportContext
) -> Iterator[Incident]:
    canonical = context.graph.canonical
    for other in context.history.incidents(onset):
        is_earlier = other.id < report.id and other.found_by is None
        is_there = canonical(report.root.dataset) in {canonical(a.dataset) for a in other.affected}
        if is_earlier and is_there and (other.restored_at or report.opened_at) >= report.opened_at:
            yield other


def _fired_at(dataset: Name, incident: Incident, context: ReportContext) -> bool:
    return any(context.graph.canonical(breach.dataset) == dataset for breach in incident.affected)


def _why_nobody_heard(incident: Incident, context: ReportContext) -> Iterator[Miss]:
    told = next((entry for entry in incident.timeline if entry.what in ("paged", "ticketed")), None)
    for moment in incident.timeline:
        silence = re.search(r"\(silenced by (SIL-\d+)\)$", moment.text)
        if silence and (told is None or told.at > moment.at):
            lifted = f"until {show_time(told.at, context.zone)}" if told else "from everybody"
            yield Miss("silenced", f"{silence[1]} kept {incident.label} {lifted}")
    if incident.severity is Severity.P3:
        yield Miss("digest", f"{incident.label} is a P3, which neither pages nor opens a ticket")
    sent = context.history.notifications(incident.label)
    first = next((notice for notice in sent if notice.kind in (Kind.PAGE, Kind.TICKET)), None)
    if first is not None and first.shadow:
        yield Miss("shadow", f"the {first.kind} of {incident.label} was decided, and not sent")
    states = context.history_queries.deliveries(incident.keys[:1])
    triggers = [delivery for delivery in states if delivery.action is Action.TRIGGER]
    given_up = (OutboxState.REFUSED, OutboxState.EXPIRED)
    failed = [delivery for delivery in triggers if delivery.error or delivery.state in given_up]
    if not any(delivery.state is OutboxState.SENT for delivery in triggers):
        for delivery in failed or triggers:
            yield Miss("undelivered", f"to {delivery.receiver}: {delivery.error or delivery.state}")
