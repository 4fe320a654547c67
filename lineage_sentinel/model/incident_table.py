"""The incidents in the working set, indexed so that no question about a few reads them all."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Set
from functools import cached_property
from typing import Any

from lineage_sentinel.model.incidents import Incident, Suspect
from lineage_sentinel.model.index import Index, Term
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.tracking import Archive


class IncidentTable(Archive[Incident]):
    """Each question is answered oldest first.

    An incident may have thousands of roots, bad writes and groups, so whoever gives it one calls
    `link`. All else is indexed at the first question after a `save`.
    """

    def __init__(self, fetch: Callable[[int], Incident | None]) -> None:
        super().__init__(fetch)
        self._saved: set[int] = set()
        self.as_stored: dict[int, Any] = {}  # the store's own notes, by which it writes less

    def rooted_at(self, dataset: Name) -> list[Incident]:
        """Those that have had it as a root."""
        return [
            incident
            for incident in self._near(dataset)
            if dataset == incident.root.dataset or incident.has_had_root(dataset)
        ]

    def broken_at(self, dataset: Name) -> list[Incident]:
        """Those with a root fault there now."""
        if not self.live:
            return []
        return [one for one in self._linked("dataset", dataset) if one.is_broken_at(dataset)]

    def blaming(self, write: int) -> list[Incident]:
        return [one for one in self._linked("write", write) if one.has_bad_write(write)]

    def in_group(self, group: str) -> list[Incident]:
        return [one for one in self._linked("group", group) if group in one.groups]

    def suspecting(self, suspect: Suspect) -> list[Incident]:
        """Of those that are broken."""
        return self._find("suspect", suspect.dataset, suspect.write)

    def broken_by_lateness(self) -> Set[int]:
        return self._numbers("late")

    def with_common_cause(self) -> list[Incident]:
        """Of those that are broken."""
        return self._find("common")

    def with_inferred_root(self) -> list[Incident]:
        """Of those that are broken."""
        return self._find("inferred")

    def split_off(self) -> list[Incident]:
        """By a person, and broken."""
        return self._find("split")

    def any_below_p1(self) -> bool:
        """Of those that are broken."""
        return bool(self._numbers("below P1"))

    def contained(self) -> Set[int]:
        """Unresolved, with bad data that no customer is known to have got."""
        return self._numbers("contained")

    def tainted_at(self, dataset: Name) -> list[Incident]:
        """Those whose remaining taint is there."""
        return self._find("taint", dataset)

    def sharing(self, alert_key: str) -> Set[int]:
        return self._numbers("alert", alert_key)

    def awaiting(self, request: int) -> list[Incident]:
        return self._find("request", request)

    def link(
        self,
        incident: Incident,
        datasets: Iterable[Name] = (),
        writes: Iterable[int] = (),
        groups: Iterable[str] = (),
    ) -> None:
        """Links are never taken back, so each is checked when it is found."""
        self._links.add(incident.id, _links(datasets, writes, groups))

    def link_like(self, incident: Incident, other: Incident) -> None:
        self._links.add(incident.id, _links_of(other))

    def add(self, record: Incident) -> Incident:
        self.link_like(record, record)
        return super().add(record)

    def save(self, record: Incident) -> None:
        super().save(record)
        self._saved.add(record.id)

    def retire(self, record: Incident) -> None:
        super().retire(record)
        self._links.enter(record.id, set())

    def _near(self, dataset: Name) -> list[Incident]:
        return self._in_order(
            {*self._links.find("dataset", dataset), *self._numbers("root", dataset)}
        )

    def _linked(self, *term: Hashable) -> list[Incident]:
        return self._in_order(self._links.find(*term))

    def _find(self, *term: Hashable) -> list[Incident]:
        return self._in_order(self._numbers(*term))

    def _in_order(self, numbers: Set[int]) -> list[Incident]:
        return [self.live[number] for number in sorted(numbers) if number in self.live]

    def _numbers(self, *term: Hashable) -> Set[int]:
        index = self._index
        while self._saved:
            number = self._saved.pop()
            index.enter(number, set(_terms(self.live[number])) if number in self.live else set())
        return index.find(*term)

    @cached_property
    def _index(self) -> Index[int]:
        """Built at first use, since loading fills the table without `save`."""
        self._saved.update(self.live)
        return Index()

    @cached_property
    def _links(self) -> Index[int]:
        links: Index[int] = Index()
        for number, incident in self.live.items():
            links.add(number, _links_of(incident))
        return links


def _links(datasets: Iterable[Name], writes: Iterable[int], groups: Iterable[str]) -> list[Term]:
    kinds = ("dataset", datasets), ("write", writes), ("group", groups)
    return [(kind, value) for kind, values in kinds for value in values]


def _links_of(incident: Incident) -> list[Term]:
    datasets = (*incident.roots, *(fault.dataset for fault in incident.root_faults))
    return _links(datasets, incident.bad_writes, incident.groups)


def _terms(incident: Incident) -> Iterator[Term]:
    root = incident.root
    yield "root", root.dataset
    for alert in incident.alerts:
        yield "alert", alert.key
    for probe in incident.partition_probes:
        yield "request", probe.request
    for search in incident.searches:
        yield "request", search.request
    if incident.remaining_taint:
        yield "taint", incident.remaining_taint.dataset
    if not (incident.impacted or incident.resolved_at or root.is_lateness):
        yield ("contained",)
    if incident.root_faults:
        yield from _terms_of_broken(incident)


def _terms_of_broken(incident: Incident) -> Iterator[Term]:
    root = incident.root
    for suspect in root.suspects:
        yield "suspect", suspect.dataset, suspect.write
    if incident.split_by:
        yield ("split",)
    elif root.is_lateness:
        yield ("late",)
    if incident.severity is not Severity.P1:
        yield ("below P1",)
    if incident.common:
        yield ("common",)
    if root.inferred:
        yield ("inferred",)
