"""Names in the project that no event has given, and tables that go by two."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import combinations
from typing import NamedTuple

from lineage_sentinel.checks.requests import stored_as
from lineage_sentinel.config.matching import Index, Pattern
from lineage_sentinel.lineage.catalog import job_names
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.facts import DatasetFacts
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Tier
from lineage_sentinel.onboarding.doctor.activity import is_settled
from lineage_sentinel.onboarding.doctor.findings import Diagnosis, Health, Paste, such_as
from lineage_sentinel.store.view import View

_ALIKE = 0.8
_MOST_SEARCHES = 25  # each compares with every name
_DIGITS = re.compile(r"\d+")
_SCHEMES = {"postgresql": "postgres", "mariadb": "mysql", "s3a": "s3", "s3n": "s3", "gcs": "gs"}
_USUAL_PORTS = {"postgres": ":5432", "mysql": ":3306", "redshift": ":5439", "mssql": ":1433"}
# dbt gives a cluster's host. The convention is its name and region.
_REDSHIFT_HOST = re.compile(r"([\w-]+)\.\w+\.([\w-]+)\.redshift(?:-serverless)?\.amazonaws\.com")
_MOST_NAMESPACES = 8  # a name that more of them share is a shard's or a tenant's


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


def unmatched_names(view: View, seen: list[Name]) -> Iterator[Diagnosis]:
    snapshot, rules = view.snapshot, view.project.rules
    polled = [dataset for dataset in snapshot.graph.datasets if _is_polled(dataset, snapshot)]
    datasets = [name for known in {*seen, *polled} for name in view.graph.spellings(known)]
    jobs = [name for job in snapshot.state.jobs.values() for name in job_names(job)]
    contracts = [_Use(entry.pattern) for entry in rules.datasets]
    # dbt-ol reports no seed's run, except with --consume-structured-logs.
    reported = (job for job in rules.jobs if not (job.imported and job.name.startswith("seed.")))
    entries = [_Use(entry.pattern) for entry in reported]
    settled = is_settled(view)
    reads = [
        _Use(pattern, f"{reader.name} ({reader.tier}) reads ", settled and reader.tier <= Tier.T1)
        for reader in sorted(rules.consumers, key=lambda consumer: consumer.tier)
        for pattern in reader.patterns
    ]
    references = list(_references(snapshot, seen))
    kinds = (
        ("contracts", contracts, datasets, "entries under expectations/ that match no dataset"),
        ("consumers", reads, datasets, "`reads` that match no dataset, and so set no tier"),
        ("references", references, datasets, "references to no known dataset"),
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
        references = snapshot.catalog.contract(dataset).references
        write = snapshot.write_history.latest(dataset)
        findings = write.findings if write else []
        judged = [finding.is_verdict for finding in findings if finding.check == "references"]
        if references and not (judged and all(judged)):
            for reference in references:
                if not snapshot.catalog.contract(Name(dataset.namespace, reference.to)).table:
                    yield _Use(Pattern(reference.to), f"{dataset} refers to ")


def _finding(check: str, words: str, missed: list[_Use], names: list[Name]) -> Diagnosis:
    nearest = Nearest(names)
    guesses = [(use, nearest.to(use.pattern)) for use in missed]
    guesses.sort(key=lambda guess: guess[1] is None)
    # The warehouse may know a reference's parent by a shorter name.
    is_wrong = check != "references" and any(near or use.is_vital for use, near in guesses)
    health = Health.BROKEN if is_wrong else Health.DOUBTFUL
    details = [_line(use, near) for use, near in guesses]
    fix = "Write each name as the events do. One that has yet to run will match once it has."
    return Diagnosis(check, health, f"{words}: {len(missed):,}", details, fix)


def _line(use: _Use, near: Name | None) -> str:
    name, namespace = use.pattern
    line = f"{use.by}{name}{f' in {namespace}' if namespace else ''}"
    if near is None:
        return line
    where = f" in {near.namespace}" if namespace not in (None, near.namespace) else ""
    return f"{line}; did you mean {near.name}{where}?"


class Nearest:
    """Compares last parts: a long shared prefix would make any two tables look alike."""

    def __init__(self, names: list[Name]) -> None:
        self._tables: dict[str, list[Name]] = {}
        self._schemas: dict[str, list[Name]] = {}
        self._searches = 0
        for name in sorted(names):
            self._tables.setdefault(_last(name.name), []).append(name)
        schemas = {Name(namespace, name.rpartition(".")[0]) for namespace, name in names}
        for schema in sorted(schemas):
            self._schemas.setdefault(_last(schema.name), []).append(schema)

    def to(self, pattern: Pattern) -> Name | None:
        if not pattern.name.endswith(".*"):
            return self._among(self._tables, pattern.name, pattern.namespace)
        schema = self._among(self._schemas, pattern.name.removesuffix(".*"), pattern.namespace)
        return Name(schema.namespace, f"{schema.name}.*") if schema and schema.name else None

    def _among(self, known: dict[str, list[Name]], name: str, namespace: str | None) -> Name | None:
        last = _last(name)
        found = known.get(last) or [near for key in self._like(last, known) for near in known[key]]
        if not found:
            return None
        spellings = {near.name for near in found}
        best = name if name in spellings else get_close_matches(name, spellings, 1, 0)[0]
        return min((near for near in found if near.name == best), key=lambda n: n[0] != namespace)

    def _like(self, last: str, known: Iterable[str]) -> list[str]:
        self._searches += 1
        if self._searches > _MOST_SEARCHES:
            return []
        # `orders_v2` is a table that has yet to be built, not a slip for `orders_v1`.
        others = (key for key in known if _DIGITS.sub("0", key) != _DIGITS.sub("0", last))
        return get_close_matches(last, others, 1, _ALIKE)


def _last(name: str) -> str:
    return re.split(r"[./]", name.rstrip("./"))[-1].casefold()


def split_tables(snapshot: Snapshot, seen: list[Name]) -> Iterator[Diagnosis]:
    namespaces: dict[str, list[str]] = defaultdict(list)
    for dataset in seen:
        namespaces[dataset.name].append(dataset.namespace)
    shared: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, some in namespaces.items():
        if len(some) <= _MOST_NAMESPACES:
            for pair in combinations(some, 2):
                shared[pair].append(name)
    details, aliases, health = [], {}, Health.DOUBTFUL
    for pair, names in shared.items():
        twins = [(Name(pair[0], name), Name(pair[1], name)) for name in names]
        is_respelled = _plain(pair[0]) == _plain(pair[1])
        if is_respelled or _is_cut(snapshot, twins):
            other, kept = sorted(pair, key=lambda namespace: _claim(snapshot, namespace, names))
            aliases[other] = kept
            details.append(f"{other} and {kept} both have {such_as(names)}")
            health = Health.BROKEN if is_respelled else health
    if aliases:
        summary = "the same table seems to go by two namespaces, so no fault is traced across it"
        fix = "If they are one system, say so."
        paste = Paste("sentinel.yml", "aliases", aliases)
        yield Diagnosis("namespaces", health, summary, details, fix, paste)


def _is_cut(snapshot: Snapshot, twins: list[tuple[Name, Name]]) -> bool:
    """Written under one name and only read under the other, with no job that copies it across.

    Staging and production each write their own.
    """
    graph = snapshot.graph

    def feeds(source: Name, copy: Name) -> bool:  # perhaps by way of a file
        above = graph.datasets.pred
        return source in above[copy] or any(source in above[between] for between in above[copy])

    if any(feeds(first, second) or feeds(second, first) for first, second in twins):
        return False
    sides = [(bool(graph.writers(first)), bool(graph.writers(second))) for first, second in twins]
    return 2 * sum(first != second for first, second in sides) > sum(map(all, sides))


def _claim(snapshot: Snapshot, namespace: str, names: list[str]) -> tuple[bool, int]:
    written = sum(bool(snapshot.graph.writers(Name(namespace, name))) for name in names)
    return namespace in snapshot.catalog.rules.warehouses, written


def _plain(namespace: str) -> tuple[str, str]:
    scheme, _, place = namespace.lower().rstrip("/").removeprefix("jdbc:").partition("://")
    scheme = _SCHEMES.get(scheme, scheme)
    place = place.removesuffix(_USUAL_PORTS.get(scheme, ""))
    if scheme == "redshift":
        place = _REDSHIFT_HOST.sub(r"\1.\2", place)
    return scheme, place.replace("127.0.0.1", "localhost")
