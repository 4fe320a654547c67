"""Takes over what an older release stored under names that now mean another dataset.

0.1.0 told `events_20260305` from `events_20260306`. Under such a name, no write would ever clear
a breach, no deadline would be kept, and a hold on one day's table would shut the gate for all days.
"""

from collections.abc import Iterator

from lineage_sentinel.engine.deadlines import DEADLINE
from lineage_sentinel.incidents.manager import IncidentManager
from lineage_sentinel.lineage.snapshot import Snapshot, UsesSnapshot
from lineage_sentinel.model.dated_names import window_in
from lineage_sentinel.model.incidents import Breach, RootFault
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.model.writes import QuarantinedWrite


class OldNames(UsesSnapshot):
    def __init__(self, snapshot: Snapshot, incidents: IncidentManager) -> None:
        super().__init__(snapshot)
        self._incidents = incidents
        names = {fault.dataset for fault in self._faults()}
        awaited = (timer.subject for timer in self._state.timers if timer.kind == DEADLINE)
        names.update(subject for subject in awaited if isinstance(subject, Name))
        names.update(hold.dataset for hold in self._undated_holds())
        self._left = {name for name in names if self._graph.canonical(name) != name}

    def follow(self) -> bool:
        """Does it once, and returns whether there is anything to settle."""
        if not self._left:
            return False
        for fault in self._faults():
            if fault.dataset in self._left:
                self._date_by_its_name(fault)
        for hold in self._undated_holds():
            hold.windows = list(filter(None, [window_in(hold.dataset.name)]))
            self._state.holds.save(hold.dataset, self._state.holds[hold.dataset])
        self._incidents.follow_names(None)
        datasets = sorted(set(map(self._graph.canonical, self._left)))
        timers = self._state.timers
        self._state.changes.datasets += (d for d in datasets if Timer(DEADLINE, d) not in timers)
        self._left = set()
        return True

    def _faults(self) -> Iterator[Breach | RootFault]:
        yield from self._state.breaches.values()
        for incident in self._state.incidents.live.values():
            yield from incident.root_faults

    def _undated_holds(self) -> list[QuarantinedWrite]:
        dated = (holds for name, holds in self._state.holds.items() if window_in(name.name))
        return [hold for holds in dated for hold in holds if not hold.windows]

    def _date_by_its_name(self, fault: Breach | RootFault) -> None:
        """It was dated by its run, which would make a rerun of that day look like older data."""
        write = self._state.writes.get(fault.write or 0)
        if write and not write.nominal and (window := self._catalog.window(write)):
            fault.slot = window.start
