"""Reads what a batch of the log has changed, and says what a catalogue should be told of it.

It runs after the engine and not in it, so that a bug here sets no entry aside.
"""

from lineage_sentinel.engine.catalogue.backfills import BackfillReports
from lineage_sentinel.engine.catalogue.findings import FindingReports
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.catalogue import RunReport
from lineage_sentinel.model.events import EventType


class Reporter:
    def __init__(self, snapshot: Snapshot) -> None:
        self._head = snapshot.state.head
        self._backfills = BackfillReports(snapshot)
        self._findings = FindingReports(snapshot)

    def reports(self) -> list[RunReport]:
        """Call it once for each batch, before the commit."""
        if not self._head.live:
            return []
        runs = self._backfills.reports()
        if self._head.shadow:
            return runs  # only the ends of runs that began before it
        # To Marquez an output is a new version of its dataset, which has yet to be given verdicts.
        ended = (run for run in runs if EventType.START not in run.states)
        rewritten = [output.dataset for run in ended for output in run.outputs]
        return runs + self._findings.reports(again=rewritten)
