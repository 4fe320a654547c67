"""Imports each contract into files of its own, and says what became of every part of it."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lineage_sentinel.config.loader import load_project
from lineage_sentinel.config.matching import Pattern
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Tier
from lineage_sentinel.onboarding.imported_files import ImportedFiles, is_text, rules_before
from lineage_sentinel.onboarding.odcs.columns import add_columns, add_partition
from lineage_sentinel.onboarding.odcs.contract import Contract, read_contract
from lineage_sentinel.onboarding.odcs.deadlines import deadlines_of
from lineage_sentinel.onboarding.odcs.draft import Entry, TableDraft
from lineage_sentinel.onboarding.odcs.files import Found, find_contracts
from lineage_sentinel.onboarding.odcs.nodes import UnusableError
from lineage_sentinel.onboarding.odcs.owners import owner_of
from lineage_sentinel.onboarding.odcs.quality import add_quality
from lineage_sentinel.onboarding.odcs.relationships import add_relationships
from lineage_sentinel.reports.formats import first_few

_LONGEST_LABEL = 60
_NAMED = 5  # in one note


@dataclass
class _Output:
    """All that is written for one `id`. Two versions of a contract share theirs."""

    files: ImportedFiles
    datasets: list[Entry] = field(default_factory=list)
    suites: dict[str, list[Entry]] = field(default_factory=dict)

    def add(self, draft: TableDraft) -> None:
        scope = {"namespace": draft.site.namespace} if draft.site.namespace else {}
        if draft.expectations:
            suite = _label(draft.table.name)
            if suite in self.suites:  # the same table on another server
                suite = _label(f"{draft.table.name} {draft.name} {draft.site.namespace}")
            self.suites[suite] = draft.expectations
            draft.entry["suite"] = self.files.suite_path(suite)
        self.datasets.append({"name": draft.name, **scope, **draft.entry})


def import_odcs(
    paths: Sequence[Path], folder: Path, server: str | None = None, namespace: str | None = None
) -> dict[str, Any]:
    """Leaves the project valid, or else as it was. Raises UsageError."""
    if namespace is not None and not is_text(namespace):
        raise UsageError("--namespace must be plain text, such as postgres://db:5432")
    found = find_contracts(paths)
    contracts = list(_read(found, server, namespace))
    outputs = {
        contract.id: _Output(ImportedFiles(folder, f"odcs_{_label(contract.id)}", "odcs"))
        for contract in contracts
    }
    changes: dict[str, str] = {}
    with ExitStack() as undo:
        for output in outputs.values():
            undo.enter_context(output.files.restored_on_error())
        before = rules_before(folder, *(output.files for output in outputs.values()))
        drafts = _drafts(contracts, before)
        for contract, draft in drafts:
            outputs[contract.id].add(draft)
        for output in outputs.values():
            changes |= output.files.write(output, output.suites)
        rules = load_project(folder, uses=()).rules
    tables = [draft for _, draft in drafts]
    for draft in tables:
        _skip_overridden(draft, rules)
    return {
        "contracts": [
            {"file": c.node.file, "id": c.id, "datasets": [d.name for o, d in drafts if o is c]}
            for c in contracts
        ],
        "refused": [{"file": file, "reason": reason} for file, reason in found.refused],
        "files": [{"file": str(folder / name), "change": how} for name, how in changes.items()],
        "imported": _counts(tables),
        "skipped": _skipped(contracts),
        "notes": [*_notes(tables, before, rules), *_notes_on_files(found, contracts)],
    }


def _read(found: Found, server: str | None, namespace: str | None) -> Iterator[Contract]:
    for document in found.documents:
        try:
            yield read_contract(document, server, namespace)
        except UnusableError as reason:
            found.refused.append((document.file, str(reason)))


def _label(text: str) -> str:
    """For a file's name. No two texts share one, even where file names ignore case."""
    label = re.sub(r"[^a-z0-9_-]+", "_", text.lower())[:_LONGEST_LABEL]
    digest = hashlib.blake2b(text.encode(), digest_size=3).hexdigest()
    return label if label == text else f"{label}-{digest}"


def _drafts(contracts: list[Contract], rules: Rules) -> list[tuple[Contract, TableDraft]]:
    drafts: dict[Name, tuple[Contract, TableDraft]] = {}
    for contract in contracts:
        if not contract.tables:
            continue
        owner = owner_of(contract.node["team"], rules.teams)
        deadlines = deadlines_of(contract, rules.zone)
        for site, table in ((site, table) for site in contract.sites for table in contract.tables):
            with table.node.attempt("table"):
                draft = TableDraft(table, site, site.dataset(table.name))
                if drafts.setdefault(_name(draft, rules), (contract, draft))[1] is not draft:
                    raise UnusableError("an earlier table of this import has the same name")
                given = {"owner": owner, "freshness": deadlines.get(table)}
                draft.entry = {key: value for key, value in given.items() if value}
                draft.partition_by = _stated_partition(draft, rules)
                add_partition(draft)
                add_columns(draft)
                add_quality(draft)
                add_relationships(draft, contract, contracts)
        contract.node.skip_unread()
    return list(drafts.values())


def _name(draft: TableDraft, rules: Rules) -> Name:
    namespace = draft.site.namespace or ""
    return Name(rules.aliases.get(namespace, namespace), draft.name)


def _stated_partition(draft: TableDraft, rules: Rules) -> str | None:
    """By the user. What an earlier import wrote is about to be replaced."""
    name = _name(draft, rules)
    own = (entry for entry in rules.datasets if entry.partition_by and not entry.imported)
    if any(entry.pattern.matches(name) for entry in own):
        return rules.contract([name]).partition_by
    return None


def _skip_overridden(draft: TableDraft, rules: Rules) -> None:
    """A check is replaced whole, so a user's one rule would quietly end all of the contract's."""
    name = _name(draft, rules)
    own = Pattern(draft.name, name.namespace or None)
    ours = [entry.given for entry in rules.datasets if entry.imported and entry.pattern == own]
    merged = rules.contract([name])
    for key in draft.entry:
        stated = [given[key] for given in ours if key in given]
        if any(value != stated[0] for value in stated):
            why = "another import states it for the same table, and only one is in force"
        elif getattr(merged, key) not in stated:
            why = "an entry of your own sets or removes it, and wins"
        else:
            continue
        draft.table.node.skip(f"`{key}`", why)


def _counts(drafts: list[TableDraft]) -> dict[str, int]:
    counts = Counter[str]()
    for draft in drafts:
        entry, schema = draft.entry, draft.entry.get("schema", {})
        counts.update(
            tables=1,
            owners=int("owner" in entry),
            deadlines=int("freshness" in entry),
            columns=len(schema.get("columns", ())),
            required_columns=len(schema.get("required", ())),
            value_lists=len(schema.get("values", ())),
            keys=int("duplicates" in entry),
            relationships=len(entry.get("references", ())),
            rules=len(entry.get("rules", ())),
            expectations=len(draft.expectations),
        )
    kinds = "tables owners deadlines columns required_columns value_lists keys relationships"
    return {kind: counts[kind] for kind in (*kinds.split(), "rules", "expectations")}


def _skipped(contracts: list[Contract]) -> list[dict[str, Any]]:
    places: dict[tuple[str, str], list[str]] = {}
    for contract in contracts:
        for kind, own in contract.node.account.skipped.items():
            places.setdefault(kind, []).extend(own)
    return [
        {"what": what, "reason": reason, "nodes": nodes}
        for (what, reason), nodes in sorted(places.items())
    ]


def _some(names: set[str]) -> str:
    return first_few(sorted(names), _NAMED)


def _notes(drafts: list[TableDraft], before: Rules, rules: Rules) -> Iterator[str]:
    """What the reader would otherwise learn only from a page that never came."""
    owners = {draft.entry["owner"] for draft in drafts if "owner" in draft.entry}
    if strangers := owners - rules.teams.keys():
        paged = rules.fallback_team or "another team, or the console"
        yield f"No team under routing/ is called {_some(strangers)}, so pages go to {paged}."
    if globs := {draft.name for draft in drafts if Pattern(draft.name).is_glob}:
        yield f"With no server, these apply to every table of that name: {_some(globs)}."
    measured = {_name(draft, rules).namespace for draft in drafts if not draft.site.is_topic}
    if absent := measured - rules.warehouses - {""}:
        yield (
            f"sentinel.yml has no warehouse for {_some(absent)}, so nothing there is measured. "
            "Add it; or if your events spell it otherwise, add an alias."
        )
    elif "" in measured and not rules.warehouses:
        yield "Most checks run only once sentinel.yml has a warehouse."
    if gone := {e.name for e in before.datasets} - {e.name for e in rules.datasets}:
        yield f"These are no longer in their contract, and have lost its checks: {_some(gone)}."
    if replaced := set(_replaced(drafts, rules)):
        yield f"The contract replaces what another import gave for {_some(replaced)}."
    if drafts and not any(consumer.tier <= Tier.T1 for consumer in rules.consumers):
        yield "No consumer is T0 or T1, so nothing pages yet. Declare one under routing/."


def _replaced(drafts: list[TableDraft], rules: Rules) -> Iterator[str]:
    for draft in drafts:
        name = _name(draft, rules)
        merged, own = rules.contract([name]), Pattern(draft.name, name.namespace or None)
        for entry in rules.datasets:
            if entry.imported and entry.pattern != own and entry.pattern.matches(name):
                keys = sorted(entry.given.keys() & draft.entry.keys())
                lost = (key for key in keys if entry.given[key] != getattr(merged, key))
                yield from (f"`{key}` of {draft.name}" for key in lost)


def _notes_on_files(found: Found, contracts: list[Contract]) -> Iterator[str]:
    if described := set[str]().union(*(contract.node.account.described for contract in contracts)):
        yield f"These keys only describe, and give no check: {', '.join(sorted(described))}."
    if found.others:
        yield f"These files are no data contracts: {_some(set(found.others))}."
