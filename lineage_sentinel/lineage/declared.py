"""The edges and the second names that the project declares, because events lack them."""

from collections.abc import Sequence

from lineage_sentinel.config.rules import Rules
from lineage_sentinel.model.names import Name


class Declared:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        # Most projects declare neither, and are spared a look-up for each dataset.
        self._has_inputs = any(entry.inputs for entry in rules.datasets)
        self._has_names = any(entry.same_as for entry in rules.datasets)

    def inputs(self, spellings: Sequence[Name]) -> list[Name]:
        """Of the dataset with these names."""
        inputs = self._rules.contract(spellings).inputs if self._has_inputs else None
        if not inputs:
            return []
        # Its names may lie in several namespaces. The one that the entry matched is meant.
        own = next(name for name in spellings if self._rules.contract([name]).inputs == inputs)
        return [other.seen_from(own) for other in inputs]

    def same_as(self, name: Name) -> list[Name]:
        others = self._rules.contract([name]).same_as if self._has_names else None
        return [other.seen_from(name) for other in others or ()]
