"""Turns keys to set on datasets into one edit for each file of the project.

A key is changed in the entry that states it, since a second entry that disagrees is a mistake.
A glob, an imported entry and one that a namesake shares are left alone, and overridden.
"""

import os
from collections import defaultdict
from itertools import chain, count
from typing import Any, NamedTuple, TypedDict

import yaml

from lineage_sentinel.config.contracts import DatasetEntry
from lineage_sentinel.config.matching import IMPORTED, Index, Pattern
from lineage_sentinel.config.sources import Reader, Source
from lineage_sentinel.config.yaml_text import parse_yaml
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.namesakes import Namesakes
from lineage_sentinel.reports.edits import SWEEPING, Keys, is_sweeping
from lineage_sentinel.reports.formats import flow_yaml
from lineage_sentinel.reports.report import Report
from lineage_sentinel.reports.yaml_entries import EntriesText, LinesJson, entry_text
from lineage_sentinel.store.view import View


class FileEditJson(TypedDict):
    file: str
    is_new: bool
    changes: list[LinesJson]
    note: str


class _Written(NamedTuple):
    """An entry in a hand-written file."""

    source: Source
    place: int  # among the entries of its file
    pattern: Pattern


class _Wanted(NamedTuple):
    entry: _Written
    keys: Keys
    is_new: bool = False  # `keys` are an entry to put after that one


def file_edits(wanted: dict[Name, Keys], view: View) -> list[FileEditJson]:
    if not wanted:
        return []
    written, names = _written_entries(view), Namesakes(view.graph.datasets)
    index = Index((entry.pattern for entry in written), view.catalog.rules.aliases)
    by_file: defaultdict[str, list[_Wanted]] = defaultdict(list)
    homeless: list[Keys] = []
    for dataset, keys in wanted.items():
        spellings = view.graph.spellings(dataset)
        matching = [written[at] for at in index.find(spellings)]
        matching.sort(key=lambda entry: entry.pattern.rank, reverse=True)
        own = [
            entry
            for entry in matching
            if (entry.pattern.name == dataset.name or not entry.pattern.is_glob)
            and (entry.pattern.namespace or not names.is_shared(entry.pattern.name))
        ]
        new = {"name": dataset.name, "namespace": dataset.namespace} | keys
        found = _in_own_entries(keys, own) if own else []
        if matching and not own:
            owning = (entry for entry in matching if entry.source.get("owner"))
            found.append(_Wanted(next(owning, matching[0]), new, is_new=True))
        elif not matching:
            homeless.append(new)
        for one in found:
            by_file[one.entry.source.file].append(one)
    edits = [_edit(file, by_file[file], view) for file in sorted(by_file)]
    return [*edits, _new_file(homeless, view)] if homeless else edits


def add_edits(report: Report[Any], edits: list[FileEditJson]) -> None:
    for edit in edits:
        report.code(heading_of(edit), instructions(edit))


def heading_of(edit: FileEditJson) -> str:
    return f"{'Create' if edit['is_new'] else 'Edit'} {edit['file']}"


def instructions(edit: FileEditJson) -> str:
    lines = [f"# {note}" for note in edit["note"].splitlines()]
    for change in edit["changes"]:
        first, last = change["line"], change["line"] + change["removes"] - 1
        if first < last:
            lines.append(f"# Replace lines {first} to {last} with:")
        elif first == last:
            lines.append(f"# Replace line {first} with:")
        elif not edit["is_new"]:
            lines.append(f"# Add after line {last}:")
        lines.append(change["text"])
    return "\n".join(lines)


def _written_entries(view: View) -> list[_Written]:
    reader, aliases = Reader(view.project.folder, os.environ), view.catalog.rules.aliases
    found = []
    for file in reader.files("expectations"):
        documents = [] if file.endswith(IMPORTED) else reader.documents(file)
        sections = reader.sections(documents, ["datasets"], {})["datasets"]
        for place, source in enumerate(reader.listed("datasets", sections)):
            name, namespace = source.get("name"), source.get("namespace")
            if isinstance(name, str) and isinstance(namespace, str | None):
                namespace = namespace and aliases.get(namespace.strip(), namespace.strip())
                found.append(_Written(source, place, Pattern(name.strip(), namespace)))
    return found


def _in_own_entries(keys: Keys, own: list[_Written]) -> list[_Wanted]:
    """`own` has the strongest first. Equally strong entries that state a key must agree on it."""
    found = [_Wanted(entry, {}) for entry in own]
    for key, value in keys.items():
        stating = [one for one in found if key in one.entry.source.value] or found[:1]
        for one in stating:
            is_strongest = one.entry.pattern.rank == stating[0].entry.pattern.rank
            if is_strongest and not _has_already(one.entry, key, value):
                one.keys[key] = value
    return [one for one in found if one.keys]


def _has_already(entry: _Written, key: str, value: object) -> bool:
    if key not in entry.source.value:
        return False
    try:
        stated, wanted = (
            DatasetEntry.model_validate({"name": entry.pattern.name, key: given})
            for given in (entry.source.get(key), value)
        )
    except ValueError:
        return False
    return stated.given == wanted.given


def _edit(file: str, wanted: list[_Wanted], view: View) -> FileEditJson:
    before = (view.project.folder / file).read_text("utf-8-sig", errors="replace")
    wanted = sorted(wanted, key=lambda one: (one.entry.place, one.is_new))
    notes = _warnings([one.keys for one in wanted])
    if (changes := _changes(before, wanted)) is None:
        notes.append(
            "Change these by hand. A paste would alter other values, as with YAML anchors:"
        )
        for entry, keys, is_new in wanted:
            verb = "add" if is_new else f"in {flow_yaml(entry.pattern.name)}, set"
            notes.append(f"at line {entry.source.line}, {verb} {flow_yaml(keys)}")
    return {"file": file, "is_new": False, "changes": changes or [], "note": "\n".join(notes)}


def _changes(before: str, wanted: list[_Wanted]) -> list[LinesJson] | None:
    """None unless the file then reads as it did, but for those keys."""
    expected = [[entry] for entry in _entries_in(before)]
    try:
        text = EntriesText(before)
        for entry, keys, is_new in wanted:
            (as_read,) = _entries_in(f"datasets:\n{entry_text(keys, 0)}")
            if is_new:
                text.add_after(entry.place, keys)
                expected[entry.place].append(as_read)
            else:
                text.set_keys(entry.place, keys)
                expected[entry.place][0] = expected[entry.place][0] | as_read
    except (IndexError, yaml.YAMLError):  # an entry is only an alias, or the file has just changed
        return None
    return text.changes() if _entries_in(text.changed()) == list(chain(*expected)) else None


def _entries_in(text: str) -> list[Any]:
    documents, _ = parse_yaml(text.encode())
    lists = (document.get("datasets") for document in documents if isinstance(document, dict))
    return [entry for entries in lists if isinstance(entries, list) for entry in entries]


def _new_file(entries: list[Keys], view: View) -> FileEditJson:
    """For the datasets that no hand-written entry matches."""
    files = (
        f"expectations/datasets{f'-{number}' if number > 1 else ''}.yml" for number in count(1)
    )
    file = next(file for file in files if not (view.project.folder / file).exists())
    text = "\n".join(["datasets:", *(entry_text(keys, 2) for keys in entries)])
    change: LinesJson = {"line": 1, "removes": 0, "text": text}
    return {
        "file": file,
        "is_new": True,
        "changes": [change],
        "note": "\n".join(_warnings(entries)),
    }


def _warnings(entries: list[Keys]) -> list[str]:
    return [SWEEPING] if is_sweeping(entries) else []
