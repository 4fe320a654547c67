"""Which breaches are silenced now."""

from lineage_sentinel.config.matching import Pattern
from lineage_sentinel.lineage.backfill_writes import is_a_backfills_own
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.incidents import Breach
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.notifications import Silence


class Silences:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._state = catalog.state
        self._covered: dict[int, tuple[tuple[int, int], set[Name]]] = {}

    def over(self, dataset: Name) -> Silence | None:
        now = self._state.now
        silences = self._state.silences.values()
        active = (silence for silence in silences if silence.start <= now < silence.end)
        return next((silence for silence in active if dataset in self.covered_by(silence)), None)

    def unsilenced(self, breaches: list[Breach]) -> list[Breach]:
        """A silence on a root does not hide a breach below it. A backfill silences its own."""
        uncovered = (breach for breach in breaches if self.over(breach.dataset) is None)
        return [breach for breach in uncovered if not is_a_backfills_own(breach, self._state)]

    def covered_by(self, silence: Silence) -> set[Name]:
        graph = self._catalog.graph
        version = graph.version, len(graph.datasets)
        if silence.id not in self._covered or self._covered[silence.id][0] != version:
            aliases, namespace = self._catalog.rules.aliases, silence.namespace
            pattern = Pattern(silence.pattern, namespace and aliases.get(namespace, namespace))
            spellings = graph.spellings
            named = {name for name in graph.datasets if any(map(pattern.matches, spellings(name)))}
            below = [graph.downstream(name) for name in named if silence.downstream]
            self._covered[silence.id] = version, named.union(*below)
        return self._covered[silence.id][1]

    def forget(self, silence: Silence) -> None:
        self._covered.pop(silence.id, None)
        self._state.silences.drop(silence.id)
