"""Turns a Dagster code location's assets into the files that the import owns."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from lineage_sentinel.config.loader import load_project
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.events.names import owner_name
from lineage_sentinel.events.secrets import summarize_error
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.severity import Tier
from lineage_sentinel.onboarding.imported_files import ImportedFiles, rules_before
from lineage_sentinel.onboarding.monitor_offer import Imported, offer_for

_PLAIN = re.compile(r"\w[\w./-]*")  # what can be neither a glob, a variable nor a selection
_PERIODS = {"daily": ("day", 1), "weekly": ("week", 7), "monthly": ("month", 31)}
_LONGEST_LOAD = 600  # seconds. A code location may compile a dbt project as it loads


class Asset(msgspec.Struct):
    name: str
    inputs: list[str]
    owners: list[str]
    is_built: bool  # otherwise it is only declared, as a source is
    partitions: str | None  # their period, such as "daily"
    looks_back: int  # partitions of an input, before its own


@dataclass
class Draft:
    datasets: list[dict[str, Any]] = field(default_factory=list)
    consumers: list[dict[str, Any]] = field(default_factory=list)
    jobs: list[dict[str, Any]] = field(default_factory=list)
    skipped: dict[tuple[str, str], list[str]] = field(default_factory=dict)

    def skip(self, what: str, name: str, reason: str) -> None:
        self.skipped.setdefault((what, reason), []).append(name)


def import_dagster(
    target: str, folder: Path, python: str, namespace: str | None, db: str | None = None
) -> dict[str, Any]:
    """Leaves the project valid, or else as it was. Raises UsageError."""
    interpreter = shutil.which(python)
    if interpreter is None:
        raise UsageError(f"there is no {python}: give the Python that has Dagster with --python")
    assets = _read_assets(target, interpreter)
    label = re.sub(r"\W+", "_", Path(target).stem if target.endswith(".py") else target)
    files = ImportedFiles(folder, f"dagster_{label}", "dagster")
    draft, command = Draft(), _materialize(target, interpreter, folder)
    draft.datasets += files.default_monitors()
    for asset in assets:
        _add(asset, draft, command, {"namespace": namespace} if namespace else {})
    with files.restored_on_error():
        rules_before(folder, files)
        changes = files.write(draft)
        rules = load_project(folder, uses=()).rules
    return {
        "dagster_location": target,
        "files": [{"file": str(folder / name), "change": how} for name, how in changes.items()],
        "imported": {
            "edges": sum(len(entry.get("inputs", ())) for entry in draft.datasets),
            "owners": sum("owner" in entry for entry in draft.datasets),
            "runners": len(draft.jobs),
        },
        "skipped": [
            {"what": what, "reason": reason, "nodes": names}
            for (what, reason), names in sorted(draft.skipped.items())
        ],
        "notes": _notes(draft, rules),
        "monitors": offer_for(folder, rules, [Imported(asset.name) for asset in assets], db),
    }


def _read_assets(target: str, interpreter: str) -> list[Asset]:
    script = resources.files(__package__).joinpath("export.py").read_text("utf-8")
    with TemporaryDirectory() as scratch:
        output = Path(scratch, "assets.json")  # the user's code may print
        try:
            ended = subprocess.run(
                [interpreter, "-c", script, target, str(output)],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_LONGEST_LOAD,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            why = error.strerror if isinstance(error, OSError) else "it took over ten minutes"
            raise UsageError(f"cannot load {target} with {interpreter}: {why}") from None
        if ended.returncode or not output.exists():
            said = ended.stderr.decode(errors="replace")
            why = summarize_error(said.strip().rpartition("\n")[2]) or "it gave no assets"
            hint = ". Give the Python that has it with --python" if "named 'dagster'" in why else ""
            raise UsageError(f"cannot load {target} with {interpreter}: {why}{hint}")
        assets = msgspec.json.decode(output.read_bytes(), type=list[Asset])
    if not assets:
        raise UsageError(f"{target} defines no assets")
    return assets


def _materialize(target: str, interpreter: str, folder: Path) -> list[str]:
    """A backfill runs it in the project's folder, so paths are given from there."""

    def from_project(path: str | Path) -> str:
        return Path(os.path.relpath(Path(path).resolve(), folder.resolve())).as_posix()

    beside = Path(interpreter).with_name("dagster")
    program = beside.name if shutil.which(beside.name) == str(beside) else str(beside.absolute())
    where = ["-f", from_project(target)] if target.endswith(".py") else ["-m", target]
    return [program, "asset", "materialize", *where, "-d", from_project(".")]


def _add(asset: Asset, draft: Draft, command: list[str], scope: dict[str, str]) -> None:
    if not all(map(_PLAIN.fullmatch, (asset.name, *asset.inputs))):
        draft.skip("asset", asset.name, "its key, or an input's, is not a plain name")
        return
    named: dict[str, Any] = {"name": asset.name, **scope}
    teams = (owner_name(owner) for owner in asset.owners if owner.startswith("team:"))
    inputs = [name for name in asset.inputs if name != asset.name]
    given = {"inputs": inputs, "owner": next(teams, None)}
    if stated := {key: value for key, value in given.items() if value}:
        draft.datasets.append(named | stated)
    if not asset.is_built:
        return
    select = [*command, "--select", asset.name]
    if asset.partitions is None:
        draft.jobs.append(named | {"run": {"command": select}})
    elif asset.partitions in _PERIODS:
        grain, most_days = _PERIODS[asset.partitions]
        job = named | {"writes": "cumulative" if asset.name in asset.inputs else "partition"}
        if grain != "day":
            job["window"] = grain  # its events give only the first day
        if asset.looks_back > 0:
            job["lookback"] = f"{asset.looks_back * most_days}d"
        draft.jobs.append(job | {"run": {"command": [*select, "--partition", "{first_day}"]}})
    else:
        why = "its partitions are not days, weeks or months, so its events may give no window"
        draft.skip("runner", asset.name, why)


def _notes(draft: Draft, rules: Rules) -> list[str]:
    notes = []
    owners = {entry["owner"] for entry in draft.datasets if "owner" in entry}
    if strangers := sorted(owners - rules.teams.keys()):
        notes.append(f"These owners are no team under routing/: {', '.join(strangers)}.")
    if not any(consumer.tier <= Tier.T1 for consumer in rules.consumers):
        notes.append("No consumer is T0 or T1, so nothing pages yet. Declare one under routing/.")
    if draft.jobs:
        notes.append("Set DAGSTER_HOME for `backfill apply`, so that its runs are your instance's.")
    return notes
