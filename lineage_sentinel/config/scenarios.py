"""Alert tests: the files under `alert-tests/`. A mistake in one never stops `serve`."""

import os
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, NamedTuple, Self

from pydantic import BeforeValidator, model_validator

from lineage_sentinel.config.loader import load_project
from lineage_sentinel.config.problems import Problem, ProjectError, did_you_mean, in_order
from lineage_sentinel.config.project import Project
from lineage_sentinel.config.sources import Reader
from lineage_sentinel.config.values import AnyCaseSeverity, Namespace, Settings, Share, is_word
from lineage_sentinel.model.severity import Severity

FOLDER = "alert-tests"


class FaultKind(StrEnum):
    LATE = "late"
    FAILED_JOB = "failed_job"
    NULLS = "nulls"
    MISSING_ROWS = "missing_rows"
    DUPLICATES = "duplicates"
    BLANKS = "blanks"
    ZEROS = "zeros"
    WRONG_UNITS = "wrong_units"
    NEW_VALUES = "new_values"
    BAD_TIMES = "bad_times"
    RENAMED_COLUMN = "renamed_column"
    FAILED_SUITE = "failed_suite"
    FAILED_TESTS = "failed_tests"


_OF_SOME_CELLS = (
    *(FaultKind.NULLS, FaultKind.BLANKS, FaultKind.ZEROS),
    *(FaultKind.NEW_VALUES, FaultKind.BAD_TIMES),
)
_SIZED = (*_OF_SOME_CELLS, FaultKind.MISSING_ROWS, FaultKind.DUPLICATES)
_OF_A_COLUMN = (*_OF_SOME_CELLS, FaultKind.WRONG_UNITS, FaultKind.RENAMED_COLUMN)


def _known_kind(given: object) -> object:
    word, known = str(given).strip().lower(), [kind.value for kind in FaultKind]
    if word not in known:
        raise ValueError(f"{given!r} is no kind of fault{did_you_mean(word, known)}")
    return word


class Injection(Settings):
    dataset: str
    """The dataset that breaks."""
    namespace: Namespace | None = None
    """Its namespace, where the name is ambiguous."""
    fault: Annotated[FaultKind, BeforeValidator(_known_kind)]
    """How it breaks."""
    column: str | None = None
    """For a fault in one column, such as `nulls`: that column."""
    share: Share = 0.5
    """The share of the rows that are spoiled, missing or extra."""

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if self.column is None and self.fault in _OF_A_COLUMN:
            raise ValueError(f"{self.fault} needs a `column`")
        if self.column is not None and self.fault not in _OF_A_COLUMN:
            raise ValueError(f"{self.fault} takes no `column`")
        if "share" in self.model_fields_set and self.fault not in _SIZED:
            raise ValueError(f"share goes only with {', '.join(_SIZED)}")
        if not 0 < self.share <= 1:
            raise ValueError("share must be above 0% and at most 100%")
        return self


class Expected(Settings):
    """A page, or with P2 a ticket. What it leaves out may be anything."""

    root: str
    """The dataset that is named as the root."""
    namespace: Namespace | None = None
    """Its namespace, where the name is ambiguous."""
    severity: AnyCaseSeverity = Severity.P1
    """P1 for a page, or P2 for a ticket."""
    team: str | None = None
    """The team that is told."""
    runbook: str | None = None
    """The link that it gives."""

    @model_validator(mode="after")
    def _is_announced(self) -> Self:
        if self.severity is Severity.P3:
            raise ValueError("a P3 is only a line in the digest: write `expect: no page`")
        return self


def _listed(given: object) -> object:
    if not given:
        raise ValueError("is empty")
    return [given] if isinstance(given, dict) else given


def _listed_or_none(given: object) -> object:
    if is_word(given, "no page"):
        return []
    if isinstance(given, str) or not given:
        raise ValueError("expected `no page`, or a list such as [{root: orders, team: data}]")
    return _listed(given)


class Scenario(Settings):
    name: str
    """What the test shows."""
    faults: Annotated[tuple[Injection, ...], BeforeValidator(_listed)]
    """The faults to make up: one or a list."""
    expect: Annotated[tuple[Expected, ...], BeforeValidator(_listed_or_none)]
    """Every page that should follow, or `no page`."""


class Placed(NamedTuple):
    scenario: Scenario
    file: str
    line: int


def load_scenarios(folder: Path, environ: Mapping[str, str] = os.environ) -> list[Placed]:
    """In the order of their files. Raises ProjectError."""
    tests, problems = read_scenarios(folder, environ)
    if problems:
        raise ProjectError(problems)
    return tests


def read_scenarios(
    folder: Path, environ: Mapping[str, str] = os.environ
) -> tuple[list[Placed], list[Problem]]:
    """The tests that are sound, and the mistakes in the others."""
    if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises on an overlong name)
        return [], []
    reader = Reader(folder.resolve(), environ)
    documents = [document for file in reader.files(FOLDER) for document in reader.documents(file)]
    found: dict[str, Placed] = {}
    for source in reader.listed("tests", reader.sections(documents, ["tests"], {})["tests"]):
        if scenario := reader.validate(Scenario, source):
            placed = Placed(scenario, source.file, source.line)
            if (first := found.setdefault(scenario.name, placed)) is not placed:
                place = f"{first.file}:{first.line}"
                reader.error(source, f"the test {scenario.name!r} is given twice: also at {place}")
    return list(found.values()), in_order(reader.problems)


def load_tested_project(folder: Path) -> Project:
    """As `load_project`, but the error also holds the mistakes in its tests."""
    _, problems = read_scenarios(folder)
    try:
        project = load_project(folder)
    except ProjectError as error:
        raise ProjectError(problems + error.problems, error.warnings) from None
    if problems:
        raise ProjectError(problems, project.warnings)
    return project
