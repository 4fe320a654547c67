"""Which breaches are silenced now."""

from datetime import datetime

from lineage_sentinel.alerting.routing import team_for, team_of
from lineage_sentinel.config.matching import Pattern
from lineage_sentinel.lineage.backfill_writes import is_a_backfills_own
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.incidents import Breach, Incident
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.notifications import Silence


class Silences:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._state = catalog.state
        self._covered: dict[int, tuple[tuple[int, int], set[Name]]] = {}

    def in_force(self, at: datetime | None = None) -> list[Silence]:
        """A query gives its own time, which the state's may lag behind."""
        at = at or self._state.now
        return [known for known in self._state.silences.values() if known.start <= at < known.end]

    def begun(self) -> list[Silence]:
        """Also those that have run out, and whose end has yet to be acted on."""
        return [known for known in self._state.silences.values() if known.start <= self._state.now]

    def called(self, given: str) -> Silence | None:
        silences = self._state.silences.values()
        return next((known for known in silences if known.is_called(given)), None)

    def over(
        self, dataset: Name, incident: Incident, among: list[Silence] | None = None
    ) -> Silence | None:
        """Of those that keep its breach from that incident's on-call, the last to end."""
        silences = self.in_force() if among is None else among
        covering = (known for known in silences if self._covers(known, dataset, incident))
        return max(covering, key=lambda silence: (silence.end, silence.id), default=None)

    def unsilenced(
        self, breaches: list[Breach], incident: Incident, among: list[Silence] | None = None
    ) -> list[Breach]:
        """A silence on a table does not hide a breach below it. A backfill silences its own."""
        silences = self.in_force() if among is None else among
        if not (silences or self._state.backfills):
            return breaches
        of_tables = [silence for silence in silences if silence.fault is None]
        if any(self._is_meant(silence, incident) for silence in silences):
            return []
        uncovered = (hit for hit in breaches if self.over(hit.dataset, incident, of_tables) is None)
        return [breach for breach in uncovered if not is_a_backfills_own(breach, self._state)]

    def incidents_under(self, silence: Silence) -> list[Incident]:
        """The open ones of which it covers some breach."""
        return [
            incident
            for _, incident in sorted(self._state.incidents.live.items())
            if incident.root_faults
            and any(
                self._covers(silence, dataset, incident)
                for dataset, _ in self._state.breaches.keys_under(incident.id)
            )
        ]

    def covered_by(self, silence: Silence) -> set[Name]:
        """For an incident's silence, its root."""
        reach = self._reach(silence)
        if silence.teams is None:
            return reach
        return {dataset for dataset in reach if self._may_cover(silence, dataset)}

    def _reach(self, silence: Silence) -> set[Name]:
        graph = self._catalog.graph
        version = graph.version, len(graph.datasets)
        if silence.id not in self._covered or self._covered[silence.id][0] != version:
            named = {name for name in graph.datasets if self._names(silence, name)}
            covered = graph.with_downstream(named) if silence.downstream else named
            self._covered[silence.id] = version, covered
        return self._covered[silence.id][1]

    def follow_merge(self, incident: Incident, heir: Incident) -> None:
        """An heir that takes over the page takes over its silence."""
        for silence in self._state.silences.values():
            if silence.fault and silence.fault.incident == incident.id:
                silence.fault.incident = heir.id
                self._state.silences.save(silence.id, silence)

    def follow_owner(self, silence: Silence) -> None:
        """At its end. A new owner alone wakes nobody, so a page is still owed, to that team."""
        if (fault := silence.fault) is None:
            return
        incident = self._state.incidents.live.get(fault.incident)
        if incident and incident.team == fault.team:
            fault.team = team_for(incident, self._catalog)
            self._state.silences.save(silence.id, silence)

    def forget(self, silence: Silence) -> None:
        self._covered.pop(silence.id, None)
        self._state.silences.drop(silence.id)

    def _covers(self, silence: Silence, dataset: Name, incident: Incident) -> bool:
        if silence.fault is not None:
            return self._is_meant(silence, incident)
        if not self._may_cover(silence, dataset):
            return False
        if silence.downstream:
            return dataset in self._reach(silence)
        return dataset in self._catalog.graph.datasets and self._names(silence, dataset)

    def _is_meant(self, silence: Silence, incident: Incident) -> bool:
        """That incident, or the same fault come back. Not once it is worse, or another team's."""
        root, fault = incident.root, silence.fault
        if fault is None:
            return False
        has_come_back = root.finding.key in fault.keys and self._names(silence, root.dataset)
        is_same = incident.id == fault.incident or has_come_back
        is_no_worse = incident.severity >= fault.severity
        return is_same and is_no_worse and team_for(incident, self._catalog) == fault.team

    def _may_cover(self, silence: Silence, dataset: Name) -> bool:
        """Asked each time, since a table can change hands."""
        return not silence.teams or team_of(dataset, self._catalog) in silence.teams

    def _names(self, silence: Silence, dataset: Name) -> bool:
        aliases, namespace = self._catalog.rules.aliases, silence.namespace
        pattern = Pattern(silence.pattern, namespace and aliases.get(namespace, namespace))
        return any(map(pattern.matches, self._catalog.graph.spellings(dataset)))
