"""The values in the project's files, with their variables filled in, their places and mistakes."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from lineage_sentinel.config.files import ProjectFiles
from lineage_sentinel.config.matching import IMPORTED, Scoped
from lineage_sentinel.config.problems import Problem, describe, show_key, unknown_key
from lineage_sentinel.config.values import Settings
from lineage_sentinel.config.yaml_text import Items, Table, parse_yaml
from lineage_sentinel.model.errors import UsageError

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
SERVING = (
    *("broker", "kafka", "tokens", "sign_in", "heartbeat"),
    *("warehouses", "receivers", "catalogue"),
)
CONNECTIONS = ("database", *SERVING)
_BY_NAME = ("warehouses", "receivers")
Model = TypeVar("Model", bound=Settings)
_Listed = TypeVar("_Listed", bound=Scoped)
_EXPANDED_WHEN_RUN = ("run", "cleanup")
_REPORTED = object()  # replaces a bad value, so that its mistake is reported only once


def _lacks_variable(value: object, environ: Mapping[str, str]) -> bool:
    """Whether the text, or any text inside the value, names a variable that is not set."""
    if isinstance(value, str):
        return any(name not in environ for name in VARIABLE.findall(value))
    if isinstance(value, dict):
        value = list(value.values())
    return isinstance(value, list) and any(_lacks_variable(part, environ) for part in value)


def expand(text: str, environ: Mapping[str, str]) -> str:
    """Replace each `${NAME}`. A `${NAME}` inside a variable's value is left as it is."""
    if unset := [name for name in dict.fromkeys(VARIABLE.findall(text)) if name not in environ]:
        raise UsageError(f"not set in the environment: {', '.join(unset)}")
    return VARIABLE.sub(lambda match: environ[match[1]], text)


class Withheld(Table):
    """Stands for an unused connection whose variables are not set. It keeps no secret."""


def withhold(document: Table, key: str, environ: Mapping[str, str]) -> None:
    """Takes out each unused connection under `key` whose variables are not set."""
    section = document.get(key)
    if key not in _BY_NAME:
        if _lacks_variable(section, environ):
            del document[key]
    elif isinstance(section, Table):
        for name, given in section.items():
            if _lacks_variable(given, environ):
                section[name] = _without_secrets(given)


def _without_secrets(given: object) -> Withheld:
    """Keeps what the rules say of a receiver: its type, and whether it has a webhook secret."""
    kept = Withheld()
    kept.lines = {}
    if isinstance(given, Table) and "type" in given:
        kept["type"], kept.lines = given["type"], given.lines
        if "webhook_secret" in given:
            kept["webhook_secret"] = "withheld"
    return kept


class Source(NamedTuple):
    value: Any
    file: str
    line: int

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    def at(self, *path: str | int) -> "Source":
        """The value that the keys lead to, or the last one on the way that exists."""
        value, line = self.value, self.line
        for step in path:
            if isinstance(step, str):
                if isinstance(value, Table) and step in value:
                    value, line = value[step], value.lines[step]
            elif isinstance(value, Items) and step < len(value):
                value, line = value[step], value.lines[step]
        return Source(value, self.file, line)

    def get(self, key: str) -> Any:
        return self.value.get(key) if isinstance(self.value, Table) else None


class Reader:
    """Goes on after a mistake, so that all are reported at once."""

    def __init__(
        self, folder: Path, environ: Mapping[str, str], files: ProjectFiles | None = None
    ) -> None:
        self.folder = folder
        self.disk = files or ProjectFiles(folder)
        self.problems: list[Problem] = []
        self.warnings: list[Problem] = []
        self.unread: set[str] = set()  # files that could not be read at all
        self._environ = environ
        self._variables: dict[str, str] = {}

    def error(self, source: Source, message: str) -> None:
        if source.value is not _REPORTED:
            self.problems.append(self._problem(source, message))

    def warn(self, source: Source, message: str) -> None:
        self.warnings.append(self._problem(source, message))

    def files(self, subfolder: str, name: str = ".*", *, deep: bool = True) -> list[str]:
        """The YAML files in it, in order. Hidden ones are skipped: editors and mounts make them."""
        found: list[Path] = []
        wanted = re.compile(rf"(?!\.){name}\.ya?ml", re.IGNORECASE)
        for root, folders, files in os.walk(self.folder / subfolder, onerror=self._unlistable):
            folders[:] = [folder for folder in folders if deep and not folder.startswith(".")]
            found += [Path(root, file) for file in files if wanted.fullmatch(file)]
        listed = {path.relative_to(self.folder).as_posix() for path in found}
        for file, older in self.disk.instead.items():
            path = PurePosixPath(file)
            is_inside = path.is_relative_to(subfolder) if deep else str(path.parent) == subfolder
            if older is None:
                listed.discard(file)
            elif is_inside and wanted.fullmatch(path.name):
                listed.add(file)
        return sorted(listed)

    def documents(self, file: str) -> list[Source]:
        try:
            documents, mistakes = parse_yaml(self.disk.read(file))
        except OSError as error:
            self.problems.append(Problem(file, None, f"cannot be read: {error.strerror}"))
            self.unread.add(file)
            return []
        if mistakes and not documents:
            self.unread.add(file)
        self.problems += [Problem(file, line, message) for line, message in mistakes]
        return [Source(document, file, 1) for document in documents]

    def sections(
        self, documents: Iterable[Source], keys: Collection[str], homes: Mapping[str, str]
    ) -> dict[str, list[Source]]:
        """What the documents hold under each of `keys`. `homes` says where others belong."""
        sections: dict[str, list[Source]] = {key: [] for key in keys}
        for document in documents:
            if not isinstance(document.value, Table):
                self.error(document, f"expected keys at the top of the file: {', '.join(keys)}")
                continue
            for key in document.value:
                section = document.at(key)
                if key not in keys and key in homes:
                    self.error(section, f"{key!r} belongs in {homes[key]}")
                elif key not in keys:
                    self.error(section, unknown_key(key, keys))
                elif section.value is not None:
                    sections[key].append(section._replace(value=self._expanded(section)))
        return sections

    def listed(self, key: str, sections: Iterable[Source]) -> Iterator[Source]:
        for section in sections:
            if isinstance(section.value, Items):
                yield from (section.at(index) for index in range(len(section.value)))
            else:
                self.error(section, f"{key}: expected a list, each item starting with '- name:'")

    def named(self, key: str, sections: Iterable[Source]) -> dict[str, Source]:
        named: dict[str, Source] = {}
        for section in sections:
            if not isinstance(section.value, Table):
                self.error(section, f"{key}: expected names, each with a colon and its settings")
                continue
            for name in section.value:
                item = section.at(name)
                if not name.strip():
                    self.error(item, f"{key}: a name is empty")
                elif (first := named.setdefault(name.strip(), item)) is not item:
                    self.error(item, f"{key}: {name!r} is given twice: also at {first.place}")
        return named

    def validate(self, model: type[Model], source: Source, *within: str) -> Model | None:
        try:
            return model.model_validate(source.value)
        except ValidationError as failure:
            for error in failure.errors():
                self.error(source.at(*error["loc"]), describe(error, within))
            return None

    def entries(
        self, model: type[_Listed], sources: Iterable[Source]
    ) -> list[tuple[_Listed, Source]]:
        """The valid items of `datasets`, `jobs` or `consumers`, with the imported ones marked."""
        entries = []
        for source in sources:
            if source.get("imported") is not None:  # only the name of its file says that
                self.error(source.at("imported"), unknown_key("imported", model.written_keys()))
            elif entry := self.validate(model, source):
                mark = {"imported": True} if source.file.endswith(IMPORTED) else {}
                entries.append((entry.model_copy(update=mark), source))
        return entries

    def _expanded(self, source: Source, *, later: bool = False) -> Any:
        """The value with its variables filled in, unless that is to be done `later`."""
        value = source.value
        if isinstance(value, str):
            return value if later or "${" not in value else self._expanded_text(source)
        if isinstance(value, Items):
            for index in range(len(value)):
                value[index] = self._expanded(source.at(index), later=later)
        elif isinstance(value, Table):
            self._expand_table(source, later)
        elif value is None:
            self.error(source, "a list item has no value")
            return _REPORTED
        return value

    def _expand_table(self, source: Source, later: bool) -> None:
        table = source.value
        for key in list(table):
            item = source.at(key)
            if item.value is None:
                # Treating it as absent would silently switch a check off.
                self.error(item, f"{show_key(key)} has no value")
                table[key] = _REPORTED
            else:
                is_runner = key in _EXPANDED_WHEN_RUN and "name" in table
                table[key] = self._expanded(item, later=later or is_runner)
            if "${" in key and not later:
                name = self._expanded_text(item._replace(value=key))
                if name in table:
                    self.error(item, f"{key} comes to a key that is already given")
                elif isinstance(name, str):
                    table[name], table.lines[name] = table.pop(key), item.line

    def _expanded_text(self, source: Source) -> object:
        try:
            if "${" in VARIABLE.sub("", source.value):
                raise UsageError("a variable is written ${NAME}, with no default or other marks")
            text = expand(source.value, self._environ)
        except UsageError as error:
            self.error(source, str(error))
            return _REPORTED
        for name in VARIABLE.findall(source.value):
            self._variables[self._environ[name].strip()] = name
        return text

    def _problem(self, source: Source, message: str) -> Problem:
        # Any variable may be a secret, so a message shows its name. Short values are no secrets.
        for value in sorted(self._variables, key=len, reverse=True):
            if len(value) >= 6:
                forms = "|".join(map(re.escape, (value, repr(value)[1:-1])))
                message = re.sub(forms, f"${{{self._variables[value]}}}", message, flags=re.I)
        return Problem(source.file, source.line, message)

    def _unlistable(self, error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            folder = os.path.relpath(error.filename, self.folder)
            self.problems.append(Problem(folder, None, f"cannot be read: {error.strerror}"))
