"""Reads `routing/`, and `expectations/` with the suites that its entries name."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from lineage_sentinel.config import consistency
from lineage_sentinel.config.contracts import DatasetEntry
from lineage_sentinel.config.matching import is_removal
from lineage_sentinel.config.problems import did_you_mean
from lineage_sentinel.config.receivers import RECEIVER_TYPES, ReceiverSettings
from lineage_sentinel.config.routing import Consumer, Team
from lineage_sentinel.config.sources import Reader, Source, Withheld
from lineage_sentinel.config.suites import SuiteError, doubts_about, looks_like_suite, read_suite


class Routing(NamedTuple):
    """A team or receiver with a mistake still has its name here, so that it is reported once."""

    kinds: dict[str, dict[str, object]]  # what the rules know of each receiver
    receivers: dict[str, ReceiverSettings]
    teams: dict[str, Team | None]
    consumers: list[Consumer]


def read_routing(reader: Reader, sections: Mapping[str, list[Source]]) -> Routing:
    receivers = reader.named("receivers", sections["receivers"])
    teams = reader.named("teams", sections["teams"])
    consumers = reader.entries(Consumer, reader.listed("consumers", sections["consumers"]))
    settings = _receivers(reader, receivers)
    _check_fallbacks(reader, receivers)
    for team in teams.values():
        for key in Team.model_fields.keys() - {"escalate_after"}:
            if team.get(key):
                consistency.check_names(reader, team.at(key), "receiver", receivers)
    consistency.check_consumers(reader, consumers)
    kinds = {name: {"type": source.get("type")} for name, source in receivers.items()}
    for name, source in receivers.items():
        if source.get("webhook_secret"):
            kinds[name]["hears_acks"] = True
    valid = {name: reader.validate(Team, source, "teams") for name, source in teams.items()}
    # An imported consumer gives way to a hand-written one of the same name.
    written = {consumer.name for consumer, _ in consumers if not consumer.imported}
    kept = [entry for entry, _ in consumers if not (entry.imported and entry.name in written)]
    return Routing(kinds, settings, valid, kept)


def _receivers(reader: Reader, sources: Mapping[str, Source]) -> dict[str, ReceiverSettings]:
    receivers: dict[str, ReceiverSettings] = {}
    for name, source in sources.items():
        given = source.get("type")
        kind = given.strip().lower() if isinstance(given, str) else ""
        if kind not in RECEIVER_TYPES:
            cause = f"has the unknown type {given!r}" if kind else "needs a type"
            hint = did_you_mean(kind, RECEIVER_TYPES)
            reader.error(source.at("type"), f"receiver {name!r} {cause}{hint}")
            continue
        source.value["type"] = kind
        if isinstance(source.value, Withheld):
            continue
        if receiver := reader.validate(RECEIVER_TYPES[kind], source, "receivers"):
            receivers[name] = receiver
    return receivers


def _check_fallbacks(reader: Reader, sources: Mapping[str, Source]) -> None:
    given = {name: source.get("fallback") for name, source in sources.items()}
    fallbacks = {name: text.strip() for name, text in given.items() if isinstance(text, str)}
    for name in fallbacks:
        source = sources[name].at("fallback")
        consistency.check_names(reader, source, "receiver", sources)
        chain = [name]
        while (following := fallbacks.get(chain[-1])) and following not in chain:
            chain.append(following)
        if following == name == min(chain):  # each circle is reported once
            reader.error(source, f"fallback: goes in a circle: {' -> '.join([*chain, name])}")


def read_expectations(
    reader: Reader, teams: Collection[str], homes: Mapping[str, str]
) -> tuple[list[tuple[DatasetEntry, Source]], dict[str, Any]]:
    documents = [doc for file in reader.files("expectations") for doc in reader.documents(file)]
    contracts = [document for document in documents if not looks_like_suite(document.value)]
    sections = reader.sections(contracts, ["datasets"], homes)["datasets"]
    datasets = []
    suites: dict[str, Any] = {}
    sources = list(reader.listed("datasets", sections))
    consistency.check_teams(reader, sources, teams)
    for source in sources:
        suite = _suite_path(reader, source)
        if suite is not None:
            if suite not in suites:
                suites[suite] = _load_suite(reader, source.at("suite"), suite)
            source.value["suite"] = suite
        datasets += reader.entries(DatasetEntry, [source])

    # A suite's mistakes were already reported at the entry that names it.
    only_suites = suites.keys() - {section.file for section in sections}
    reader.problems = [problem for problem in reader.problems if problem.file not in only_suites]
    for document in documents:
        if looks_like_suite(document.value) and document.file not in suites:
            reader.warn(document, "this suite never runs: no entry of `datasets` names it")
    return datasets, suites


def _suite_path(reader: Reader, entry: Source) -> str | None:
    """The entry's suite, relative to the project folder instead of the entry's file."""
    given = entry.get("suite")
    if not isinstance(given, str) or not given.strip() or is_removal(given):
        return None
    path = (reader.folder / entry.file).parent / given.strip().replace("\\", "/")
    return Path(os.path.relpath(path, reader.folder)).as_posix()


def _load_suite(reader: Reader, source: Source, suite: str) -> dict[str, Any] | None:
    path = reader.folder / suite
    if not reader.disk.exists(suite):
        neighbours = {file.name for file in (reader.folder / source.file).parent.glob("*")}
        hint = did_you_mean(path.name, neighbours - {Path(source.file).name})
        reader.error(source, f"suite: there is no file {suite}{hint}")
        return None
    try:
        loaded = read_suite(path, lambda _: reader.disk.read(suite))
    except SuiteError as error:
        for mistake in error.mistakes:
            reader.error(source, mistake)
        return None
    for doubt in doubts_about(loaded):
        reader.warn(source, f"suite {path.name} {doubt}")
    return loaded
