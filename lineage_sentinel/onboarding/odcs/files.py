"""Finds the contracts among the files and folders that were named, and parses each."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lineage_sentinel.config.yaml_text import Table, parse_yaml
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.onboarding.odcs.nodes import Account, Node, Unquoted, UnusableError

MOST_BYTES = 10 * 2**20
_DATA_FILE = re.compile(r"[^.].*\.(ya?ml|json)", re.IGNORECASE)


@dataclass
class Found:
    documents: list[Node] = field(default_factory=list)
    refused: list[tuple[str, str]] = field(default_factory=list)  # each file, and why
    others: list[str] = field(default_factory=list)  # files in a folder that are no contracts


def find_contracts(paths: Sequence[Path]) -> Found:
    found, seen = Found(), set[str]()
    for path, was_named in _files(paths):
        if (real := os.path.realpath(path)) in seen:
            continue
        seen.add(real)
        try:
            documents = _read(path, is_expected=was_named or ".odcs." in path.name.lower())
        except UnusableError as reason:
            found.refused.append((str(path), str(reason)))
            continue
        found.documents += documents
        if not documents:
            found.others.append(str(path))
    if not (found.documents or found.refused):
        raise UsageError(f"there is no data contract in {', '.join(map(str, paths))}")
    return found


def _files(paths: Sequence[Path]) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether it was named outright."""

    def unlistable(error: OSError) -> None:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}")

    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on an overlong name)
            raise UsageError(f"there is no {path}")
        if not path.is_dir():
            yield path, True
            continue
        for root, folders, names in os.walk(path, onerror=unlistable):
            folders[:] = sorted(folder for folder in folders if not folder.startswith("."))
            for name in sorted(filter(_DATA_FILE.fullmatch, names)):
                yield Path(root, name), False


def _read(path: Path, *, is_expected: bool) -> list[Node]:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise UnusableError(f"it cannot be read: {error.strerror}") from None
    # A contract with a syntax error must not pass for some other kind of file.
    is_expected |= re.search(rb"(?i)kind\W{1,9}datacontract|datacontractspec", data) is not None
    documents: list[Any]
    if len(data) > MOST_BYTES:
        documents, mistakes = [], [(1, f"it is larger than {MOST_BYTES // 2**20} MB")]
    else:
        documents, mistakes = parse_yaml(data, Unquoted)
    if not (is_expected or any(map(_is_contract, documents))):
        return []
    if mistakes:
        raise UnusableError("; ".join(f"line {line}: {why}" for line, why in mistakes[:3]))
    if not documents:
        raise UnusableError("it is empty")
    for document in documents:
        _check_standard(document)
    return [Node(top, str(path), min(top.lines.values()), Account()) for top in documents]


def _is_contract(document: object) -> bool:
    return isinstance(document, Table) and str(document.get("kind")).lower() == "datacontract"


def _check_standard(document: object) -> None:
    if isinstance(document, Table) and "dataContractSpecification" in document:
        raise UnusableError("it follows the Data Contract Specification: convert it to ODCS 3")
    if not (isinstance(document, Table) and _is_contract(document)):
        raise UnusableError("it is no ODCS contract: it lacks `kind: DataContract`")
    # Files often name one 3.x and follow another, so the keys of each are read in all.
    if not re.fullmatch(r"[vV]?3(\.\d+){0,2}", str(document.get("apiVersion")).strip()):
        raise UnusableError("only ODCS 3 is read: its `apiVersion` must be one such as v3.1.0")
