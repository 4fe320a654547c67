"""Imports one dbt project into the files that the import owns."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from lineage_sentinel.config.loader import ProjectError, load_project
from lineage_sentinel.config.matching import IMPORTED
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Tier
from lineage_sentinel.onboarding.dbt import draft as drafting
from lineage_sentinel.onboarding.dbt.contracts import add_datasets, add_freshness, warehouses_for
from lineage_sentinel.onboarding.dbt.draft import ImportDraft
from lineage_sentinel.onboarding.dbt.manifest import find_manifest, read_manifest

_MARK = "# Written by `lineage-sentinel import dbt`"
_HEADER = f"""{_MARK}, which replaces this file each time.
# To change something, put an entry of that name in a file of your own: yours wins.
"""
_LAYOUT: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": 1000}
_HOMES = {"datasets": "expectations", "consumers": "routing", "jobs": "backfill"}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True  # each entry can then be copied out alone


class ImportedFiles:
    def __init__(self, folder: Path, dbt_project: str) -> None:
        self._folder = folder
        self.names = {key: f"{home}/{dbt_project}{IMPORTED}" for key, home in _HOMES.items()}
        self._before = {name: self._read(name) for name in self.names.values()}

    def write(self, draft: ImportDraft) -> dict[str, str]:
        """Returns what became of each file."""
        changes = {}
        for key, name in self.names.items():
            old, new = self._before[name], None
            if entries := getattr(draft, key):
                text = yaml.dump({key: entries}, Dumper=_Dumper, **_LAYOUT)
                new = (_HEADER + text).encode()
            self.put(name, new)
            if old and new:
                changes[name] = "unchanged" if old == new else "updated"
            elif old or new:
                changes[name] = "removed" if old else "written"
        return changes

    @contextmanager
    def restored_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            for name, content in self._before.items():
                self.put(name, content)
            raise

    def _read(self, name: str) -> bytes | None:
        path = self._folder / name
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from None
        if _MARK.encode() not in content.partition(b"\n")[0]:
            raise UsageError(f"{path} was not written by `import dbt`: give it another name")
        return content

    def put(self, name: str, content: bytes | None) -> None:
        """None removes the file."""
        path = self._folder / name
        if content == self._read(name):
            return
        try:
            if content is None:
                path.unlink()
                return
            path.parent.mkdir(parents=True, exist_ok=True)
            # A running server reads the folder at any moment, though never a hidden file.
            partial = path.with_name(f".{path.name}.{os.getpid()}")
            partial.write_bytes(content)
            partial.replace(path)
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None


def import_dbt(given: Path, folder: Path, namespace: str | None = None) -> dict[str, Any]:
    """Leaves the project valid, or else as it was. Raises UsageError."""
    file = find_manifest(given)
    manifest = read_manifest(file)
    files = ImportedFiles(folder, manifest.project)
    draft = ImportDraft(manifest)
    with files.restored_on_error():
        before = _rules_before(folder, files)
        drafting.name_datasets(draft)
        add_datasets(draft)
        add_freshness(draft, warehouses_for(draft, before, namespace))
        drafting.add_consumers(draft, before.default_tier)
        drafting.add_jobs(draft, drafting.dbt_folder(manifest, file, folder))
        changes = files.write(draft)
        rules = load_project(folder, uses=()).rules
    return {
        "dbt_project": manifest.project,
        "schemas": sorted({name.rpartition(".")[0] for name in draft.names.values()}),
        "files": [{"file": str(folder / name), "change": how} for name, how in changes.items()],
        "imported": _counts(draft),
        "skipped": [
            {"what": what, "reason": reason, "nodes": nodes}
            for (what, reason), nodes in sorted(draft.skipped.items())
        ],
        "notes": list(_notes(draft, rules)),
    }


def _rules_before(folder: Path, files: ImportedFiles) -> Rules:
    """A mistake in a file that is about to be replaced, as after a merge, stops nothing."""
    try:
        return load_project(folder, uses=()).rules
    except ProjectError as error:
        for name in {problem.file for problem in error.problems} & set(files.names.values()):
            files.put(name, None)
    return load_project(folder, uses=()).rules


def _counts(draft: ImportDraft) -> dict[str, int]:
    def having(key: str) -> int:
        return sum(key in entry for entry in (*draft.datasets, *draft.jobs))

    return {
        "owners": having("owner"),
        "consumers": len(draft.consumers),
        "deadlines": having("freshness"),
        "keys": having("duplicates"),
        "relationships": sum(len(entry.get("references", ())) for entry in draft.datasets),
        "write_modes": having("writes"),
        "runners": having("run"),
        "edges": sum(len(entry.get("inputs", ())) for entry in draft.datasets),
        "tests": sum(len(entry.get("own_tests", ())) for entry in draft.datasets),
    }


def _notes(draft: ImportDraft, rules: Rules) -> Iterator[str]:
    """What the reader would otherwise learn only from a page that never came."""
    owners = {entry["name"]: entry["owner"] for entry in draft.datasets[::-1] if "owner" in entry}
    kept = [team for name, team in owners.items() if rules.contract([Name("", name)]).owner == team]
    if len(kept) < len(owners):
        yield f"Your own entries give another owner to {len(owners) - len(kept)} of the tables."
    if strangers := sorted(set(kept) - rules.teams.keys()):
        paged = rules.fallback_team or "another team, or the console"
        listed = ", ".join(strangers)
        yield f"These owners are no team under routing/, so their pages go to {paged}: {listed}."
    written = {consumer.name for consumer in rules.consumers if not consumer.imported}
    if replaced := sorted(written.intersection(consumer["name"] for consumer in draft.consumers)):
        yield f"Your own consumers replace these: {', '.join(replaced)}."
    if not any(consumer.tier <= Tier.T1 for consumer in rules.consumers):
        yield (
            "No consumer is T0 or T1, so nothing pages yet. Declare one under routing/, "
            "or give an exposure `meta: {tier: T0}`."
        )
    counts = _counts(draft)
    if (counts["keys"] or counts["relationships"]) and not rules.warehouses:
        yield "Keys and relationships are checked only once sentinel.yml has a warehouse."
    if counts["runners"]:
        yield "Backfills run dbt-ol on the profile's default target, unless you declare a `run`."
