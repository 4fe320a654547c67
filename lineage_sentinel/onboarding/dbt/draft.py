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
from lineage_sentinel.onboarding.dbt.manifest import (
    DbtExposure,
    DbtSource,
    Manifest,
    Node,
    Relation,
    Resource,
)

Entry = dict[str, Any]
NOT_PLAIN = "would be read as a glob or a variable, or cannot be printed"
_OLDEST_RUNNER = (1, 9)


@dataclass
class ImportDraft:
    datasets: list[Entry] = field(default_factory=list)
    consumers: list[Entry] = field(default_factory=list)
    jobs: list[Entry] = field(default_factory=list)
    skipped: dict[tuple[str, str], list[str]] = field(default_factory=lambda: defaultdict(list))

    def skip(self, what: str, resource: Resource, reason: str) -> None:
        if resource.unique_id not in (names := self.skipped[what, reason])[-1:]:
            names.append(resource.unique_id)


def is_text(value: object) -> bool:
    """Whether a project file gives it back as it is. Those files have no escape for `${`."""
    text = value if isinstance(value, str) else ""
    return text.strip() != "" and text.isprintable() and "${" not in text


def is_name(value: str) -> bool:
    return is_text(value) and not Pattern(value).is_glob


def qualified(relation: Relation, table: str) -> str:
    """dbt-ol leaves out a part that an adapter does not have, such as Spark's database."""
    return ".".join(filter(None, (relation.database, relation.schema, table)))


def name_datasets(manifest: Manifest, draft: ImportDraft) -> dict[str, str]:
    """The name that events give each table, by its unique id."""
    names = {}
    relations: list[Node | DbtSource] = [*manifest.built, *manifest.sources.values()]
    for one in relations:
        # dbt-ol calls a source by its `name`, even where its `identifier` differs.
        given = qualified(one, (one.alias or one.name) if isinstance(one, Node) else one.name)
        located = locate("", given)
        if located and is_name(located[0].name):
            names[one.unique_id] = located[0].name
        else:
            draft.skip("dataset", one, f"its name {NOT_PLAIN}")
    return names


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


def add_jobs(manifest: Manifest, folder: str | None, draft: ImportDraft) -> None:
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


def add_consumers(
    manifest: Manifest, names: dict[str, str], default: Tier, draft: ImportDraft
) -> None:
    for _, exposure in sorted(manifest.exposures.items()):
        reads = _tables_behind(exposure, manifest, names)
        if not is_text(exposure.name):
            draft.skip("consumer", exposure, "its name is not a plain one")
        elif not reads:
            draft.skip("consumer", exposure, "it depends on no table")
        else:
            tier = _tier(exposure, default, draft).value
            entry = {"name": exposure.name, "tier": tier, "reads": reads}
            draft.consumers.append(entry | _for_notices(exposure))


def _tables_behind(exposure: DbtExposure, manifest: Manifest, names: dict[str, str]) -> list[str]:
    """A metric or an ephemeral model stands for the tables that it is made from."""
    parents = manifest.parent_map or {}
    waiting, seen = list(exposure.depends_on.nodes), set()
    while waiting:
        if (key := waiting.pop()) not in seen:
            seen.add(key)
            waiting += [] if key in names else parents.get(key, [])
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
    contact = [one for one in (email if isinstance(email, list) else [email]) if is_text(one)]
    given = {"product": is_text(exposure.label) and exposure.label, "contact": contact}
    return {key: value for key, value in given.items() if value}
