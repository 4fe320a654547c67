"""How often each check fails, and which have stopped failing."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import TypedDict

from lineage_sentinel.checks.landings.learned import deadlines_of
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.names import Name, NameJson
from lineage_sentinel.model.time import DAY, Window, joined
from lineage_sentinel.reports.report import ReportContext
from lineage_sentinel.store.history import Tally

_STAGES = ("source", "intermediate", "serving")
_QUIET_FOR = 30 * DAY
_USED_TO_FAIL = 2  # separate times; once is an accident, not a habit

RateJson = TypedDict(
    "RateJson", {"check": str, "stage": str, "judged": int, "failed": int, "rate": float}
)
StoppedJson = TypedDict(
    "StoppedJson", {"dataset": NameJson, "check": str, "failures": int, "passing_since": str}
)
ChecksJson = TypedDict(
    "ChecksJson", {"failure_rates": list[RateJson], "stopped_failing": list[StoppedJson]}
)
_Tallies = dict[Name, list[Tally]]
_Breached = dict[tuple[Name, str], list[Window]]  # by dataset and check


def audit_checks(context: ReportContext, incidents: list[Incident]) -> ChecksJson:
    tallies = _tallies(context, context.graph.datasets, context.period)
    breached = _breached(context, incidents)
    return {
        "failure_rates": list(_failure_rates(context, tallies, breached)),
        "stopped_failing": list(_stopped(context, breached)),
    }


def _tallies(context: ReportContext, datasets: Iterable[Name], period: Window) -> _Tallies:
    graph = context.graph
    ours = filter(context.concerns, datasets)
    known_as = {name: dataset for dataset in ours for name in graph.spellings(dataset)}
    found: _Tallies = {}
    for name, of_dataset in context.history_queries.tallies(period, known_as).items():
        found.setdefault(known_as[name], []).extend(of_dataset)
    return found


def _failure_rates(
    context: ReportContext, tallies: _Tallies, breached: _Breached
) -> Iterator[RateJson]:
    """Failures per write judged. For freshness, missed deadlines per write that landed."""
    catalog, start = context.catalog, context.period.start
    judged: Counter[tuple[str, str]] = Counter()
    failed: Counter[tuple[str, str]] = Counter()
    for dataset, of_dataset in tallies.items():
        stage, is_due = _stage(dataset, context), deadlines_of(dataset, catalog) is not None
        for tally in of_dataset:
            for check in tally.checks:
                judged[check, stage] += tally.writes
            if is_due:
                judged["freshness", stage] += tally.writes
    for write in context.history_queries.troubled_writes(context.period):
        if (dataset := catalog.graph.canonical(write.dataset)) in tallies:
            stage = _stage(dataset, context)
            failed.update((check, stage) for check in {finding.check for finding in write.breaches})
    for (dataset, check), periods in breached.items():
        if check == "freshness" and context.concerns(dataset):
            failed[check, _stage(dataset, context)] += sum(start < since for since, _ in periods)
    judged |= failed
    for check, stage in sorted(judged, key=lambda key: (key[0], _STAGES.index(key[1]))):
        writes, failures = judged[check, stage], failed[check, stage]
        rate = round(failures / writes, 6)
        yield {"check": check, "stage": stage, "judged": writes, "failed": failures, "rate": rate}


def _stopped(context: ReportContext, breached: _Breached) -> Iterator[StoppedJson]:
    """Checks that used to fail and still run: either the fault was cured, or they went blind."""
    quiet_from = context.period.end - _QUIET_FOR
    quiet = {
        key: periods
        for key, periods in breached.items()
        if len(periods) >= _USED_TO_FAIL and periods[-1].end < quiet_from
    }
    datasets = {dataset for dataset, _ in quiet if dataset in context.graph.datasets}
    lately = _tallies(
        context, datasets, Window(quiet_from + datetime.resolution, context.period.end)
    )
    for (dataset, check), periods in sorted(quiet.items()):
        is_due = check == "freshness" and deadlines_of(dataset, context.catalog) is not None
        if any(is_due or check in tally.checks for tally in lately.get(dataset, ())):
            yield {
                "dataset": dataset.to_json(),
                "check": check,
                "failures": len(periods),
                "passing_since": periods[-1].end.isoformat(),
            }


def _breached(context: ReportContext, incidents: list[Incident]) -> _Breached:
    """When each check stood breached. One that moved between incidents counts once."""
    end, periods = context.period.end, defaultdict(list)
    for incident in incidents:
        for breach in incident.affected:
            if breach.since <= end and not breach.finding.forecast:
                until = breach.until or incident.resolved_at or end
                key = context.graph.canonical(breach.dataset), breach.finding.check
                periods[key].append(Window(breach.since, until))
    return {key: joined(windows) for key, windows in periods.items()}


def _stage(dataset: Name, context: ReportContext) -> str:
    graph = context.graph.datasets
    if dataset not in graph or not any(graph.predecessors(dataset)):
        return "source"
    is_served = not any(graph.successors(dataset)) or context.catalog.readers(dataset)
    return "serving" if is_served else "intermediate"
