"""Which breaches are silenced now."""

from lineage_sentinel.alerting.routing import team_of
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
        now, silences = self._state.now, self._state.silences.values()
        active = (silence for silence in silences if silence.start <= now < silence.end)
        return next((silence for silence in active if self._covers(silence, dataset)), None)

    def unsilenced(self, breaches: list[Breach]) -> list[Breach]:
        """A silence on a root does not hide a breach below it. A backfill silences its own."""
        if not (self._state.silences or self._state.backfills):
            return breaches
        uncovered = (breach for breach in breaches if self.over(breach.dataset) is None)
        return [breach for breach in uncovered if not is_a_backfills_own(breach, self._state)]

    def covered_by(self, silence: Silence) -> set[Name]:
        reach = self._reach(silence)
        return (
            {name for name in reach if self._may_cover(silence, name)} if silence.teams else reach
        )

    def _reach(self, silence: Silence) -> set[Name]:
        graph = self._catalog.graph
        version = graph.version, len(graph.datasets)
        if silence.id not in self._covered or self._covered[silence.id][0] != version:
            named = {name for name in graph.datasets if self._names(silence, name)}
            covered = graph.with_downstream(named) if silence.downstream else named
            self._covered[silence.id] = version, covered
        return self._covered[silence.id][1]

    def forget(self, silence: Silence) -> None:
        self._covered.pop(silence.id, None)
        self._state.silences.drop(silence.id)

    def _covers(self, silence: Silence, dataset: Name) -> bool:
        if not self._may_cover(silence, dataset):
            return False
        if silence.downstream:
            return dataset in self._reach(silence)
        return dataset in self._catalog.graph.datasets and self._names(silence, dataset)

    def _may_cover(self, silence: Silence, dataset: Name) -> bool:
        """Asked each time, since a table can change hands."""
        return not silence.teams or team_of(dataset, self._catalog) in silence.teams

    def _names(self, silence: Silence, dataset: Name) -> bool:
        aliases, namespace = self._catalog.rules.aliases, silence.namespace
        pattern = Pattern(silence.pattern, namespace and aliases.get(namespace, namespace))
        return any(map(pattern.matches, self._catalog.graph.spellings(dataset)))
