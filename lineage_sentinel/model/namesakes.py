"""The one rule for showing a dataset: its name, with its namespace if another shares that name."""

from collections import Counter
from collections.abc import Iterable

from lineage_sentinel.model.names import Name, NameJson


class Namesakes:
    def __init__(self, datasets: Iterable[Name] = ()) -> None:
        counts = Counter(dataset.name for dataset in datasets)
        self._shared = {name for name, count in counts.items() if count > 1}

    def is_shared(self, name: str) -> bool:
        return name in self._shared

    def shown(self, dataset: Name | NameJson) -> str:
        namespace, name = _as_name(dataset)
        return in_namespace(name, namespace if self.is_shared(name) else None)

    def in_sentence(self, sentence: str, dataset: Name | NameJson) -> str:
        """For one that starts with the dataset's name, as an incident's summary does."""
        name = _as_name(dataset).name
        if sentence.startswith((f"{name} ", f"{name}:")):
            return self.shown(dataset) + sentence.removeprefix(name)
        return sentence


def in_namespace(pattern: str, namespace: str | None) -> str:
    """A silence or an entry that is narrowed to a namespace always says so."""
    return f"{pattern} in {namespace}" if namespace else pattern


def _as_name(dataset: Name | NameJson) -> Name:
    return dataset if isinstance(dataset, Name) else Name(dataset["namespace"], dataset["name"])
