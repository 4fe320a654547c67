"""Was an alert configured for a fault, did it fire, and what kept it from a person?"""

from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import chain
from typing import TypedDict

from lineage_sentinel.checks.registry import ERRORING, RUN, checks_named, is_promised
from lineage_sentinel.checks.wording import describe, title
from lineage_sentinel.config.contracts import Contract
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.incidents import Incident, Milestone
from lineage_sentinel.model.log import Downtime
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.notifications import Action, Kind
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.time import show_time
from lineage_sentinel.reports.changes import catalog_under, project_at, projects
from lineage_sentinel.reports.report import ReportContext, pages_and_tickets
from lineage_sentinel.reports.retro_story import Story, warnings_before
from lineage_sentinel.reports.retro_trial import Catch
from lineage_sentinel.store.outbox import OutboxState

IN_WORDS = {
    "no_contract": "No contract",
    "learning": "Still learning",
    "too_loose": "Threshold too loose",
    "warned": "Only a warning",
    "errored": "Errored",
    "unmeasured": "Not measured",
    "silenced": "Silenced",
    "shadow": "Shadow mode",
    "undelivered": "Undelivered",
    "digest": "Only in the digest",
    "ticket": "Only a ticket",
    "unanswered": "Not acknowledged",
    "unrepaired": "Heard, but not repaired in time",
    "expected": "Marked as expected",
    "downtime": "Sentinel was down",
}
_BY_STATUS = {
    Status.WARN: "too_loose",
    Status.ERROR: "errored",
    Status.LEARNING: "learning",
    Status.SKIPPED: "unmeasured",
    Status.OK: "too_loose",
}

Onsets = Mapping[Name, datetime]  # when each root went wrong
_Miss = tuple[str, str]  # a key of IN_WORDS, and the detail
_Recorded = list[list[Finding]]  # what the contract's checks found, write by write
MissJson = TypedDict("MissJson", {"reason": str, "detail": str})


class AlertVerdictJson(TypedDict):
    configured: bool  # at the root, when the fault began
    fired: bool  # at the root, then or later; for a person's report, anywhere on the way to it
    why_not: list[MissJson]  # in the order in which they stood in the way


def verdict_on(
    story: Story, onsets: Onsets, catch: Catch | None, context: ReportContext
) -> AlertVerdictJson:
    alarms, canonical = story.alarms, context.graph.canonical
    judged = alarms[0] if alarms else story.incident
    root = canonical(judged.root.dataset)
    fault: Finding | None = judged.root.finding
    began = onsets.get(root, judged.root.since)
    warning = None
    if not alarms:
        warnings = warnings_before(story.incident, context)
        warning = next((found for found in warnings if _shows(*found, catch)), None)
        root, fault = (catch.dataset, catch.finding) if catch else warning or (root, None)
        began = min(began, catch.at) if catch else began
    contract = _contract_at(root, began, context)
    writes = context.snapshot.write_history.since(root, began)
    recorded = [
        [finding for finding in write.each_finding if finding.in_contract]
        for write in writes
        if write.at <= judged.opened_at
    ]
    name = context.names.shown(root)
    if fault is None:
        configured, misses = _of_an_unseen_fault(name, contract, recorded)
    else:
        configured = _watches(contract, fault)
        misses = [] if configured else [_no_contract(name, contract, alert_name(fault), recorded)]
        if fault.fault not in (Fault.LATE, Fault.FAILED):  # data that never came blames no write
            misses += _before_the_breach(fault, recorded)
    if warning:
        detail = f"{name} has only warned, which goes no further than the digest"
        misses = [miss for miss in misses if miss[0] != "too_loose" or catch]
        misses.append(("warned", f"{detail}: {describe(warning[1])}"))
    if alarms:
        misses += _why_nobody_heard(alarms[0], context)
    if alarms and story.is_reported:
        misses += _why_nobody_acted(alarms[0], story.incident, context)
    for _, at, _ in context.history_queries.entries(Downtime):
        if began < at <= story.first.opened_at:
            until = show_time(at, context.zone)
            misses.append(("downtime", f"nothing was watching for a time, until {until}"))
    firsts: dict[str, MissJson] = {}
    for reason, detail in misses:
        firsts.setdefault(reason, {"reason": reason, "detail": detail})
    # To a person who reports a table, any check on the way to it counts.
    at_root = any(canonical(entry.dataset) == root for one in alarms for entry in one.affected)
    return {
        "configured": configured,
        "fired": at_root or (story.is_reported and bool(alarms)),
        "why_not": list(firsts.values()),
    }


def alert_name(finding: Finding) -> str:
    """A promise such as "its job succeeds" reads backwards where it was broken."""
    broken = {RUN: "a failed run", ERRORING: "checks that could not run"}
    return broken.get(finding.check) or title(finding)


def _shows(dataset: Name, warning: Finding, catch: Catch | None) -> bool:
    return catch is None or (dataset, warning.key) == (catch.dataset, catch.finding.key)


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


def _no_contract(dataset: str, contract: Contract, wanted: str, recorded: _Recorded) -> _Miss:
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
    dataset: str, contract: Contract, recorded: _Recorded
) -> tuple[bool, list[_Miss]]:
    """No measurement shows the fault, so a check that passed was not about it."""
    verdicts = (Status.OK, Status.WARN, Status.CRITICAL)
    blind = [finding for finding in chain(*recorded) if finding.status not in verdicts]
    if checks_named(contract) and 2 * len(blind) >= len(recorded) > 0:
        return True, [(_BY_STATUS[finding.status], describe(finding)) for finding in blind]
    return False, [_no_contract(dataset, contract, "this kind of fault", recorded)]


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


def _why_nobody_acted(alarm: Incident, report: Incident, context: ReportContext) -> Iterator[_Miss]:
    """For an alert that did reach someone, before a person reported the same fault."""
    if alarm.expected_by:
        yield "expected", f"{alarm.expected_by} said that the data of {alarm.label} was right"
        return
    if any(reason in ("shadow", "undelivered") for reason, _ in _why_nobody_heard(alarm, context)):
        return
    before = [entry for entry in alarm.timeline if entry.at <= report.opened_at]
    last = {entry.what: entry for entry in before}
    if answer := last.get(Milestone.ACKNOWLEDGED):
        when = show_time(answer.at, context.zone)
        yield "unrepaired", f"{answer.text} acknowledged {alarm.label} at {when}"
    elif page := last.get(Milestone.PAGED):
        yield "unanswered", f"{alarm.label} paged at {show_time(page.at, context.zone)}"
    elif Milestone.TICKETED in last:
        yield "ticket", f"{alarm.label} was a P2, which opens a ticket and wakes nobody"
