"""Names in the project that no event has given."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lineage_sentinel.checks.requests import stored_as
from lineage_sentinel.config.matching import Index, Pattern
from lineage_sentinel.lineage.catalog import job_names
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.facts import DatasetFacts
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Tier
from lineage_sentinel.onboarding.doctor.findings import Finding, Verdict
from lineage_sentinel.onboarding.doctor.nearest import Nearest
from lineage_sentinel.onboarding.doctor.service import is_settled
from lineage_sentinel.store.view import View


class _Use(NamedTuple):
    pattern: Pattern
    by: str = ""
    is_vital: bool = False  # it is a fault even with no near name


def named_by_events(snapshot: Snapshot) -> list[Name]:
    """Without the datasets that only a contract's `namespace` has put in the graph."""
    graph = snapshot.graph
    return sorted(
        dataset
        for dataset in graph.datasets
        if graph.datasets.degree(dataset)
        or graph.writers(dataset)
        or snapshot.write_history.recent(dataset)
        or graph.facts(dataset) != DatasetFacts(graph.facts(dataset).name)
    )


def unmatched_names(view: View, seen: list[Name]) -> Iterator[Finding]:
    snapshot, rules = view.snapshot, view.project.rules
    polled = [one for one in snapshot.graph.datasets if _is_polled(one, snapshot)]
    datasets = [name for one in {*seen, *polled} for name in snapshot.graph.spellings(one)]
    jobs = [name for job in snapshot.state.jobs.values() for name in job_names(job)]
    contracts = [_Use(entry.pattern) for entry in rules.datasets]
    # dbt-ol reports no seed's run, except with --consume-structured-logs.
    reported = (one for one in rules.jobs if not (one.imported and one.name.startswith("seed.")))
    entries = [_Use(entry.pattern) for entry in reported]
    has_waited = is_settled(view)
    reads = [
        _Use(pattern, f"{one.name} ({one.tier}) reads ", has_waited and one.tier <= Tier.T1)
        for one in sorted(rules.consumers, key=lambda one: one.tier)
        for pattern in one.patterns
    ]
    kinds = (
        ("contracts", contracts, datasets, "entries under expectations/ that match no dataset"),
        ("consumers", reads, datasets, "`reads` that match no dataset, and so set no tier"),
        (
            "references",
            list(_references(snapshot, seen)),
            datasets,
            "references to no known dataset",
        ),
        ("jobs", entries, jobs, "entries under backfill/ that match no job"),
    )
    for check, uses, names, words in kinds:
        unmatched = Index((use.pattern for use in uses), rules.aliases).unmatched(names)
        if missed := [use for use in dict.fromkeys(uses) if use.pattern in unmatched]:
            yield _finding(check, words, missed, names)


def _is_polled(dataset: Name, snapshot: Snapshot) -> bool:
    """Its warehouse tells when it was written, so it needs no event."""
    freshness = snapshot.catalog.contract(dataset).freshness
    return bool(freshness and freshness.column and stored_as(dataset, snapshot.catalog))


def _references(snapshot: Snapshot, seen: list[Name]) -> Iterator[_Use]:
    """A parent need only be in the warehouse, so one that has been measured against is right."""
    for dataset in seen:
        references, write = (
            snapshot.catalog.contract(dataset).references,
            snapshot.write_history.latest(dataset),
        )
        found = [one for one in write.findings if one.check == "references"] if write else []
        if references and not (found and all(one.is_verdict for one in found)):
            for one in references:
                if not snapshot.catalog.contract(Name(dataset.namespace, one.to)).table:
                    yield _Use(Pattern(one.to), f"{dataset} refers to ")


def _finding(check: str, words: str, missed: list[_Use], names: Iterable[Name]) -> Finding:
    nearest = Nearest(names)
    guesses = [(use, nearest.to(use.pattern)) for use in missed]
    guesses.sort(key=lambda guess: guess[1] is None)
    # The warehouse may know a reference's parent by a shorter name.
    is_wrong = check != "references" and any(near or use.is_vital for use, near in guesses)
    return Finding(
        check,
        Verdict.BROKEN if is_wrong else Verdict.DOUBTFUL,
        f"{words}: {len(missed):,}",
        [_line(use, near) for use, near in guesses],
        "Write each name as the events do. One that has yet to run will match once it has.",
    )


def _line(use: _Use, near: Name | None) -> str:
    name, namespace = use.pattern
    line = f"{use.by}{name}{f' in {namespace}' if namespace else ''}"
    if near is None:
        return line
    where = f" in {near.namespace}" if namespace not in (None, near.namespace) else ""
    return f"{line}; did you mean {near.name}{where}?"
