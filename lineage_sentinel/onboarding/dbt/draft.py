"""What an import will write and leave out: its names, its jobs and its consumers."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lineage_sentinel.config.matching import Pattern
from lineage_sentinel.config.yaml_text import parse_yaml
from lineage_sentinel.events.names import locate
from lineage_sentinel.events.producers.dbt import BUILT_NODE, write_mode
from lineage_sentinel.model.severity import Tier
from lineage_sentinel.model.writes import WriteMode
from lineage_sentinel.onboarding.dbt.manifest import DbtExposure, Manifest, Relation, Resource
from lineage_sentinel.onboarding.imported_files import is_text

Entry = dict[str, Any]
_NOT_PLAIN = "its name would be read as a glob or a variable, or cannot be printed"
_OLDEST_RUNNER = (1, 9)


@dataclass
class ImportDraft:
    manifest: Manifest
    names: dict[str, str] = field(default_factory=dict)  # as events give them, by unique id
    datasets: list[Entry] = field(default_factory=list)
    consumers: list[Entry] = field(default_factory=list)
    jobs: list[Entry] = field(default_factory=list)
    skipped: dict[tuple[str, str], list[str]] = field(default_factory=lambda: defaultdict(list))

    def skip(self, what: str, resource: Resource, reason: str) -> None:
        if resource.unique_id not in (names := self.skipped[what, reason])[-1:]:
            names.append(resource.unique_id)


def name_datasets(draft: ImportDraft) -> None:
    tables: list[tuple[Relation, str]] = []
    tables += [(node, node.alias or node.name) for node in draft.manifest.built]
    # dbt-ol calls a source by its `name`, even where its `identifier` differs.
    tables += [(source, source.name) for source in draft.manifest.sources.values()]
    for relation, table in tables:
        located = locate("", relation.qualified(table))
        if located and is_text(name := located.name.name) and not Pattern(name).is_glob:
            draft.names[relation.unique_id] = name
        else:
            draft.skip("dataset", relation, _NOT_PLAIN)


def dbt_folder(manifest: Manifest, file: Path, project: Path) -> str | None:
    """The dbt project that the manifest lies in, as a path from the sentinel's project."""
    for folder in file.resolve().parents:
        try:
            documents, _ = parse_yaml((folder / "dbt_project.yml").read_bytes())
        except OSError:
            continue
        if any(isinstance(top, dict) and top.get("name") == manifest.project for top in documents):
            return Path(os.path.relpath(folder, project.resolve())).as_posix()
    return None


def add_jobs(draft: ImportDraft, folder: str | None) -> None:
    obstacle = _why_no_runner(draft.manifest, folder)
    # Only dbt-ol reports the rerun, and only `build` runs the tests that lift a quarantine.
    run = {"dbt": {"project": folder, "executable": "dbt-ol", "command": "build"}}
    for node in draft.manifest.built:
        if not BUILT_NODE.fullmatch(node.unique_id):
            draft.skip("job", node, "dbt could not select it alone by that name")
            continue
        entry: Entry = {}
        config = node.config
        if mode := write_mode(config.materialized or "", config.incremental_strategy or ""):
            # dbt cannot be told which partitions insert_overwrite should redo.
            is_overwrite = config.incremental_strategy == "insert_overwrite"
            is_overwrite &= mode is WriteMode.PARTITION
            entry["writes"] = (WriteMode.MERGE if is_overwrite else mode).value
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


def _why_no_runner(manifest: Manifest, folder: str | None) -> str | None:
    release = re.match(r"(\d{1,4})\.(\d{1,4})\.", manifest.metadata.dbt_version)
    if release and (int(release[1]), int(release[2])) < _OLDEST_RUNNER:
        return "running a model again needs dbt 1.9 or later"
    if folder is None:
        return "the manifest is not inside its dbt project's folder"
    return None if is_text(folder) else "the path of the dbt project is not a plain one"


def add_consumers(draft: ImportDraft, default: Tier) -> None:
    for _, exposure in sorted(draft.manifest.exposures.items()):
        reads = tables_behind(exposure, draft)
        if not is_text(exposure.name):
            draft.skip("consumer", exposure, "its name is not a plain one")
        elif not reads:
            draft.skip("consumer", exposure, "it depends on no table")
        else:
            tier = _tier(exposure, default, draft).value
            entry = {"name": exposure.name, "tier": tier, "reads": reads}
            draft.consumers.append(entry | _for_notices(exposure))


def tables_behind(resource: Resource, draft: ImportDraft) -> list[str]:
    """A metric or an ephemeral model stands for the tables that it is made from."""
    parents, names = draft.manifest.parent_map or {}, draft.names
    waiting, seen = list(resource.depends_on.nodes), set()
    while waiting:
        if (key := waiting.pop()) not in seen:
            seen.add(key)
            if key not in names:
                node = draft.manifest.nodes.get(key)
                waiting += node.depends_on.nodes if node else parents.get(key, [])
    return sorted({names[key] for key in seen & names.keys()})


def _tier(exposure: DbtExposure, default: Tier, draft: ImportDraft) -> Tier:
    stated = exposure.stated("tier")
    try:
        return default if stated is None else Tier(str(stated).strip().upper())
    except ValueError:
        # A bare 1 is the top tier to some teams, and the second to others.
        draft.skip("tier", exposure, f"meta.tier is not T0, T1, T2 or T3, so it is {default.value}")
        return default


def _for_notices(exposure: DbtExposure) -> Entry:
    email = exposure.owner.email if exposure.owner else None
    contact = list(filter(is_text, email if isinstance(email, list) else [email]))
    given = {"product": is_text(exposure.label) and exposure.label, "contact": contact}
    return {key: value for key, value in given.items() if value}
