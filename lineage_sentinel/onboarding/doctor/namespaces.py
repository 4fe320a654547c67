"""One table under two namespaces, which cuts the lineage in two."""

from collections.abc import Iterator
from itertools import combinations

from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.names import Name
from lineage_sentinel.onboarding.doctor.findings import Finding, Paste, Verdict, such_as

_SCHEMES = {"postgresql": "postgres", "mariadb": "mysql", "s3a": "s3", "s3n": "s3", "gcs": "gs"}
_USUAL_PORTS = {"postgres": ":5432", "mysql": ":3306", "redshift": ":5439", "mssql": ":1433"}
_MOST_NAMESPACES = 8  # a name that more of them share is a shard's or a tenant's


def split_tables(snapshot: Snapshot, seen: list[Name]) -> Iterator[Finding]:
    namesakes: dict[str, list[Name]] = {}
    for dataset in seen:
        namesakes.setdefault(dataset.name, []).append(dataset)
    shared: dict[tuple[str, str], list[str]] = {}
    for name, some in namesakes.items():
        for first, second in combinations(some if len(some) <= _MOST_NAMESPACES else (), 2):
            shared.setdefault((first.namespace, second.namespace), []).append(name)
    details, aliases, verdict = [], {}, Verdict.DOUBTFUL
    for pair, names in shared.items():
        twins = [(Name(pair[0], name), Name(pair[1], name)) for name in names]
        is_respelled = _plain(pair[0]) == _plain(pair[1])
        if is_respelled or _is_cut(snapshot, twins):
            other, kept = sorted(pair, key=lambda one: _claim(snapshot, one, names))
            aliases[other] = kept
            details.append(f"{other} and {kept} both have {such_as(names)}")
            verdict = Verdict.BROKEN if is_respelled else verdict
    if aliases:
        yield Finding(
            "namespaces",
            verdict,
            "the same table seems to go by two namespaces, so no fault is traced across it",
            details,
            "If they are one system, say so.",
            Paste("sentinel.yml", "aliases", aliases),
        )


def _is_cut(snapshot: Snapshot, twins: list[tuple[Name, Name]]) -> bool:
    """Written under one name and only read under the other, with no job that copies it across.

    Staging and production each write their own.
    """
    graph = snapshot.graph

    def feeds(source: Name, copy: Name) -> bool:  # perhaps by way of a file
        above = graph.datasets.pred
        return source in above[copy] or any(source in above[one] for one in above[copy])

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
    return scheme, place.replace("127.0.0.1", "localhost")
