"""Imports one dbt project into the files that the import owns."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lineage_sentinel.config.loader import load_project
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Tier
from lineage_sentinel.onboarding.dbt import draft as drafting
from lineage_sentinel.onboarding.dbt.contracts import (
    add_datasets,
    add_freshness,
    is_column,
    warehouses_for,
)
from lineage_sentinel.onboarding.dbt.draft import ImportDraft
from lineage_sentinel.onboarding.dbt.manifest import find_manifest, read_manifest
from lineage_sentinel.onboarding.imported_files import ImportedFiles, rules_before
from lineage_sentinel.onboarding.monitor_offer import Imported, offer_for


def import_dbt(
    given: Path, folder: Path, namespace: str | None = None, db: str | None = None
) -> dict[str, Any]:
    """Leaves the project valid, or else as it was. Raises UsageError."""
    file = find_manifest(given)
    manifest = read_manifest(file)
    files = ImportedFiles(folder, manifest.project)
    draft = ImportDraft(manifest)
    with files.restored_on_error():
        before = rules_before(folder, files)
        drafting.name_datasets(draft)
        add_datasets(draft)
        add_freshness(draft, warehouses_for(draft, before, namespace))
        drafting.add_consumers(draft, before.default_tier)
        drafting.add_jobs(draft, drafting.dbt_folder(manifest, file, folder))
        draft.datasets[:0] = files.default_monitors()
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
        "monitors": offer_for(folder, rules, list(_tables(draft)), db),
    }


def _tables(draft: ImportDraft) -> Iterator[Imported]:
    built = {draft.names.get(node.unique_id): node for node in draft.manifest.built}
    sources = {draft.names.get(key): source for key, source in draft.manifest.sources.items()}
    for name, relation in (sources | built).items():
        if name is not None:
            kind, column = relation.config.materialized, relation.time_column
            is_dated = is_column(column) and kind not in ("table", "seed")  # those are built whole
            yield Imported(name, kind == "view", column if is_dated else None)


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
