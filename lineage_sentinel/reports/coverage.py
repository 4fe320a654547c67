"""What watches each dataset, what would reach a consumer unseen, and what to add."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from lineage_sentinel.checks.classes import classes_covered
from lineage_sentinel.config.routing import Consumer
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.config.scenarios import load_scenarios
from lineage_sentinel.config.values import parse_instant
from lineage_sentinel.model.errors import NotFoundError
from lineage_sentinel.model.measurements import TESTS
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import AlertClass
from lineage_sentinel.model.time import DAY
from lineage_sentinel.reports.changes import project_at
from lineage_sentinel.reports.dead_alerts import Dead, dead_alerts
from lineage_sentinel.reports.edits import as_yaml, can_be_checked, settings_for
from lineage_sentinel.reports.report import (
    Block,
    Cell,
    Code,
    Document,
    Report,
    ReportContext,
    Table,
    report_context,
)
from lineage_sentinel.reports.unseen import Unseen
from lineage_sentinel.store.history_queries import HistoryQueries
from lineage_sentinel.store.view import View

USUAL_PERIOD = 35 * DAY  # a monthly table is not gone
_MOST_PROPOSALS = 5
_MOST_PATHS = 10**9  # paths multiply with every join, and JSON readers overflow


def coverage_report(
    view: View, since: str | None = None, team: str | None = None, at: str | None = None
) -> Report:
    if at is not None:
        document = project_at(
            HistoryQueries(view.database), parse_instant(at, view.project.rules.zone)
        )
        if document is None:
            raise NotFoundError(f"the store had no project yet at {at}")
        view = View.load(replace(view.project, rules=Rules.from_document(document)), view.database)
    tests = [placed.scenario for placed in load_scenarios(view.project.folder)]
    rehearsed = {fault.dataset for test in tests for fault in test.faults}
    context = report_context(view, USUAL_PERIOD, since, at, team)
    return coverage(context, rehearsed, is_past=at is not None)


def coverage(
    context: ReportContext, rehearsed: Collection[str] = (), *, is_past: bool = False
) -> Report:
    """`rehearsed` names the datasets that have an alert test. `is_past`: as of the period's end."""
    snapshot = context.snapshot
    graph, catalog = snapshot.graph, snapshot.catalog
    tested = _tested(context, is_past)
    watched = {
        name: classes_covered(catalog.contract(name), tested=name in tested)
        for name in graph.datasets
    }
    ours = [name for name in graph.datasets if context.concerns(name)]
    stored = [name for name in ours if _existed(context, name, is_past)]
    rows = [_row(context, name, watched[name], rehearsed) for name in stored]
    rows.sort(key=lambda row: (row["tier"], row["name"], row["namespace"]))
    reads: dict[Consumer, list[Name]] = {}
    read_by = {name: found for name in stored if (found := catalog.readers(name))}
    for name, consumers in read_by.items():
        for consumer in consumers:
            reads.setdefault(consumer, []).append(name)
    tiers = {name: [one.tier for one in found] for name, found in read_by.items()}
    unseen = Unseen(graph.datasets, watched, tiers)
    proposals = unseen.proposals(
        _MOST_PROPOSALS, lambda name, _: context.concerns(name) and can_be_checked(name, snapshot)
    )
    urgent = [row for row in rows if row["tier"] in ("T0", "T1")] or rows
    document = context.header() | {
        "score": sum(bool(row["classes"]) for row in urgent) / len(urgent) if urgent else None,
        "datasets": rows,
        "consumers": [
            {"name": one.name, "tier": one.tier.value, "unseen": _unseen(unseen, reads[one])}
            for one in sorted(reads, key=lambda one: (one.tier, one.name))
        ],
        "proposals": [
            {
                "dataset": one.dataset.to_json(),
                "class": one.kind.value,
                "closes": min(one.closes, _MOST_PATHS),
                "settings": settings_for(one, snapshot),
            }
            for one in proposals
        ],
        "yaml": as_yaml(proposals, snapshot) if proposals else "",
        "dead": [] if is_past else list(map(_dead, dead_alerts(context, ours))),
    }
    return Report("Coverage", document, _blocks(document, is_past))


def _dead(alert: Dead) -> Document:
    """`name` may be a glob, so it is not given as a dataset."""
    return {"name": alert.dataset, "check": alert.check, "why": alert.why, "detail": alert.detail}


def _tested(context: ReportContext, is_past: bool) -> set[Name]:
    graph, write_history = context.graph, context.snapshot.write_history
    if is_past:
        tallies = context.history_queries.tallies(context.period, context.state.datasets)
        found = (name for name, some in tallies.items() if any("test" in t.checks for t in some))
        return set(map(graph.canonical, found))
    live = context.state.writes.live.values()
    return {write_history.dataset_of(write) for write in live if TESTS in write.measurements}


def _existed(context: ReportContext, dataset: Name, is_past: bool) -> bool:
    graph, then = context.graph, context.period.end
    facts = graph.facts(dataset)
    if facts.is_ephemeral or (facts.is_dropped and (facts.dropped_at or then) <= then):
        return False
    firsts = [out.first_write for _, out in graph.writers(dataset) if out.first_write]
    return not is_past or not firsts or min(firsts) <= then


def _row(
    context: ReportContext, dataset: Name, classes: list[AlertClass], rehearsed: Collection[str]
) -> Document:
    catalog = context.catalog
    return dataset.to_json() | {
        "tier": catalog.tier(dataset).value,
        "owner": catalog.owner(dataset),
        "runbook": catalog.contract(dataset).runbook or catalog.rules.runbooks.get("default"),
        "alert_test": any(name.name in rehearsed for name in catalog.graph.spellings(dataset)),
        "classes": [kind.value for kind in classes],
    }


def _unseen(unseen: Unseen, reads: list[Name]) -> list[Document]:
    found = []
    for kind, counts in unseen.ending_at.items():
        if ends := [name for name in reads if name in counts]:
            path = unseen.example(kind, max(ends, key=lambda name: (counts[name], name)))
            paths = min(sum(counts[name] for name in ends), _MOST_PATHS)
            found.append(
                {"class": kind.value, "paths": paths, "example": [n.to_json() for n in path]}
            )
    return found


def _blocks(document: Document, is_past: bool) -> list[Block]:
    datasets = document["datasets"]
    if not datasets and not document["dead"]:
        return ["No event has named a dataset yet."]
    watched = sum(bool(one["classes"]) for one in datasets)
    summary = f"{watched:,} of {len(datasets):,} datasets are watched."
    if any(one["tier"] in ("T0", "T1") for one in datasets):
        summary += f" Of those at T0 and T1, {document['score']:.0%} are."
    columns = ("Dataset", "Tier", "Owner", "Runbook", "Alert test", "Watched for")
    namesakes = Counter(one["name"] for one in datasets)
    rows = [_cells(one, is_ambiguous=namesakes[one["name"]] > 1) for one in datasets]
    paths: list[tuple[Cell, ...]] = [
        (one["name"], one["tier"], gap["class"], gap["paths"], _trail(gap["example"]))
        for one in document["consumers"]
        for gap in one["unseen"]
    ]
    proposals: list[tuple[Cell, ...]] = [
        (one["dataset"]["name"], one["class"], one["closes"]) for one in document["proposals"]
    ]
    dead: list[tuple[Cell, ...]] = [tuple(one.values()) for one in document["dead"]]
    blocks: list[Block] = [
        summary,
        Table("datasets", "Datasets", columns, rows),
        Table(
            "consumers",
            "Faults that would reach a consumer unseen",
            ("Consumer", "Tier", "Class", "Paths", "Such as"),
            paths,
            "None." if document["consumers"] else "No declared consumer reads any of these.",
        ),
    ]
    if proposals:
        title = "The checks that would close the most paths"
        blocks += [Table("proposals", title, ("Dataset", "Class", "Closes"), proposals)]
        blocks += [Code("To paste under expectations/", document["yaml"])]
    if not is_past:
        blocks += [Table("dead", "Dead alerts", ("Dataset", "Check", "Why", "Detail"), dead)]
    return blocks


def _cells(row: Document, *, is_ambiguous: bool) -> tuple[Cell, ...]:
    name = row["name"] + f" in {row['namespace']}" * is_ambiguous
    marks = ("yes" if row[key] else None for key in ("runbook", "alert_test"))
    return name, row["tier"], row["owner"], *marks, ", ".join(row["classes"]) or "nothing"


def _trail(path: list[Document]) -> str:
    names = [one["name"] for one in path]
    return " -> ".join(names if len(names) <= 5 else [*names[:2], "…", *names[-2:]])
