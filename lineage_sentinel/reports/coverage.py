"""What watches each dataset, what would reach a consumer unseen, and what to add."""

from dataclasses import replace
from typing import TypedDict

from lineage_sentinel.config.matching import Index, Pattern
from lineage_sentinel.config.problems import Problem
from lineage_sentinel.config.routing import Consumer
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.config.scenarios import Injection, read_scenarios
from lineage_sentinel.config.values import parse_instant
from lineage_sentinel.model.errors import NotFoundError
from lineage_sentinel.model.measurements import TESTS
from lineage_sentinel.model.names import Name, NameJson
from lineage_sentinel.model.namesakes import Namesakes
from lineage_sentinel.model.severity import AlertClass
from lineage_sentinel.model.time import DAY
from lineage_sentinel.queries.documents import consumer_document
from lineage_sentinel.reports.changes import project_at, projects
from lineage_sentinel.reports.dead_alerts import Dead, dead_alerts
from lineage_sentinel.reports.edits import (
    Keys,
    can_be_added,
    entries_as_yaml,
    keys_proposed,
    settings_for,
)
from lineage_sentinel.reports.file_edits import FileEditJson, add_edits, file_edits
from lineage_sentinel.reports.formats import first_few
from lineage_sentinel.reports.partition_columns import PartitioningJson, partitions_to_add
from lineage_sentinel.reports.report import HeaderJson, Report, ReportContext, report_context
from lineage_sentinel.reports.unseen import Unseen
from lineage_sentinel.reports.watching import Watching
from lineage_sentinel.store.view import View

USUAL_PERIOD = 35 * DAY  # long enough that a monthly table does not look abandoned
_MOST_PROPOSALS = 5
_MOST_MISTAKES = 20
_MOST_PATHS = 10**9  # paths multiply with every join, and JSON readers overflow


class WatchedJson(NameJson):
    tier: str
    owner: str | None
    runbook: str | None
    alert_test: bool
    classes: list[str]
    monitor: str | None


GapJson = TypedDict("GapJson", {"class": str, "paths": int, "example": list[NameJson]})
ExposedJson = TypedDict("ExposedJson", {"name": str, "tier": str, "unseen": list[GapJson]})
# `name` may be a glob, so it is not given as a dataset.
DeadJson = TypedDict(
    "DeadJson", {"name": str, "namespace": str | None, "check": str, "why": str, "detail": str}
)
MistakeJson = TypedDict("MistakeJson", {"file": str, "line": int | None, "message": str})
LearningJson = TypedDict("LearningJson", {"dataset": NameJson, "check": str, "detail": str})
UnmatchedJson = TypedDict("UnmatchedJson", {"name": str, "tier": str, "reads": list[str]})
ProposalJson = TypedDict(
    "ProposalJson", {"dataset": NameJson, "class": str, "closes": int, "settings": Keys}
)


class CoverageJson(HeaderJson):
    score: float | None
    datasets: list[WatchedJson]
    consumers: list[ExposedJson]
    proposals: list[ProposalJson]
    yaml: str
    edits: list[FileEditJson]
    dead: list[DeadJson]
    learning: list[LearningJson]
    unmatched: list[UnmatchedJson]
    partitions: list[PartitioningJson]
    mistakes: list[MistakeJson]


def coverage_report(
    view: View, since: str | None = None, team: str | None = None, at: str | None = None
) -> Report[CoverageJson]:
    if at is not None:
        then = parse_instant(at, view.project.rules.zone)
        document = project_at(projects(view), then)
        if document is None:
            raise NotFoundError(f"the store had no project yet at {at}")
        view = view.copy(replace(view.project, rules=Rules.from_document(document)))
    return coverage(report_context(view, USUAL_PERIOD, since, at, team), is_past=at is not None)


def coverage(context: ReportContext, is_past: bool) -> Report[CoverageJson]:
    """`is_past`: as of the period's end."""
    snapshot, graph, catalog = context.snapshot, context.graph, context.catalog
    tests, mistakes = read_scenarios(context.project.folder)
    mistakes = context.problems_shown(mistakes)
    faults = (fault for placed in tests for fault in placed.scenario.faults)
    with_tests = {dataset for fault in faults for dataset in _broken_by(fault, context)}
    tested = _tested(context, is_past)
    watching = {name: Watching(snapshot, name) for name in graph.datasets}
    watched = {name: watching[name].classes(tested=name in tested) for name in watching}
    ours = [name for name in graph.datasets if context.concerns(name)]
    existing = {name for name, one in watching.items() if _existed(context, one, is_past)}
    stored = [name for name in ours if name in existing]
    rows = [_row(context, watching[name], watched[name], with_tests) for name in stored]
    rows.sort(key=lambda row: (row["tier"], row["name"], row["namespace"]))
    reads: dict[Consumer, list[Name]] = {}
    read_by = {name: found for name in stored if (found := catalog.readers(name))}
    for name, consumers in read_by.items():
        for consumer in consumers:
            reads.setdefault(consumer, []).append(name)
    tiers = {name: [reader.tier for reader in found] for name, found in read_by.items()}
    unseen = Unseen(graph.datasets, watched, tiers)
    proposals = unseen.proposals(
        _MOST_PROPOSALS,
        lambda name, kind: context.concerns(name) and can_be_added(kind, watching[name], snapshot),
    )
    urgent = [row for row in rows if row["tier"] in ("T0", "T1")] or rows
    dead = [] if is_past else dead_alerts(context, (watching[name] for name in ours))
    current = [] if is_past else sorted(stored)
    proposed, partitions = keys_proposed(proposals, snapshot), partitions_to_add(current, snapshot)
    to_set: dict[Name, Keys] = {
        name: {"partition_by": column} for name, column in partitions.items()
    }
    for name, keys in proposed.items():
        to_set[name] = to_set.get(name, {}) | keys
    document: CoverageJson = {
        **context.header(),
        "score": sum(bool(row["classes"]) for row in urgent) / len(urgent) if urgent else None,
        "datasets": rows,
        "consumers": [
            {**consumer_document(reader), "unseen": _unseen(unseen, reads[reader])}
            for reader in sorted(reads, key=lambda reader: (reader.tier, reader.name))
        ],
        "proposals": [
            {
                "dataset": proposal.dataset.to_json(),
                "class": proposal.kind.value,
                "closes": min(proposal.closes, _MOST_PATHS),
                "settings": settings_for(proposal, snapshot),
            }
            for proposal in proposals
        ],
        "yaml": entries_as_yaml(proposed) if proposed else "",
        "edits": [] if is_past else file_edits(to_set, context),
        "dead": [
            {"name": name, "namespace": namespace, "check": check, "why": why, "detail": detail}
            for name, namespace, check, why, detail in dead
        ],
        "learning": [
            {"dataset": name.to_json(), "check": check, "detail": detail}
            for name in current
            for check, detail in watching[name].learning(context.now).items()
        ],
        "unmatched": _unmatched(context, existing),
        "partitions": [
            {"dataset": name.to_json(), "partition_by": column}
            for name, column in partitions.items()
        ],
        "mistakes": [{"file": file, "line": line, "message": why} for file, line, why in mistakes],
    }
    report = Report("Coverage", document, names=context.names)
    _add_mistakes(report, mistakes)
    _lay_out(report, is_past)
    return report


def _broken_by(fault: Injection, context: ReportContext) -> set[Name]:
    graph = context.graph
    namespaces = [fault.namespace] if fault.namespace else graph.namespaces()
    return {graph.canonical(Name(namespace, fault.dataset)) for namespace in namespaces}


def _tested(context: ReportContext, is_past: bool) -> set[Name]:
    graph, write_history = context.graph, context.snapshot.write_history
    if is_past:
        tallies = context.history_queries.tallies(context.period, context.state.datasets)
        found = (name for name in tallies if any("test" in t.checks for t in tallies[name]))
        return set(map(graph.canonical, found))
    live = context.state.writes.live.values()
    return {write_history.dataset_of(write) for write in live if TESTS in write.measurements}


def _existed(context: ReportContext, watching: Watching, is_past: bool) -> bool:
    facts, then = watching.facts, context.period.end
    if facts.is_ephemeral or (facts.is_dropped and (facts.dropped_at or then) <= then):
        return False
    if not is_past:
        return True
    writers = context.graph.writers(watching.dataset)
    firsts = [output.first_write for _, output in writers if output.first_write]
    return not firsts or min(firsts) <= then


def _unmatched(context: ReportContext, existing: set[Name]) -> list[UnmatchedJson]:
    """Consumers with a `reads` that matches nothing, and so protects nothing."""
    graph, rules = context.graph, context.catalog.rules

    def is_shown(pattern: Pattern) -> bool:
        owner = rules.contract([Name(pattern.namespace or "", pattern.name)]).owner
        return pattern in unmatched and owner in context.teams

    patterns = Index((p for consumer in rules.consumers for p in consumer.patterns), rules.aliases)
    unmatched = patterns.unmatched([name for one in existing for name in graph.spellings(one)])
    return [
        {**consumer_document(consumer), "reads": reads}
        for consumer in sorted(rules.consumers, key=lambda reader: (reader.tier, reader.name))
        if (reads := [pattern.name for pattern in consumer.patterns if is_shown(pattern)])
    ]


def _row(
    context: ReportContext, watching: Watching, classes: list[AlertClass], with_tests: set[Name]
) -> WatchedJson:
    catalog, dataset, contract = context.catalog, watching.dataset, watching.contract
    return {
        **dataset.to_json(),
        "tier": catalog.tier(dataset).value,
        "owner": catalog.owner(dataset),
        "runbook": contract.runbook or catalog.rules.runbooks.get("default"),
        "alert_test": dataset in with_tests,
        "classes": [kind.value for kind in classes],
        "monitor": contract.monitor,
    }


def _unseen(unseen: Unseen, reads: list[Name]) -> list[GapJson]:
    found: list[GapJson] = []
    for kind, counts in unseen.ending_at(reads).items():
        if paths := min(sum(counts.values()), _MOST_PATHS):
            path = unseen.example(kind, max(reads, key=lambda name: (counts[name], name)))
            example = [name.to_json() for name in path]
            found.append({"class": kind.value, "paths": paths, "example": example})
    return found


def _add_mistakes(report: Report[CoverageJson], mistakes: list[Problem]) -> None:
    """Not as a table, since the first table is the one that CSV gives."""
    if mistakes:
        facts = report.facts("Alert tests with mistakes, which are not counted")
        for mistake in mistakes[:_MOST_MISTAKES]:
            facts.add(mistake.file + (f":{mistake.line}" if mistake.line else ""), mistake.message)
        if more := len(mistakes[_MOST_MISTAKES:]):
            facts.add(f"And {more:,} more", "lineage-sentinel validate lists them all")


def _lay_out(report: Report[CoverageJson], is_past: bool) -> None:
    document, names = report.document, report.names
    datasets = document["datasets"]
    if not datasets and not document["dead"] and not document["unmatched"]:
        report.blocks.insert(0, "No event has named a dataset yet.")
        return
    watched = sum(bool(row["classes"]) for row in datasets)
    summary = f"{watched:,} of {len(datasets):,} datasets are watched."
    if any(row["tier"] in ("T0", "T1") for row in datasets):
        summary += f" Of those at T0 and T1, {document['score']:.0%} are."
    if unmatched := [consumer["name"] for consumer in document["unmatched"]]:
        summary += (
            f" Some of what these consumers read matches no dataset: {first_few(unmatched, 5)}."
        )
    report.blocks.insert(0, summary)

    columns = ("Dataset", "Tier", "Owner", "Runbook", "Alert test", "Watched for", "Monitor")
    table = report.table("datasets", "Datasets", columns)
    for row in datasets:
        marks = ("yes" if has else None for has in (row["runbook"], row["alert_test"]))
        classes = ", ".join(row["classes"]) or "nothing"
        table.add(names.shown(row), row["tier"], row["owner"], *marks, classes, row["monitor"])

    title = "Faults that would reach a consumer unseen"
    table = report.table("consumers", title, ("Consumer", "Tier", "Class", "Paths", "Such as"))
    if not document["consumers"]:
        table.if_empty = "No declared consumer reads any of these."
    for reader in document["consumers"]:
        for gap in reader["unseen"]:
            table.add(
                reader["name"], reader["tier"], gap["class"], gap["paths"], _trail(gap, names)
            )

    _add_proposals(report, is_past)
    if not is_past:
        table = report.table("dead", "Dead alerts", ("Dataset", "Check", "Why", "Detail"))
        for dead in document["dead"]:
            table.add(Dead(**dead).shown(names), dead["check"], dead["why"], dead["detail"])
    _add_gaps(report)


def _add_proposals(report: Report[CoverageJson], is_past: bool) -> None:
    document, names = report.document, report.names
    if document["proposals"]:
        title = "The checks that would close the most paths"
        table = report.table("proposals", title, ("Dataset", "Class", "Closes"))
        for proposal in document["proposals"]:
            table.add(names.shown(proposal["dataset"]), proposal["class"], proposal["closes"])
    if document["partitions"]:
        title = "Scanned whole by `auto`, until given a column"
        table = report.table("partitions", title, ("Dataset", "Partition by"))
        for whole in document["partitions"]:
            table.add(names.shown(whole["dataset"]), whole["partition_by"])
    add_edits(report, document["edits"])
    if is_past and document["yaml"]:
        report.code("The keys that were missing", document["yaml"])


def _add_gaps(report: Report[CoverageJson]) -> None:
    document = report.document
    if document["unmatched"]:
        title = "Consumers whose `reads` match nothing"
        table = report.table("unmatched", title, ("Consumer", "Tier", "Reads"))
        for consumer in document["unmatched"]:
            table.add(consumer["name"], consumer["tier"], ", ".join(consumer["reads"]))
    if document["learning"]:
        table = report.table("learning", "Still learning", ("Dataset", "Check", "Detail"))
        for row in document["learning"]:
            table.add(report.names.shown(row["dataset"]), row["check"], row["detail"])


def _trail(gap: GapJson, namesakes: Namesakes) -> str:
    names = [namesakes.shown(step) for step in gap["example"]]
    return " -> ".join(names if len(names) <= 5 else [*names[:2], "…", *names[-2:]])
