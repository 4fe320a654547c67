"""Mistakes that show only when entries are put side by side."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from lineage_sentinel.config.connections import WarehouseSettings
from lineage_sentinel.config.contracts import Contract, DatasetEntry
from lineage_sentinel.config.matching import IMPORTED, Entry, Merger, Pattern, is_removal
from lineage_sentinel.config.problems import did_you_mean
from lineage_sentinel.config.routing import Consumer
from lineage_sentinel.config.sources import Reader, Source
from lineage_sentinel.config.values import Settings
from lineage_sentinel.model.names import Name

_NEEDS_WRITER = "its warehouse needs a `writer` URL, and must be of a kind that has trusted views"


def check_names(
    reader: Reader, source: Source, kind: str, known: Collection[str], *, only_warn: bool = False
) -> None:
    """`source` holds one name or a list of them."""
    if not _knows_every_name(reader):
        return
    names = source.value if isinstance(source.value, list) else [source.value]
    report = reader.warn if only_warn else reader.error
    for index, name in enumerate(names):
        if isinstance(name, str) and name.strip() not in known and not is_removal(name):
            report(source.at(index), f"unknown {kind} {name!r}{did_you_mean(name, known)}")


def check_access(
    reader: Reader, top: Mapping[str, list[Source]], stated: Collection[str], teams: Collection[str]
) -> None:
    """`top` has the sections of `sentinel.yml`, and `stated` the keys of those left out too."""
    for sign_in in top["sign_in"]:
        if "url" not in stated:
            reader.error(sign_in, "sign_in: needs `url`, where the provider sends people back to")
        if {"tokens", "broker", "kafka"}.isdisjoint(stated):
            cause = "sign_in: guards every route, so producers need a token that may send"
            reader.error(sign_in, f"{cause}: add `tokens`")
    for grants in (*top["tokens"], *(sign_in.at("groups") for sign_in in top["sign_in"])):
        for grant in map(grants.at, grants.value if isinstance(grants.value, dict) else ()):
            # An owner with no routing is a team too, and a misspelt one opens nothing.
            if grant.get("teams") and teams:
                check_names(reader, grant.at("teams"), "team", teams, only_warn=True)


def check_trusted(
    reader: Reader,
    datasets: Iterable[tuple[DatasetEntry, Source]],
    warehouses: Mapping[str, WarehouseSettings | None],
) -> None:
    can_write = any(warehouse is None or warehouse.writer for warehouse in warehouses.values())
    for entry, source in datasets:
        if entry.trusted and entry.is_glob:
            reader.error(source.at("trusted"), "trusted: one view cannot serve a glob of datasets")
        elif entry.trusted and not can_write:
            reader.error(source.at("trusted"), f"trusted: {_NEEDS_WRITER}")


def check_monitors(
    reader: Reader,
    datasets: Sequence[tuple[DatasetEntry, Source]],
    warehouses: Collection[str],
    aliases: Mapping[str, str],
) -> None:
    """Warns of settings that are valid, and cannot do what they say."""
    merger = Merger(Contract, [entry.with_aliases(aliases) for entry, _ in datasets], aliases)
    for entry, source in datasets:
        namespace = entry.with_aliases(aliases).namespace
        is_stored = namespace in warehouses if namespace else bool(warehouses)
        key = "monitor" if entry.monitor == "auto" else "monitor_paths"
        if "auto" in (entry.monitor, *(entry.monitor_paths or {}).values()) and not is_stored:
            why = "`auto` needs a warehouse in sentinel.yml; events seldom carry its numbers"
            reader.warn(source.at(key), f"{key}: {why}")
        if entry.trusted and merger.merged([Name(namespace or "", entry.name)]).hold_on == "never":
            why = "with `hold_on: never` nothing is held back, so the view serves bad data too"
            reader.warn(source.at("trusted"), f"trusted: {why}")


def check_teams(reader: Reader, datasets: Iterable[Source], teams: Collection[str]) -> None:
    """Checks the entries before they are validated, so that another mistake does not hide these."""
    seen = set(teams)
    for entry in datasets:
        if entry.get("inform"):
            check_names(reader, entry.at("inform"), "team", teams)
        given = entry.get("owner")
        owner = given.strip() if isinstance(given, str) and not is_removal(given) else None
        if owner and owner not in seen and _knows_every_name(reader):
            seen.add(owner)
            hint = did_you_mean(owner, teams)
            if entry.file.endswith(IMPORTED) and not hint.endswith("?"):
                continue  # `import` has warned of it once; every command need not
            reader.warn(entry.at("owner"), f"owner {owner!r} is no team under routing/{hint}")


def _knows_every_name(reader: Reader) -> bool:
    return not any(file.startswith("routing/") for file in reader.unread)


def check_consumers(reader: Reader, consumers: Iterable[tuple[Consumer, Source]]) -> None:
    seen: dict[tuple[str, str | None], Source] = {}
    for consumer, source in consumers:
        if consumer.imported:
            continue
        first = seen.setdefault((consumer.name, consumer.namespace), source)
        if first is not source:
            twice = f"consumer {consumer.name!r} is given twice: also at {first.place}"
            reader.error(source, twice)


def check_ties(
    reader: Reader,
    entries: Sequence[tuple[Entry, Source]],
    aliases: Mapping[str, str],
    also_named: Iterable[Pattern] = (),
) -> None:
    """Reports entries that are equally specific and disagree, trying every name in the files.

    A glob is tried as a name too, which finds each glob that covers it. Two that merely could
    overlap, such as `*.raw.*` and `*.mart.*`, pass until some name matches both.
    """
    entries = [(entry, source) for entry, source in entries if not entry.imported]
    merger = Merger(Settings, [entry.with_aliases(aliases) for entry, _ in entries], aliases)
    ties: dict[tuple[str, int, int], str] = {}
    for name, namespace in dict.fromkeys([*(entry.pattern for entry, _ in entries), *also_named]):
        for tie in merger.ties(Name(namespace or "", name)):
            ties.setdefault(tie, name)
    for (key, first, second), name in ties.items():
        earlier, later = entries[first][1].at(key), entries[second][1].at(key)
        clash = f"{key}: disagrees with {earlier.place} about {name!r}"
        reader.error(later, f"{clash}, and neither entry is the more specific")
