"""Reads a project folder, and reports every mistake in it at once."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from lineage_sentinel.config import consistency
from lineage_sentinel.config.access import SignIn, Token
from lineage_sentinel.config.files import ProjectFiles
from lineage_sentinel.config.folders import read_expectations, read_routing
from lineage_sentinel.config.jobs import JobEntry
from lineage_sentinel.config.problems import Problem, ProjectError, in_order
from lineage_sentinel.config.project import Project
from lineage_sentinel.config.rules import General, Rules
from lineage_sentinel.config.sentinel_file import SentinelFile, read_settings, read_warehouses
from lineage_sentinel.config.sources import CONNECTIONS, SERVING, Reader, Source, withhold
from lineage_sentinel.config.yaml_text import Table

__all__ = [
    "CONNECTIONS",
    "SERVING",
    "ProjectError",
    "load_access",
    "load_project",
    "load_store_url",
]

# Where in the project folder each key belongs.
_KEYS = {
    "sentinel.yml": (*SentinelFile.model_fields, "warehouses"),
    "expectations/": ("datasets",),
    "routing/": ("receivers", "teams", "consumers"),
    "backfill/": ("jobs",),
}
_HOMES = {key: home for home, keys in _KEYS.items() for key in keys if key != "name"}
_FOLDERS = ("expectations", "routing", "backfill", "alert-tests")
_YAML = re.compile(r"([^.].*)\.ya?ml(\.txt)?", re.IGNORECASE)  # Notepad adds the .txt


def load_project(
    folder: Path,
    environ: Mapping[str, str] = os.environ,
    *,
    uses: Collection[str] = CONNECTIONS,
    files: ProjectFiles | None = None,
) -> Project:
    """A folder without project files gives the defaults. Raises ProjectError.

    A connection outside `uses` is left out if it names a variable that is not set. The rules are
    the same either way.
    """
    if os.path.isfile(folder):  # noqa: PTH113 (Path.is_file raises on an overlong name)
        raise ProjectError([Problem(str(folder), None, "is a file: give the project's folder")])
    reader = Reader(folder.resolve(), environ, files)
    if not os.path.exists(folder):  # noqa: PTH110
        reader.warnings.append(Problem(str(folder), None, "no such folder: using the defaults"))
    else:
        reader.warnings += _ignored_files(reader.folder)

    stated: set[str] = set()  # the keys at the top of the files, withheld or not

    def sections(home: str, paths: list[str]) -> dict[str, list[Source]]:
        documents = [document for file in paths for document in reader.documents(file)]
        for document in documents:
            if isinstance(document.value, Table):
                stated.update(document.value)
                for key in set(CONNECTIONS).intersection(_KEYS[home]).difference(uses):
                    withhold(document.value, key, environ)
        return reader.sections(documents, _KEYS[home], _HOMES)

    top = sections("sentinel.yml", reader.files(".", "sentinel", deep=False))
    routing_sections = sections("routing/", reader.files("routing"))
    backfill = sections("backfill/", reader.files("backfill"))
    settings = read_settings(reader, top)
    warehouses = read_warehouses(reader, top["warehouses"], settings.aliases)
    routing = read_routing(reader, routing_sections)
    jobs = reader.entries(JobEntry, reader.listed("jobs", backfill["jobs"]))
    datasets, suites = read_expectations(reader, routing.teams, _HOMES)

    for source in top["fallback_team"]:
        consistency.check_names(reader, source, "team", routing.teams)
    for source in top["customer_impact"]:
        consistency.check_names(reader, source, "receiver", routing.kinds)
    consistency.check_access(reader, top, stated, routing.teams)
    consistency.check_trusted(reader, datasets, warehouses)
    consistency.check_monitors(reader, datasets, warehouses, settings.aliases)
    reads = [pattern for consumer in routing.consumers for pattern in consumer.patterns]
    consistency.check_ties(reader, datasets, settings.aliases, reads)
    consistency.check_ties(reader, jobs, settings.aliases)
    if reader.problems:
        raise ProjectError(reader.problems, reader.warnings)

    general = settings.model_fields_set & General.model_fields.keys()
    document: dict[str, Any] = {key: getattr(settings, key) for key in general} | {
        "warehouses": list(warehouses),
        "receivers": routing.kinds,
        "teams": routing.teams,
        "consumers": routing.consumers,
        "datasets": [entry for entry, _ in datasets],
        "jobs": [entry for entry, _ in jobs],
    }
    if "history" in settings.retention.model_fields_set:
        document["history_kept"] = settings.retention.history
    given = {key: value for key, value in document.items() if value not in ([], {})}
    return Project(
        folder=reader.folder,
        rules=Rules.from_document(given),
        database=settings.database.get_secret_value(),
        broker=settings.broker,
        kafka=settings.kafka,
        tokens=settings.tokens,
        sign_in=settings.sign_in,
        heartbeat=settings.heartbeat,
        retention=settings.retention,
        warehouses={name: warehouse for name, warehouse in warehouses.items() if warehouse},
        receivers=routing.receivers,
        jobs=tuple(entry.with_aliases(settings.aliases) for entry, _ in jobs),
        suites=suites,
        warnings=in_order(reader.warnings),
        catalogue=settings.catalogue,
        has_catalogue="catalogue" in stated,
    )


def load_access(
    folder: Path, environ: Mapping[str, str] = os.environ
) -> tuple[dict[str, Token | None], SignIn | None]:
    """`tokens` and `sign_in`, of a file that has mistakes. None stands for an entry with one."""
    reader = Reader(folder.resolve(), environ)
    stated = _settings_sections(reader)
    entries = reader.named("tokens", stated["tokens"])
    tokens = {name: reader.validate(Token, entry) for name, entry in entries.items()}
    return tokens, next((reader.validate(SignIn, given) for given in stated["sign_in"]), None)


def load_store_url(folder: Path, environ: Mapping[str, str] = os.environ) -> str:
    """Whatever mistakes the project has elsewhere."""
    reader = Reader(folder.resolve(), environ)
    return read_settings(reader, _settings_sections(reader)).database.get_secret_value()


def _settings_sections(reader: Reader) -> dict[str, list[Source]]:
    files = reader.files(".", "sentinel", deep=False)
    documents = [document for file in files for document in reader.documents(file)]
    return reader.sections(documents, _KEYS["sentinel.yml"], _HOMES)


def _ignored_files(folder: Path) -> Iterator[Problem]:
    """Warns of each file or folder that is not read, but has nearly the name of one that is."""
    texts = [path for name in _FOLDERS for path in folder.glob(f"{name}/**/*.txt")]
    for path in [*folder.glob("*"), *texts]:
        if advice := _advice(path, folder):
            yield Problem(path.relative_to(folder).as_posix(), None, f"is not read: {advice}")


def _advice(path: Path, folder: Path) -> str | None:
    file = _YAML.fullmatch(path.name)
    if path.parent != folder:
        return "take .txt off its name" if file else None
    stem = (file[1] if file else path.name).lower()
    meant = next(iter(get_close_matches(stem, ("sentinel", *_FOLDERS), n=1, cutoff=0.85)), None)
    if meant == "sentinel":
        return "name it sentinel.yml" if file and (file[2] or stem != meant) else None
    if meant and file:
        return f"move it into {meant}/"
    if meant and not (folder / meant).exists() and any(path.glob("*.y*ml")):
        return f"name it {meant}/"
    return None
