"""Was an alert configured for a fault, did it fire, and what kept it from a person?"""

from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from typing import TypedDict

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
from lineage_sentinel.reports.changes import catalog_under, project_at, projects
from lineage_sentinel.reports.report import ReportContext, pages_and_tickets
from lineage_sentinel.reports.retro_trial import Catch
from lineage_sentinel.store.outbox import OutboxState
from lineage_sentinel.store.view import View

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

_Miss = tuple[str, str]  # a key of IN_WORDS, and the detail
_Recorded = list[list[Finding]]  # what the contract's checks found, write by write
MissJson = TypedDict("MissJson", {"reason": str, "detail": str})


class AlertVerdictJson(TypedDict):
    configured: bool  # at the root, when the fault began
    fired: bool  # at the root, then or later
    why_not: list[MissJson]  # in the order in which they stood in the way


def verdict_on(
    incident: Incident, onset: datetime, catch: Catch | None, context: ReportContext
) -> AlertVerdictJson:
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
    recorded = [
        [finding for finding in write.each_finding if finding.in_contract]
        for write in writes
        if write.at <= incident.opened_at
    ]
    if fault is None:
        configured, misses = _of_an_unseen_fault(root, contract, recorded)
    else:
        configured = _watches(contract, fault)
        misses = [] if configured else [_no_contract(root, contract, title(fault), recorded)]
        if fault.check != "freshness":
            misses += _before_the_breach(fault, recorded)
    fired = any(_has_breach_at(root, alarm, context) for alarm in alarms)
    if alarms:
        misses += _why_nobody_heard(alarms[0], context)
    for _, at, _ in context.history_queries.entries(Downtime):
        if onset < at <= incident.opened_at:
            until = show_time(at, context.zone)
            misses.append(("downtime", f"nothing was watching for a time, until {until}"))
    firsts: dict[str, MissJson] = {}
    for reason, detail in misses:
        firsts.setdefault(reason, {"reason": reason, "detail": detail})
    return {"configured": configured, "fired": fired, "why_not": list(firsts.values())}


def _contract_at(dataset: Name, at: datetime, context: ReportContext) -> Contract:
    """Nothing was promised before the first project was loaded."""
    if not (loaded := projects(context)):
        return context.catalog.contract(dataset)
    if (document := project_at(loaded, at)) is None:
        return Rules.from_document({}).contract([dataset])
    then = catalog_under(document, context)
    return then.contract(then.graph.canonical(dataset))


def _watches(contract: Contract, fault: Finding) -> bool:
    if fault.check == "null_rate" and contract.null_rate and contract.null_rate.columns:
        return (fault.column or "").lower() in map(str.lower, contract.null_rate.columns)
    if fault.check == "rules":
        return any(rule.name == fault.name for rule in contract.rules or ())
    is_check = fault.check in Contract.model_fields or fault.check in ("test", "run", "erroring")
    return is_check and is_promised(contract, fault)


def _no_contract(dataset: Name, contract: Contract, wanted: str, recorded: _Recorded) -> _Miss:
    is_tested = any(finding.check == "test" for finding in chain(*recorded))
    tests = ["its producer's tests"] if is_tested else []
    named = ", ".join(checks_named(contract) + tests)
    had = f"checks ({named}), but none for {wanted}" if named else "no checks"
    return "no_contract", f"when it began, {dataset} had {had}"


def _before_the_breach(fault: Finding, recorded: _Recorded) -> Iterator[_Miss]:
    for findings in recorded:
        own = [found for found in findings if found.check == fault.check]
        # A check that could not run at all names no column.
        own = [found for found in own if found.key == fault.key or not (found.column or found.name)]
        if any(finding.is_breach for finding in own):
            return
        yield from ((_BY_STATUS[finding.status], describe(finding)) for finding in own)


def _of_an_unseen_fault(
    dataset: Name, contract: Contract, recorded: _Recorded
) -> tuple[bool, list[_Miss]]:
    """No measurement shows the fault, so a check that passed was not about it."""
    verdicts = (Status.OK, Status.WARN, Status.CRITICAL)
    blind = [finding for finding in chain(*recorded) if finding.status not in verdicts]
    if checks_named(contract) and 2 * len(blind) >= len(recorded) > 0:
        return True, [(_BY_STATUS[finding.status], describe(finding)) for finding in blind]
    return False, [_no_contract(dataset, contract, "this kind of fault", recorded)]


def _earlier_incidents(report: Incident, onset: datetime, view: View) -> Iterator[Incident]:
    root = view.graph.canonical(report.root.dataset)
    for other in view.history.incidents(onset):
        is_earlier = other.id < report.id and other.found_by is None
        was_still_open = (other.restored_at or report.opened_at) >= report.opened_at
        if is_earlier and was_still_open and _has_breach_at(root, other, view):
            yield other


def _has_breach_at(dataset: Name, incident: Incident, view: View) -> bool:
    return any(view.graph.canonical(breach.dataset) == dataset for breach in incident.affected)


def _why_nobody_heard(incident: Incident, context: ReportContext) -> Iterator[_Miss]:
    told = next(iter(pages_and_tickets(incident)), None)
    for moment in incident.timeline:
        if moment.silenced_by and (told is None or told.at > moment.at):
            lifted = f"until {show_time(told.at, context.zone)}" if told else "from everybody"
            yield "silenced", f"{moment.silenced_by} kept {incident.label} {lifted}"
    if incident.severity is Severity.P3:
        yield "digest", f"{incident.label} is a P3, which neither pages nor opens a ticket"
    sent = context.history.notifications(incident.label)
    first = next((notice for notice in sent if notice.kind in (Kind.PAGE, Kind.TICKET)), None)
    if first is not None and first.shadow:
        yield "shadow", f"the {first.kind} of {incident.label} was decided, and not sent"
    states = context.history_queries.deliveries(incident.keys[:1])
    triggers = [delivery for delivery in states if delivery.action is Action.TRIGGER]
    given_up = (OutboxState.REFUSED, OutboxState.EXPIRED)
    failed = [delivery for delivery in triggers if delivery.error or delivery.state in given_up]
    if not any(delivery.state is OutboxState.SENT for delivery in triggers):
        for delivery in failed or triggers:
            yield "undelivered", f"to {delivery.receiver}: {delivery.error or delivery.state}"
