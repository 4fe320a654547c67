"""Writes whichever files of the first project a folder lacks."""

import os
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path

from lineage_sentinel.config.sources import Reader
from lineage_sentinel.config.yaml_text import Table
from lineage_sentinel.model.errors import UsageError

_SETTINGS, _ROUTING = "sentinel.yml", "routing/routing.yml"
MONITORS = "expectations/monitors.yml"
_FILES = (_ROUTING, _SETTINGS, "expectations/datasets.yml", MONITORS, "backfill/jobs.yml")
_TEAM = "on-call"


@dataclass
class Started:
    written: list[str] = field(default_factory=list)
    left: dict[str, str] = field(default_factory=dict)  # each file not written, and why


def start_project(folder: Path) -> Started:
    """What it adds never makes a valid project invalid, nor sends its pages elsewhere."""
    started, reader = Started(), Reader(folder, {})
    is_in_use = bool(reader.files("routing") or reader.files("expectations"))
    for file in _FILES:
        reason = _reason_to_leave(file, reader)
        if file == MONITORS and is_in_use:
            reason = reason or "the project is set up already, and its monitors stay as they are"
        if reason is None and write_new(folder / file, _text(file, started)):
            started.written.append(file)
        else:
            started.left[file] = reason or "it exists"
    return started


def has_tokens(folder: Path) -> bool:
    reader = Reader(folder, {})
    return bool(_names(reader, _settings_files(reader), "tokens"))


def _reason_to_leave(file: str, reader: Reader) -> str | None:
    if os.path.lexists(reader.folder / file):
        return "it exists"
    if file == _SETTINGS and (others := _settings_files(reader)):
        return f"{others[0]} takes its place"
    if file == _ROUTING:
        routing = reader.files("routing")
        if _names(reader, routing, "receivers") or _TEAM in _names(reader, routing, "teams"):
            return "routing/ already says who is told"
    return None


def _text(file: str, started: Started) -> str:
    text = resources.files(__package__).joinpath(f"project/{file}").read_text("utf-8")
    if _ROUTING in started.written:
        return text
    return text.replace("\nfallback_team:", "\n# fallback_team:")


def _settings_files(reader: Reader) -> list[str]:
    return reader.files(".", "sentinel", deep=False)


def _names(reader: Reader, files: list[str], key: str) -> set[str]:
    """Read without loading the project, which may have mistakes or lack its variables."""
    sections = (document.get(key) for file in files for document in reader.documents(file))
    return {name for section in sections if isinstance(section, Table) for name in section}


def write_new(path: Path, text: str) -> bool:
    """False if something is there already, even a link that leads nowhere."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise UsageError(f"cannot make the folder {path.parent}: a file is in the way") from None
    except OSError as error:
        raise UsageError(f"cannot make the folder {path.parent}: {error.strerror}") from None
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        return False
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    return True
