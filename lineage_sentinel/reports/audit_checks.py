"""How often each check fails, and which have stopped failing."""

from collections import Counter, defaultdict

from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, Window, joined
from lineage_sentinel.reports.report import Document, ReportContext
from lineage_sentinel.store.history_queries import Tally

_STAGES = ("source", "intermediate", "serving")
_QUIET_FOR = 30 * DAY
_USED_TO_FAIL = 2  # separate times; once is an accident, not a habit


def tallies_of(context: ReportContext) -> dict[Name, list[Tally]]:
    graph = context.graph
    ours = filter(context.concerns, graph.datasets)
    known_as = {name: dataset for dataset in ours for name in graph.spellings(dataset)}
    found: dict[Name, list[Tally]] = {}
    for name, some in context.history_queries.tallies(context.period, known_as).items():
        found.setdefault(known_as[name], []).extend(some)
    return found


def failure_rates(
    context: ReportContext, tallies: dict[Name, list[Tally]], incidents: list[Incident]
) -> list[Document]:
    """Of the writes that a check judged. Freshness judges no write, so its misses are set
    against the landings of the datasets that promise it."""
    catalog, start = context.catalog, context.period.start
    judged: Counter[tuple[str, str]] = Counter()
    failed: Counter[tuple[str, str]] = Counter()
    for dataset, some in tallies.items():
        stage, is_due = _stage(dataset, context), catalog.contract(dataset).freshness is not None
        for tally in some:
            for check in (*tally.checks, *["freshness"] * is_due):
                judged[check, stage] += tally.writes
    for write in context.history_queries.troubled_writes(context.period):
        if (dataset := catalog.graph.canonical(write.dataset)) in tallies:
            stage = _stage(dataset, context)
            failed.update((check, stage) for check in {one.check for one in write.breaches})
    for (dataset, check), spells in _breached(context, incidents).items():
        if check == "freshness" and context.concerns(dataset):
            failed[check, _stage(dataset, context)] += sum(start < one.start for one in spells)
    judged |= failed
    return [
        {
            "check": key[0],
            "stage": key[1],
            "judged": judged[key],
            "failed": failed[key],
            "rate": round(failed[key] / judged[key], 6),
        }
        for key in sorted(judged, key=lambda key: (key[0], _STAGES.index(key[1])))
    ]


def stopped_failing(
    context: ReportContext, tallies: dict[Name, list[Tally]], incidents: list[Incident]
) -> list[Document]:
    """Checks that used to fail and still run: either the fault was cured, or they went blind."""
    catalog, end = context.catalog, context.period.end
    found = []
    for (dataset, check), spells in sorted(_breached(context, incidents).items()):
        is_due = check == "freshness" and catalog.contract(dataset).freshness is not None
        runs = (one.last for one in tallies.get(dataset, ()) if is_due or check in one.checks)
        last = spells[-1].end
        is_running = any(at > end - _QUIET_FOR for at in runs)
        if len(spells) >= _USED_TO_FAIL and last < end - _QUIET_FOR and is_running:
            found.append(
                {
                    "dataset": dataset.to_json(),
                    "check": check,
                    "failures": len(spells),
                    "passing_since": last.isoformat(),
                }
            )
    return found


def _breached(
    context: ReportContext, incidents: list[Incident]
) -> dict[tuple[Name, str], list[Window]]:
    """When each check stood breached. A breach that passed between incidents is one spell."""
    end, spells = context.period.end, defaultdict(list)
    for incident in incidents:
        for one in incident.affected:
            if one.since <= end and not one.finding.forecast:
                until = one.until or incident.resolved_at or end
                key = context.graph.canonical(one.dataset), one.finding.check
                spells[key].append(Window(one.since, until))
    return {key: joined(some) for key, some in spells.items()}


def _stage(dataset: Name, context: ReportContext) -> str:
    graph = context.graph.datasets
    if not graph.pred.get(dataset):
        return "source"
    is_served = not graph.succ.get(dataset) or context.catalog.readers(dataset)
    return "serving" if is_served else "intermediate"
