"""Reads `expectations/`: the entries of `datasets`, and the suites that they name."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from lineage_sentinel.config import consistency
from lineage_sentinel.config.contracts import DatasetEntry
from lineage_sentinel.config.matching import is_removal
from lineage_sentinel.config.problems import did_you_mean
from lineage_sentinel.config.sources import Reader, Source
from lineage_sentinel.config.suites import SuiteError, doubts_about, looks_like_suite, read_suite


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
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on an overlong name)
        neighbours = {file.name for file in (reader.folder / source.file).parent.iterdir()}
        hint = did_you_mean(path.name, neighbours - {Path(source.file).name})
        reader.error(source, f"suite: there is no file {suite}{hint}")
        return None
    try:
        loaded = read_suite(path)
    except SuiteError as error:
        for mistake in error.mistakes:
            reader.error(source, mistake)
        return None
    for doubt in doubts_about(loaded):
        reader.warn(source, f"suite {path.name} {doubt}")
    return loaded
