"""The name that was probably meant."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from lineage_sentinel.config.matching import Pattern
from lineage_sentinel.model.names import Name

_ALIKE = 0.8
_MOST_SEARCHES = 25  # each compares with every name
_DIGITS = re.compile(r"\d+")


class Nearest:
    """Compares last parts: a long shared prefix would make any two tables look alike."""

    def __init__(self, names: Iterable[Name]) -> None:
        self._tables: dict[str, list[Name]] = {}
        self._schemas: dict[str, list[Name]] = {}
        self._searches = 0
        for name in sorted(names):
            self._tables.setdefault(_last(name.name), []).append(name)
        names = (one for some in self._tables.values() for one in some)
        for schema in sorted({Name(one.namespace, one.name.rpartition(".")[0]) for one in names}):
            self._schemas.setdefault(_last(schema.name), []).append(schema)

    def to(self, pattern: Pattern) -> Name | None:
        if not pattern.name.endswith(".*"):
            return self._among(self._tables, pattern.name, pattern.namespace)
        schema = self._among(self._schemas, pattern.name.removesuffix(".*"), pattern.namespace)
        return Name(schema.namespace, f"{schema.name}.*") if schema and schema.name else None

    def _among(self, known: dict[str, list[Name]], name: str, namespace: str | None) -> Name | None:
        last = _last(name)
        found = known.get(last) or [one for key in self._like(last, known) for one in known[key]]
        if not found:
            return None
        spellings = {one.name for one in found}
        best = name if name in spellings else get_close_matches(name, spellings, 1, 0)[0]
        return min((one for one in found if one.name == best), key=lambda n: n[0] != namespace)

    def _like(self, last: str, known: Iterable[str]) -> list[str]:
        self._searches += 1
        if self._searches > _MOST_SEARCHES:
            return []
        # `orders_v2` is a table that has yet to be built, not a slip for `orders_v1`.
        others = (key for key in known if _DIGITS.sub("0", key) != _DIGITS.sub("0", last))
        return get_close_matches(last, others, 1, _ALIKE)


def _last(name: str) -> str:
    return re.split(r"[./]", name.rstrip("./"))[-1].casefold()
