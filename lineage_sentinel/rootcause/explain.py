"""Applies the rules, in their order, to one breach."""

from msgspec.structs import replace

from lineage_sentinel.checks.registry import ERRORING, REPORTED, RUN
from lineage_sentinel.lineage.reads import Read, own_window, tables_read
from lineage_sentinel.model.findings import Finding
from lineage_sentinel.model.incidents import Breach, Cause, Evidence
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause import (
    lost_parent,
    outstanding,
    reasons,
    rule1_same_fault,
    rule2_lateness,
    rule3_other_fault,
    rule4_grouping,
    rule5_unconfirmed,
    unbuilt,
)
from lineage_sentinel.rootcause.explanation import Explanation, RootSearch, own_cause
from lineage_sentinel.rootcause.rule1_same_fault import Visit, joined
from lineage_sentinel.rootcause.rule4_grouping import groups_of_error

# The causes of each write's fault, since many ways may lead to one. While it is being followed
# it has none, so that a cycle ends.
_Followed = dict[tuple[Name, int | None, str], list[Cause]]


def explain(breach: Breach, search: RootSearch) -> Explanation:
    if breach.write is not None:
        write = search.snapshot.state.writes.get(breach.write)
        if write is None:
            return Explanation(breach.causes)
        result = explain_bad_data(write, breach.finding, search)
        if breach.waits_for_pages:
            below = outstanding.still_to_report_below(breach.dataset, search.snapshot)
            result.outstanding |= bool(below)
            result.outstanding |= outstanding.for_a_ticket(write, result.causes, search.snapshot)
            result.visited.update(below)
        return result
    if breach.finding.check == ERRORING:
        cause = own_cause(breach, "The fault is in its own checks.")
        cause.groups = groups_of_error(breach, search.snapshot)
        return Explanation([cause])
    if breach.finding.check == REPORTED:
        return Explanation(breach.causes or [own_cause(breach, "A person reported it here.")])
    if unbuilt.never_ran(breach):
        return unbuilt.explain(breach, search, explain)
    if breach.finding.check == RUN:
        result = _explain_failure(breach, search)
    else:
        result = rule2_lateness.explain(breach, search)
    result.outstanding |= outstanding.for_lateness(breach, result.causes, search.snapshot)
    return result


def explain_bad_data(write: Write, symptom: Finding, search: RootSearch) -> Explanation:
    snapshot = search.snapshot
    measurement = write.measurements.get(symptom.source)
    at = max(measurement.at, write.at) if measurement else write.at
    dataset, window = snapshot.write_history.dataset_of(write), own_window(write, snapshot.catalog)
    origin = Read(dataset, write, at, window, batch=write.batch)
    result = Explanation(outstanding=outstanding.for_write(origin, measurement, snapshot))
    result.causes = _causes_of_bad_data(origin, symptom, search, result, {})
    return result


def _explain_failure(breach: Breach, search: RootSearch) -> Explanation:
    """A source that it read may have lost a column, so it waits for the look at that."""
    state = search.snapshot.state
    sources = state.sources.keys() & tables_read(breach.dataset, search.snapshot.graph)
    result = Explanation(_causes_of_failure(breach, search), visited={breach.dataset, *sources})
    theirs = (other for source in sources for other in state.breaches.on(source))
    result.outstanding = any(other.write and other.page_delayed_until for other in theirs)
    return result


def _causes_of_failure(breach: Breach, search: RootSearch) -> list[Cause]:
    dataset = breach.dataset
    last_link = Evidence(dataset, breach.finding.detail)
    upstream = [
        replace(cause, chain=[*cause.chain, last_link])
        for cause in rule3_other_fault.explaining_failure(dataset, search)
        if cause.dataset != dataset
    ]
    if upstream:
        return upstream
    cause = own_cause(breach, reasons.for_failure(dataset, search.snapshot.graph))
    cause.groups = rule4_grouping.groups_of_job(dataset, search.snapshot.graph)
    if inlined := rule4_grouping.inlined_by_failures_alone(dataset, search.snapshot):
        cause.groups += rule4_grouping.groups_of_inlined(inlined, dataset, search.snapshot)
        cause.unconfirmed = True
        cause.reason = reasons.for_inlined(inlined)
    return [cause]


def _causes_of_bad_data(
    origin: Read, symptom: Finding, search: RootSearch, result: Explanation, followed: _Followed
) -> list[Cause]:
    """Follows the same fault as far as it goes (rule 1), and then any other (rule 3)."""
    if (key := (origin.dataset, origin.write_id, symptom.key)) in followed:
        return followed[key]
    followed[key] = []
    causes, ends = rule1_same_fault.follow(origin, symptom, search, result)
    for end in ends:
        beyond, leads = rule3_other_fault.explaining_bad_data(
            end.read, end.fault, symptom, search, result
        )
        leads += lost_parent.leads(end.read, end.fault, search.snapshot, result)
        for read, finding in leads:
            beyond += _causes_of_bad_data(read, finding, search, result, followed)
        causes += [replace(cause, chain=joined(cause.chain, end.chain())) for cause in beyond]
        if not beyond:
            causes.append(_blame(end, search, result))
    followed[key] = list({(cause.dataset, cause.write): cause for cause in causes}.values())
    return followed[key]


def _blame(end: Visit, search: RootSearch, result: Explanation) -> Cause:
    """Nothing upstream explains this write, so it is a root. Says how sure that is."""
    dataset, write, fault = end.read.dataset, end.read.write, end.fault
    assert write is not None
    cause = Cause(dataset, fault, write.at, write.seen(fault), "", write.id, end.chain())
    if person := search.split_by.get(dataset):
        cause.reason = f"{person} made it a root of its own."
        return cause
    cause.groups = rule4_grouping.groups_of_write(write, search.snapshot.graph)
    cause.reason, is_confirmed = reasons.for_root(end, search)
    cause.unconfirmed = not is_confirmed
    if vouched := reasons.vouched_above(end, search):
        cause.groups += tuple(map(rule4_grouping.group_below, vouched))
    elif fault.is_verdict:
        cause.suspects = rule5_unconfirmed.suspects_above(end) if cause.unconfirmed else []
        if parents := lost_parent.suspects(fault, search.snapshot):
            cause.reason = reasons.with_uncounted_parent(cause, parents[0].dataset)
            cause.unconfirmed = True
            cause.suspects += parents
        if cause.suspects:
            result.outstanding |= rule5_unconfirmed.may_get_a_sibling(cause, search)
    return cause
