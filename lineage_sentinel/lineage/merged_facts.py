"""What is known of a dataset that has several names."""

from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from lineage_sentinel.model.facts import DatasetFacts
from lineage_sentinel.model.name_tables import DatasetTable
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import EPOCH

_LATEST = ("dropped_at", "emptied_at", "written_at", "fresh_at", "newest_slot")
_FEW_NAMES = 4


class _Merge(NamedTuple):
    spellings: list[Name]  # the very list that it is of
    facts: DatasetFacts
    telling: set[Name]  # the names that gave it something
    saved: set[Name]  # those whose facts have been saved since


class MergedFacts:
    """A table may have a path for each version. Only those that tell something are read again."""

    def __init__(self, stored: DatasetTable, canonical: Callable[[Name], Name]) -> None:
        self._stored = stored
        self._canonical = canonical
        self._merges: dict[Name, _Merge] = {}

    def of(self, dataset: Name, spellings: list[Name]) -> DatasetFacts:
        stored = self._stored
        if len(spellings) <= _FEW_NAMES:
            found = [stored[name] for name in spellings if name in stored]
            return found[0] if len(found) == 1 else _merged(dataset, found)
        for name in stored.take_saved():
            if known := self._merges.get(self._canonical(name)):
                known.saved.add(name)
        known = self._merges.get(dataset)
        if known is not None and known.spellings is spellings:
            if not known.saved:
                return known.facts
            facts = self._merge(dataset, spellings, known.telling | known.saved)
            # A withdrawn write takes its times back, and any other name may then have the latest.
            if all(_time(facts, field) >= _time(known.facts, field) for field in _LATEST):
                return facts
        return self._merge(dataset, spellings, set(spellings))

    def _merge(self, dataset: Name, spellings: list[Name], names: set[Name]) -> DatasetFacts:
        known = [self._stored[name] for name in spellings if name in names and name in self._stored]
        merged = _merged(dataset, known)
        telling = {facts.name for facts in known if _tells(facts, merged)}
        self._merges[dataset] = _Merge(spellings, merged, telling, set())
        return merged


def _time(facts: DatasetFacts, field: str) -> datetime:
    return getattr(facts, field) or EPOCH


def _tells(facts: DatasetFacts, merged: DatasetFacts) -> bool:
    is_latest = any(_time(facts, field) == getattr(merged, field) for field in _LATEST)
    is_last_word = any(at == merged.stated[field] for field, at in facts.stated.items())
    return is_latest or is_last_word or bool(facts.partitions or facts.staged_as)


def _merged(dataset: Name, known: list[DatasetFacts]) -> DatasetFacts:
    merged = DatasetFacts(dataset)
    for facts in known:
        for field, at in facts.stated.items():
            if field not in merged.stated or at > merged.stated[field]:
                merged.stated[field] = at
                setattr(merged, field, getattr(facts, field))
        merged.partitions = merged.partitions or facts.partitions
        merged.staged_as += facts.staged_as
    for field in _LATEST:
        times: list[datetime] = [at for facts in known if (at := getattr(facts, field))]
        setattr(merged, field, max(times, default=None))
    return merged
