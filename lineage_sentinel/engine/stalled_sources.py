"""A table may come out short before its source's learned deadline. The source is then late now."""

from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise

from lineage_sentinel.checks import freshness
from lineage_sentinel.checks.landings.learned import LearnedCalendar, deadlines_of, learns_landings
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.incidents import Breach, Cause
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.sources import SourceWatch
from lineage_sentinel.model.time import Window, show_time
from lineage_sentinel.rootcause.thresholds import LOADED_READS


@dataclass
class StalledSources(UsesSnapshot):
    def behind(self, causes: list[Cause]) -> list[Breach]:
        """A breach for each source whose missing load would explain one of these causes."""
        found: dict[Name, Breach] = {}
        for cause in causes:
            if cause.write and cause.finding.fault is Fault.ROWS and (cause.finding.off or 0) < 0:
                for source in reads.tables_read(cause.dataset, self._graph):
                    if breach := self._missed(source, cause):
                        found.setdefault(source, breach)
        return list(found.values())

    def _missed(self, source: Name, short: Cause) -> Breach | None:
        watch, last = self._state.sources.get(source), self._graph.facts(source).fresh_at
        if watch is None or last is None or (source, freshness.KEY) in self._state.breaches:
            return None
        latest, now = self._history.latest(source), self._state.now
        is_seen = latest is not None and latest.job is None and not latest.errors
        if not is_seen or not learns_landings(source, self._catalog):
            return None
        calendar = deadlines_of(source, self._catalog)
        if isinstance(calendar, LearnedCalendar):
            if not calendar.is_past_its_time(now, last):
                return None
            finding = calendar.finding(Status.CRITICAL, last)
        elif short.finding.value == 0 and _has_stopped(watch):
            detail = f"last written {show_time(last, self._catalog.rules.zone)}, though it had"
            detail += f" new data for each of the {LOADED_READS} builds until then"
            finding = Finding(freshness.CHECK, Status.CRITICAL, Fault.LATE, detail=detail)
            finding.is_only_unusual = True
        else:
            return None
        finding.detail += f"; {short.dataset} has been built without it, and is short"
        return Breach(source, finding, now, window=Window(last + timedelta.resolution, now))


def _has_stopped(watch: SourceWatch) -> bool:
    """It had new data for each build, and then none."""
    loaded = [before != after for (_, before), (_, after) in pairwise(watch.builds)]
    return loaded[-LOADED_READS - 1 :] == [True] * LOADED_READS + [False]
