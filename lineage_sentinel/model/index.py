"""Look-ups that are derived from stored records, and never stored themselves."""

from collections.abc import Callable, Hashable, Iterable, Set
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")

Term = tuple[Hashable, ...]
_NONE: frozenset[object] = frozenset()


class Index(Generic[K]):
    """The keys that are entered under each term."""

    def __init__(self) -> None:
        self._keys: dict[Term, set[K]] = {}
        self._terms: dict[K, set[Term]] = {}

    def find(self, *term: Hashable) -> Set[K]:
        return self._keys.get(term, _NONE)  # type: ignore[arg-type]

    def add(self, key: K, terms: Iterable[Term]) -> None:
        known = self._terms.setdefault(key, set())
        for term in terms:
            known.add(term)
            self._keys.setdefault(term, set()).add(key)

    def enter(self, key: K, terms: set[Term]) -> None:
        """Under these terms, and no others."""
        before = self._terms.get(key, set())
        if terms == before:
            return
        for term in before - terms:
            self._keys[term].remove(key)
            if not self._keys[term]:
                del self._keys[term]
        self.add(key, terms - before)
        if terms:
            self._terms[key] = terms
        else:
            del self._terms[key]


class ListIndex(Generic[V]):
    """Finds the items of a list. It follows appends, and starts over when given another list."""

    def __init__(self, terms: Callable[[V], Iterable[Hashable]]) -> None:
        self._terms = terms
        self._items: list[V] = []
        self._entered = 0
        self._found: dict[Hashable, dict[int, V]] = {}

    def find(self, items: list[V], term: Hashable) -> list[V]:
        """In the list's order."""
        self._follow(items)
        return list(self._found[term].values()) if term in self._found else []

    def has(self, items: list[V], term: Hashable) -> bool:
        self._follow(items)
        return bool(self._found.get(term))

    def remove(self, items: list[V], item: V) -> None:
        """From the list too."""
        self._follow(items)
        removed = items.pop(items.index(item))
        self._entered -= 1
        for term in self._terms(removed):
            del self._found[term][id(removed)]

    def _follow(self, items: list[V]) -> None:
        if items is not self._items:
            self._items, self._entered, self._found = items, 0, {}
        if self._entered < len(items):
            for item in items[self._entered :]:
                for term in self._terms(item):
                    self._found.setdefault(term, {})[id(item)] = item
            self._entered = len(items)
