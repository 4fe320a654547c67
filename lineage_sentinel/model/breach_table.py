"""The open breaches, indexed so that no question about a few of them reads them all."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property

from lineage_sentinel.model.incidents import Breach, BreachKey, Cause
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.tracking import Tracked

_Term = tuple[str, Hashable]


class BreachTable(Tracked[BreachKey, Breach]):
    """A breach is indexed as it was last saved."""

    def on(self, dataset: Name) -> list[Breach]:
        return self._find("on", dataset)

    def under(self, incident: int) -> list[Breach]:
        """Oldest first."""
        return sorted(self._find("under", incident), key=lambda breach: breach.since)

    def unfiled(self) -> list[Breach]:
        """Those with a cause that is under no incident."""
        return self._find("under", None)

    def causes_at(self, root: Name) -> Iterator[Cause]:
        keys = self._index.keys.get(("from", root), ())
        return (cause for key in keys for cause in self[key].causes if cause.dataset == root)

    def watching(self, dataset: Name) -> list[Breach]:
        return self._find("watching", dataset)

    def delayed(self) -> list[Breach]:
        return self._find("delayed", True)

    def any_may_yet_page(self) -> bool:
        return ("may yet page", True) in self._index.keys

    def save(self, key: BreachKey, value: Breach) -> Breach:
        super().save(key, value)
        self._index.enter(key, _terms(value))
        return value

    def drop(self, key: BreachKey) -> None:
        super().drop(key)
        self._index.enter(key, set())

    def _find(self, *term: Hashable) -> list[Breach]:
        return [self[key] for key in sorted(self._index.keys.get(term, ()))]

    @cached_property
    def _index(self) -> "_Index":
        """Built at first use, since loading fills the table without `save`."""
        index = _Index()
        for key, breach in self.items():
            index.enter(key, _terms(breach))
        return index


class _Index:
    def __init__(self) -> None:
        self.keys: dict[tuple[Hashable, ...], set[BreachKey]] = defaultdict(set)
        self._terms: dict[BreachKey, set[_Term]] = {}

    def enter(self, key: BreachKey, terms: set[_Term]) -> None:
        before = self._terms.pop(key, set())
        for term in before - terms:
            self.keys[term].remove(key)
            if not self.keys[term]:
                del self.keys[term]
        for term in terms - before:
            self.keys[term].add(key)
        if terms:
            self._terms[key] = terms


def _terms(breach: Breach) -> set[_Term]:
    return {
        ("on", breach.dataset),
        ("delayed", breach.page_delayed_until is not None),
        ("may yet page", breach.may_yet_page),
        *(("under", cause.incident) for cause in breach.causes),
        *(("from", cause.dataset) for cause in breach.causes),
        *(("watching", dataset) for dataset in breach.watching),
    }
