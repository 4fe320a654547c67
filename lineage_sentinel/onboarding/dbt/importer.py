"""Imports one dbt project, and says what came of it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lineage_sentinel.config.loader import ProjectError, load_project
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Tier
from lineage_sentinel.onboarding.dbt.consumers import add_consumers
from lineage_sentinel.onboarding.dbt.datasets import add_datasets
from lineage_sentinel.onboarding.dbt.draft import Draft, name_datasets
from lineage_sentinel.onboarding.dbt.files import ImportedFiles
from lineage_sentinel.onboarding.dbt.freshness import add_freshness, warehouses_for
from lineage_sentinel.onboarding.dbt.jobs import add_jobs, dbt_folder
from lineage_sentinel.onboarding.dbt.manifest import find_manifest, read_manifest


def import_dbt(given: Path, folder: Path, namespace: str | None = None) -> dict[str, Any]:
    """Leaves the project valid, or else as it was. Raises UsageError."""
    file = find_manifest(given)
    manifest = read_manifest(file)
    files = ImportedFiles(folder, manifest.project)
    draft = Draft()
    with files.restored_on_error():
        before = _rules_before(folder, files)
        names = name_datasets(manifest, draft)
        add_datasets(manifest, names, draft)
        add_freshness(manifest, names, warehouses_for(manifest, before, namespace), draft)
        add_consumers(manifest, names, before.default_tier, draft)
        add_jobs(manifest, dbt_folder(manifest, file, folder), draft)
        changes = files.write(draft)
        rules = load_project(folder, uses=()).rules
    return {
        "dbt_project": manifest.project,
        "schemas": sorted({name.rpartition(".")[0] for name in names.values()}),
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
            files.remove(name)
    return load_project(folder, uses=()).rules


def _counts(draft: Draft) -> dict[str, int]:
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
    }


def _notes(draft: Draft, rules: Rules) -> Iterator[str]:
    """What the reader would otherwise learn only from a page that never came."""
    owners = {one["name"]: one["owner"] for one in reversed(draft.datasets) if "owner" in one}
    kept = [one for name, one in owners.items() if rules.contract([Name("", name)]).owner == one]
    if len(kept) < len(owners):
        yield f"Your own entries give another owner to {len(owners) - len(kept)} of the tables."
    if strangers := sorted(set(kept) - rules.teams.keys()):
        yield (
            f"These owners are no team under routing/, so their pages go to "
            f"{rules.fallback_team or 'another team, or the console'}: {', '.join(strangers)}."
        )
    written = {one.name for one in rules.consumers if not one.imported}
    if replaced := sorted(written.intersection(one["name"] for one in draft.consumers)):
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
