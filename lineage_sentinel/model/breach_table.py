"""The open breaches, indexed so that no question about a few of them reads them all."""

from collections.abc import Hashable, Iterator, Set
from datetime import datetime
from functools import cached_property

from lineage_sentinel.model.incidents import Breach, BreachKey, Cause, RootFault
from lineage_sentinel.model.index import Index, Term
from lineage_sentinel.model.measurements import TESTS
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.tracking import Tracked


class BreachTable(Tracked[BreachKey, Breach]):
    """A breach is indexed as it was last saved."""

    def on(self, dataset: Name) -> list[Breach]:
        return self._find("on", dataset) if self else []

    def under(self, incident: int, among: Set[BreachKey] | None = None) -> list[Breach]:
        """Oldest first."""
        keys = self.keys_under(incident)
        found = map(self.__getitem__, sorted(keys if among is None else keys & among))
        return sorted(found, key=lambda breach: breach.since)

    def keys_under(self, incident: int) -> Set[BreachKey]:
        return self._index.find("under", incident)

    def unfiled(self) -> list[Breach]:
        """Those with a cause that is under no incident."""
        return self._find("under", None)

    def traced_to(self, root: Name) -> list[Breach]:
        return self._find("from", root)

    def keys_traced_to(self, root: Name) -> Set[BreachKey]:
        return self._index.find("from", root)

    def causes_at(self, root: Name) -> Iterator[Cause]:
        breaches = self.traced_to(root)
        return (cause for breach in breaches for cause in breach.causes if cause.dataset == root)

    def any_caused_by(self, fault: RootFault, incident: int) -> bool:
        """In that incident, or in none yet. Being late and having failed are one fault."""
        ways = [fault.finding.key] if fault.write else [fault.finding.key, None]
        find = self._index.find
        return any(find("cause", fault.dataset, way, n) for way in ways for n in (incident, None))

    def watching(self, dataset: Name) -> list[Breach]:
        return self._find("watching", dataset)

    def suspecting(self, dataset: Name) -> list[Breach]:
        return self._find("suspect", dataset)

    def stopped_by(self, failure: Breach) -> list[Breach]:
        return self._find("stopped by", failure.key)

    def following(self, breach: Breach) -> list[Breach]:
        """Those that took their causes from it."""
        return self._find("follows", breach.write, breach.finding.key)

    def of_test(self, key: str) -> list[Breach]:
        return self._find("test", key)

    def without_a_write(self) -> list[Breach]:
        return self._find("unwritten")

    def delayed(self) -> Set[BreachKey]:
        return self._index.find("delayed")

    def delayed_for(self, dataset: Name) -> Set[BreachKey]:
        """Those whose page waits, and that news of the dataset could explain."""
        return self._index.find("delayed for", dataset)

    def delayed_until(self, latest: datetime) -> list[BreachKey]:
        return [key for key, until in self._delays.items() if until <= latest]

    def first_delay_ends(self) -> datetime | None:
        return min(self._delays.values(), default=None)

    def any_may_yet_page(self) -> bool:
        return bool(self._index.find("may yet page"))

    def save(self, key: BreachKey, value: Breach) -> Breach:
        super().save(key, value)
        self._index.enter(key, set(_terms(value)))
        if value.page_delayed_until is None:
            self._delays.pop(key, None)
        else:
            self._delays[key] = value.page_delayed_until
        return value

    def drop(self, key: BreachKey) -> None:
        super().drop(key)
        self._index.enter(key, set())
        self._delays.pop(key, None)

    def _find(self, *term: Hashable) -> list[Breach]:
        return [self[key] for key in sorted(self._index.find(*term))]

    @cached_property
    def _index(self) -> Index[BreachKey]:
        """Built at first use, since loading fills the table without `save`."""
        index: Index[BreachKey] = Index()
        for key, breach in self.items():
            index.add(key, _terms(breach))
        return index

    @cached_property
    def _delays(self) -> dict[BreachKey, datetime]:
        return {key: until for key, one in self.items() if (until := one.page_delayed_until)}


def _terms(breach: Breach) -> Iterator[Term]:
    yield "on", breach.dataset
    if breach.write is None:
        yield ("unwritten",)
    if breach.finding.source == TESTS or breach.finding.shared:
        yield "test", breach.finding.key
    if breach.may_yet_page:
        yield ("may yet page",)
    if is_delayed := breach.page_delayed_until is not None:
        yield ("delayed",)
    for dataset in breach.watching:
        yield "watching", dataset
        if is_delayed:
            yield "delayed for", dataset
    for key in breach.stopped_by:
        if key[0] in breach.watching:
            yield "stopped by", key
    for write, finding in breach.follows:
        yield "follows", write, finding
    for cause in breach.causes:
        yield from _terms_of_cause(cause)


def _terms_of_cause(cause: Cause) -> Iterator[Term]:
    yield "under", cause.incident
    yield "from", cause.dataset
    yield "cause", cause.dataset, cause.finding.key, cause.incident
    if not cause.write:
        yield "cause", cause.dataset, None, cause.incident
    for suspect in cause.suspects:
        yield "suspect", suspect.dataset
