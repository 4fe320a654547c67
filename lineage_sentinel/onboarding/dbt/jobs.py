"""How each model writes, and how to run it again."""

import os
import re
from pathlib import Path

from lineage_sentinel.config.yaml_text import parse_yaml
from lineage_sentinel.events.producers.dbt import BUILT_NODE, write_mode
from lineage_sentinel.onboarding.dbt.draft import Draft, Entry, is_text
from lineage_sentinel.onboarding.dbt.manifest import Manifest

_OLDEST_RUNNER = (1, 9)


def dbt_folder(manifest: Manifest, file: Path, project: Path) -> str | None:
    """The dbt project that the manifest lies in, as a path from the sentinel's project."""
    for folder in file.resolve().parents:
        try:
            documents, _ = parse_yaml((folder / "dbt_project.yml").read_bytes())
        except OSError:
            continue
        if any(isinstance(one, dict) and one.get("name") == manifest.project for one in documents):
            return Path(os.path.relpath(folder, project.resolve())).as_posix()
    return None


def add_jobs(manifest: Manifest, folder: str | None, draft: Draft) -> None:
    obstacle = _obstacle(manifest, folder)
    run = {"dbt": {"project": folder, "executable": "dbt-ol"}}  # only dbt-ol reports the rerun
    for node in manifest.built:
        if not BUILT_NODE.fullmatch(node.unique_id):
            draft.skip("job", node, "dbt could not select it alone by that name")
            continue
        entry: Entry = {}
        if mode := write_mode(
            node.config.materialized or "", node.config.incremental_strategy or ""
        ):
            entry["writes"] = mode.value
        else:
            draft.skip("write mode", node, "its materialization is not one of dbt's own")
        if node.kind == "snapshot":
            entry["snapshot"] = True
        if obstacle:
            draft.skip("runner", node, obstacle)
        else:
            entry["run"] = run
        if entry:
            draft.jobs.append({"name": node.unique_id, **entry})


def _obstacle(manifest: Manifest, folder: str | None) -> str | None:
    release = re.match(r"(\d{1,4})\.(\d{1,4})\.", manifest.metadata.dbt_version)
    if release and (int(release[1]), int(release[2])) < _OLDEST_RUNNER:
        return "running a model again needs dbt 1.9 or later"
    if folder is None:
        return "the manifest is not inside its dbt project's folder"
    return None if is_text(folder) else "the path of the dbt project is not a plain one"
