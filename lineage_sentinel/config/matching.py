"""Which entries apply to a dataset or job, and how they merge."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from pydantic import SerializerFunctionWrapHandler, model_serializer
from pydantic.json_schema import SkipJsonSchema

from lineage_sentinel.config.values import Namespace, Settings
from lineage_sentinel.model.dated_names import DATE, undated_glob
from lineage_sentinel.model.names import Name

_WILDCARD = re.compile(r"[*?\[]")
_SELECTING_KEYS = frozenset({"name", "namespace", "imported"})
_FOLDING_CASE = (
    *("snowflake://", "databricks://", "unitycatalog", "trino://", "presto://", "redshift://"),
    *("hive://", "awsathena://", "arn:aws:glue:", "aws:glue:"),
)
IMPORTED = ".imported.yml"  # how the name of a file that `import` wrote ends


def folds_case(namespace: str) -> bool:
    """Whether names that differ only in case are the same name in this namespace."""
    return namespace.startswith(_FOLDING_CASE)


def is_removal(value: object) -> bool:
    return value is False or (isinstance(value, str) and value.lower() == "false")


@cache
def _compiled(glob: str) -> re.Pattern[str]:
    # Brackets are a set of characters to a shell, but plain text in `[dbo].[orders]`.
    readings = {glob, glob.replace("[", "[[]")}
    return re.compile("|".join(fnmatch.translate(reading) for reading in sorted(readings)))


class Pattern(NamedTuple):
    """A name or a glob, in one namespace or in all."""

    name: str
    namespace: str | None = None

    @property
    def is_glob(self) -> bool:
        return _WILDCARD.search(self.name) is not None

    @property
    def prefix(self) -> str:
        return _WILDCARD.split(self.name, maxsplit=1)[0]

    @property
    def rank(self) -> tuple[bool, int, bool]:
        """The higher rank wins."""
        is_glob = self.is_glob
        return not is_glob, len(self.prefix) if is_glob else 0, self.namespace is not None

    def matches(self, name: Name) -> bool:
        if self.namespace is not None and self.namespace != name.namespace:
            return False
        own, other = self.name, name.name
        if DATE in other and (general := undated_glob(own)) != own:
            return Pattern(general).matches(name)
        if folds_case(name.namespace):
            own, other = own.casefold(), other.casefold()
        return own == other or (self.is_glob and _compiled(own).match(other) is not None)


class Index:
    """Finds the patterns that match, without trying those that start differently."""

    def __init__(self, patterns: Iterable[Pattern], aliases: Mapping[str, str]) -> None:
        self._patterns = list(patterns)
        self._aliases = aliases
        self._exact: dict[str, list[int]] = defaultdict(list)
        self._globs: dict[str, list[int]] = defaultdict(list)
        for position, pattern in enumerate(self._patterns):
            for spelling in {pattern, Pattern(undated_glob(pattern.name))}:
                table = self._globs if spelling.is_glob else self._exact
                table[spelling.prefix.casefold()].append(position)
        self._prefix_lengths = {len(prefix) for prefix in self._globs}

    def find(self, names: Sequence[Name]) -> list[int]:
        """The positions of the patterns that match any of the names, ascending."""
        found: set[int] = set()
        for namespace, text in names:
            if len(found) == len(self._patterns):
                break
            name = Name(self._aliases.get(namespace, namespace), text)
            folded = text.casefold()
            candidates = list(self._exact.get(folded, ()))
            for length in self._prefix_lengths:
                candidates += self._globs.get(folded[:length], ())
            for at in candidates:
                if at not in found and self._patterns[at].matches(name):
                    found.add(at)
        return sorted(found)

    def unmatched(self, names: Sequence[Name]) -> set[Pattern]:
        """The patterns that match none of the names."""
        return set(self._patterns).difference(self._patterns[at] for at in self.find(names))


class Scoped(Settings):
    """Settings that may be narrowed to one namespace."""

    _set_by_loader: ClassVar[tuple[str, ...]] = ("imported",)

    namespace: Namespace | None = None
    """Narrows it to one OpenLineage namespace."""
    imported: SkipJsonSchema[bool] = False  # an imported entry loses to a hand-written one

    def with_aliases(self, aliases: Mapping[str, str]) -> Self:
        if self.namespace is None or self.namespace not in aliases:
            return self
        return self.model_copy(update={"namespace": aliases[self.namespace]})


class Entry(Scoped):
    """Settings for whatever `name` matches. `false` for an optional key is kept as None."""

    name: str
    """An OpenLineage name, or a [glob](#matching)."""

    @classmethod
    def _prepare(cls, given: object) -> object:
        given = super()._prepare(given)
        if isinstance(given, dict):
            fields = cls.model_fields
            for key in given.keys() & fields.keys() - _SELECTING_KEYS:
                if fields[key].default is None and is_removal(given[key]):
                    given[key] = None
        return given

    @model_serializer(mode="wrap")
    def _write_removals(self, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: False if value is None else value for key, value in handler(self).items()}

    @property
    def pattern(self) -> Pattern:
        return Pattern(self.name, self.namespace)

    @property
    def is_glob(self) -> bool:
        return self.pattern.is_glob

    @property
    def rank(self) -> tuple[bool, tuple[bool, int, bool]]:
        return not self.imported, self.pattern.rank

    @property
    def given(self) -> dict[str, Any]:
        """The keys that this entry sets, with their values."""
        return {key: getattr(self, key) for key in self.model_fields_set - _SELECTING_KEYS}


Merged = TypeVar("Merged", bound=Settings)


class Merger(Generic[Merged]):
    """Merges the entries that match, key by key. The earlier entry wins a tie."""

    def __init__(
        self, kind: type[Merged], entries: Sequence[Entry], aliases: Mapping[str, str]
    ) -> None:
        self._blank = kind()
        self._entries = entries
        self._index = Index((entry.pattern for entry in entries), aliases)
        self._merged: dict[tuple[int, ...], Merged] = {}

    def merged(self, names: Sequence[Name]) -> Merged:
        found = tuple(self._index.find(names))
        if found not in self._merged:
            values: dict[str, Any] = {}
            for position in reversed(self._strongest_first(found)):
                values |= self._entries[position].given
            self._merged[found] = self._blank.model_copy(update=values)
        return self._merged[found]

    def matching(self, names: Sequence[Name]) -> list[Entry]:
        return [self._entries[position] for position in self._index.find(names)]

    def ties(self, name: Name) -> list[tuple[str, int, int]]:
        """Each key on which the strongest entries for `name` disagree, with two positions."""
        found = self._index.find([name])
        ranks = {position: self._entries[position].rank for position in found}
        if len(set(ranks.values())) == len(found):
            return []
        ties = []
        winners: dict[str, int] = {}
        for position in self._strongest_first(found):
            for key, value in self._entries[position].given.items():
                winner = winners.setdefault(key, position)
                if ranks[winner] == ranks[position] and self._entries[winner].given[key] != value:
                    ties.append((key, winner, position))
        return ties

    def _strongest_first(self, positions: Iterable[int]) -> list[int]:
        return sorted(positions, key=lambda at: self._entries[at].rank, reverse=True)
