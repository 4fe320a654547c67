"""Was an alert configured for a fault, did it fire, and what kept it from a person?"""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from lineage_sentinel.checks.classes import REPORTED, checks_named, is_promised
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


class Verdict(NamedTuple):
    configured: bool  # at the root, when the fault began
    fired: bool  # at the root, then or later
    misses: list[Miss]  # in the order in which they stood in the way


def verdict_on(
    incident: Incident, onset: datetime, catch: Catch | None, context: ReportContext
) -> Verdict:
    root = context.graph.canonical(incident.root.dataset)
    sign: Finding | None = incident.root.finding
    alarms = [incident]
    if incident.root.finding.check == REPORTED:
        # The person may have found what a check had found too, and told nobody.
        alarms = list(_unheeded(incident, onset, context))
        sign = alarms[0].root.finding if alarms else catch.finding if catch else None
        root = catch.dataset if catch and not alarms else root
        onset = min(onset, catch.at) if catch else onset
    contract = _contract_at(root, onset, context)
    writes = context.snapshot.write_history.since(root, onset)
    recorded = [write.findings for write in writes if write.at <= incident.opened_at]
    if sign is None:
        configured, misses = _of_an_unseen_fault(root, contract, recorded)
    else:
        configured = _watches(contract, sign)
        misses = [] if configured else [_no_contract(root, contract, title(sign), recorded)]
        if sign.check != "freshness":
            misses += _before_the_breach(sign, recorded)
    fired = any(_fired_at(root, alarm, context) for alarm in alarms)
    misses += _unheard(alarms[0], context) if alarms else ()
    for _, at, _ in context.history_queries.entries(Downtime):
        if onset < at <= incident.opened_at:
            until = show_time(at, context.zone)
            misses.append(Miss("downtime", f"nothing was watching for a time, until {until}"))
    first = {miss.reason: miss for miss in reversed(misses)}
    return Verdict(configured, fired, [miss for miss in misses if first[miss.reason] is miss])


def _contract_at(dataset: Name, at: datetime, context: ReportContext) -> Contract:
    """Nothing was promised before the first project was loaded."""
    loaded = projects(context.history_queries)
    if not loaded:
        return context.catalog.contract(dataset)
    document = next((one for since, one in reversed(loaded) if since <= at), {})
    return Rules.from_document(document).contract(context.graph.spellings(dataset))


def _watches(contract: Contract, sign: Finding) -> bool:
    if sign.check == "null_rate" and contract.null_rate and contract.null_rate.columns:
        return (sign.column or "").lower() in map(str.lower, contract.null_rate.columns)
    if sign.check == "rules":
        return any(rule.name == sign.name for rule in contract.rules or ())
    is_check = sign.check in Contract.model_fields or sign.check in ("test", "run", "erroring")
    return is_check and is_promised(contract, sign)


def _no_contract(
    dataset: Name, contract: Contract, wanted: str, recorded: list[list[Finding]]
) -> Miss:
    is_tested = any(one.check == "test" and one.in_contract for some in recorded for one in some)
    named = ", ".join(checks_named(contract) + ["its producer's tests"] * is_tested)
    had = f"checks ({named}), but none for {wanted}" if named else "no checks"
    return Miss("no_contract", f"when it began, {dataset} had {had}")


def _before_the_breach(sign: Finding, recorded: list[list[Finding]]) -> Iterator[Miss]:
    for findings in recorded:
        own = [one for one in findings if one.in_contract and one.check == sign.check]
        # A check that could not run at all names no column.
        own = [one for one in own if one.key == sign.key or not (one.column or one.name)]
        if any(one.is_breach for one in own):
            return
        yield from (Miss(_BY_STATUS[one.status], describe(one)) for one in own)


def _of_an_unseen_fault(
    dataset: Name, contract: Contract, recorded: list[list[Finding]]
) -> tuple[bool, list[Miss]]:
    """No measurement shows the fault, so a check that passed was not about it."""
    promised = (one for findings in recorded for one in findings if one.in_contract)
    troubled = [one for one in promised if one.status not in (Status.OK, Status.CRITICAL)]
    blind = [one for one in troubled if one.status is not Status.WARN]
    if checks_named(contract) and 2 * len(blind) >= len(recorded) > 0:
        return True, [Miss(_BY_STATUS[one.status], describe(one)) for one in blind]
    return False, [_no_contract(dataset, contract, "this kind of fault", recorded)]


def _unheeded(report: Incident, onset: datetime, context: ReportContext) -> Iterator[Incident]:
    canonical = context.graph.canonical
    for other in context.history.incidents(onset):
        is_earlier = other.id < report.id and other.found_by is None
        is_there = canonical(report.root.dataset) in {canonical(a.dataset) for a in other.affected}
        if is_earlier and is_there and (other.restored_at or report.opened_at) >= report.opened_at:
            yield other


def _fired_at(dataset: Name, incident: Incident, context: ReportContext) -> bool:
    return any(context.graph.canonical(one.dataset) == dataset for one in incident.affected)


def _unheard(incident: Incident, context: ReportContext) -> Iterator[Miss]:
    told = next((one for one in incident.timeline if one.what in ("paged", "ticketed")), None)
    for moment in incident.timeline:
        silence = re.search(r"\(silenced by (SIL-\d+)\)$", moment.text)
        if silence and (told is None or told.at > moment.at):
            lifted = f"until {show_time(told.at, context.zone)}" if told else "from everybody"
            yield Miss("silenced", f"{silence[1]} kept {incident.label} {lifted}")
    if incident.severity is Severity.P3:
        yield Miss("digest", f"{incident.label} is a P3, which neither pages nor opens a ticket")
    sent = context.history.notifications(incident.label)
    first = next((one for one in sent if one.kind in (Kind.PAGE, Kind.TICKET)), None)
    if first is not None and first.shadow:
        yield Miss("shadow", f"the {first.kind} of {incident.label} was decided, and not sent")
    states = context.history_queries.deliveries(incident.keys[:1])
    triggers = [one for one in states if one.action is Action.TRIGGER]
    failed = [
        one
        for one in triggers
        if one.error or one.state in (OutboxState.REFUSED, OutboxState.EXPIRED)
    ]
    if not any(one.state is OutboxState.SENT for one in triggers):
        for one in failed or triggers:
            yield Miss("undelivered", f"to {one.receiver}: {one.error or one.state}")
