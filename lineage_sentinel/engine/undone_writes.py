"""Runs that write nothing and undo what was written: they clear rows, or roll a table back."""

from copy import deepcopy
from dataclasses import dataclass
from datetime import datetime

from lineage_sentinel.engine.deadlines import Deadlines
from lineage_sentinel.engine.judging import Judging
from lineage_sentinel.lineage import staging
from lineage_sentinel.lineage.runs import AttemptReport
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.lineage.updater import LineageUpdater
from lineage_sentinel.model.dated_names import is_dated
from lineage_sentinel.model.names import Name


@dataclass
class UndoneWrites(UsesSnapshot):
    _updater: LineageUpdater
    _judging: Judging
    _deadlines: Deadlines

    def completed(self, attempt: AttemptReport) -> None:
        for ref in attempt.said.outputs:
            if ref.emptied and ref.untouched and not is_dated(ref.name.name):
                # From its start, as another run within it may be the one that reports the load.
                self._updater.emptied(ref.name, attempt.started)
                self._deadlines.emptied(self._graph.canonical(ref.name))
            elif ref.deleted_from and ref.untouched:
                window = ref.window or attempt.said.nominal_window
                self._updater.cleared(ref.name, window, attempt.started)
            elif attempt.ended and staging.is_rollback(ref, attempt.said):
                self._rolled_back(ref.name, attempt.ended)

    def _rolled_back(self, name: Name, at: datetime) -> None:
        """The copy is taken to be the write before the last. That is enough to hold it if it
        was bad, but not to clear it if it was good."""
        last = self._history.latest(self._graph.canonical(name))
        back = self._history.previous(last) if last and last.at < at else None
        if back is not None and back.breaches and back.released_by is None:
            write = self._judging.imply(name, at, back)
            write.measurements, write.learned = deepcopy(back.measurements), True
            self._judging.judge(write)
