"""The collections of the working set that go by a dataset's or a job's name."""

from collections.abc import Callable

from lineage_sentinel.model.facts import DatasetFacts, JobFacts
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import EPOCH
from lineage_sentinel.model.tracking import Archive, Tracked
from lineage_sentinel.model.writes import Write


class DatasetTable(Tracked[Name, DatasetFacts]):
    def __init__(self) -> None:
        super().__init__()
        self._saved: set[Name] = set()

    def save(self, key: Name, value: DatasetFacts) -> DatasetFacts:
        self._saved.add(key)
        return super().save(key, value)

    def take_saved(self) -> set[Name]:
        """Since the last call, whatever has been committed meanwhile."""
        saved, self._saved = self._saved, set()
        return saved


class JobTable(Tracked[Name, JobFacts]):
    def __missing__(self, key: Name) -> JobFacts:
        """Old writes and runs still name a one-off job that has been pruned."""
        return JobFacts(key, key, EPOCH, names=(key,))


class WriteTable(Archive[Write]):
    def __init__(self, fetch: Callable[[int], Write | None]) -> None:
        super().__init__(fetch)
        self._changed_at: dict[Name, set[int]] = {}

    def save(self, record: Write) -> None:
        if not self.changed:
            self._changed_at.clear()
        super().save(record)
        self._changed_at.setdefault(record.dataset, set()).add(record.id)

    def uncommitted(self, names: list[Name]) -> dict[int, Write | None]:
        """Those under these names that have changed since the last commit. None: withdrawn."""
        numbers = (number for name in names for number in self._changed_at.get(name, ()))
        return {number: self.changed[number] for number in numbers if number in self.changed}
