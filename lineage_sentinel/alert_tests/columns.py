"""The numbers that `monitor: auto` would read in a table's columns, healthy or damaged."""

import math
from collections.abc import Iterator
from copy import copy

from lineage_sentinel.alert_tests.damage import Damage
from lineage_sentinel.checks.check import family
from lineage_sentinel.checks.monitor.judge import is_stated
from lineage_sentinel.checks.monitor.metrics import COUNTED
from lineage_sentinel.config.contracts import Contract
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.findings import Metric
from lineage_sentinel.model.measurements import WAREHOUSE, ColumnStats, Measurement
from lineage_sentinel.model.names import Name

_ROWS = 1000  # of a table that has never been measured
_WRONG_BY = math.log(100)
# The field that shows each fault of one column.
_FIELDS: dict[Metric, str] = {
    **{metric: field for metric, field in COUNTED.items() if metric is not Metric.REPEATS},
    Metric.SIZE: "size",
    Metric.NEW_VALUES: "values",
    Metric.GAP: "last",
}


class SimulatedColumns:
    """As the last good write measured them, or else as their types suggest."""

    def __init__(self, name: Name, real: Snapshot, schema: dict[str, str]) -> None:
        good = (write for write in reversed(real.write_history.recent(name)) if not write.breaches)
        scans = (write.measurements.get(WAREHOUSE) for write in good)
        scan = next((s for s in scans if s and s.rows and s.labels and s.columns), None)
        self._rows = scan.rows if scan and scan.rows else _ROWS
        self._healthy = scan.columns if scan else {c: _of_type(schema[c]) for c in schema}
        self._is_known = scan is not None or any(schema.values())

    def can_have(self, metric: Metric, column: str) -> bool:
        """`column` is in lower case."""
        named = [stats for name, stats in self._healthy.items() if name.lower() == column]
        return not (named and self._is_known) or _shows(named[0], metric)

    def faults(self, contract: Contract) -> Iterator[tuple[Metric, Damage]]:
        """One for each way in which the monitor watches it, in the column least used to that."""
        if not is_stated(contract, Metric.REPEATS, None):
            yield Metric.REPEATS, Damage(duplicated=0.5)
        for metric in _FIELDS:
            watched = [
                (getattr(stats, COUNTED[metric]) if metric in COUNTED else 0, name.lower())
                for name, stats in self._healthy.items()
                if _shows(stats, metric) and not is_stated(contract, metric, name)
            ]
            usual, column = min(watched, default=(self._rows, ""))
            if usual > self._rows / 2:
                continue
            shares = {column: 0.5 if metric is Metric.GAP else 1}
            is_nulls = metric is Metric.NULLS
            yield metric, Damage(nulls=shares) if is_nulls else Damage(cells={metric: shares})

    def measure(self, result: Measurement, damage: Damage) -> None:
        """Adds to a profile."""
        rows = result.rows or 0
        result.labels, result.repeats = "made up", round(rows * damage.duplicated)
        for name in self._healthy:
            if name.lower() not in damage.renamed and "schema" not in damage.failing:
                stats = result.columns.setdefault(name, ColumnStats())
                self._fill(stats, name, rows, damage)

    def _fill(self, stats: ColumnStats, name: str, rows: int, damage: Damage) -> None:
        healthy, scale = self._healthy[name], rows / self._rows
        shares = {metric: by.get(name.lower(), 0) for metric, by in damage.cells.items()}
        shares |= {Metric.NULLS: damage.nulls.get(name.lower(), 0)}
        shares |= {Metric.REPEATS: damage.duplicated}
        for metric, field in COUNTED.items():
            usual = getattr(healthy, field)
            if usual is not None and getattr(stats, field) is None:
                setattr(stats, field, round(max(usual * scale, rows * shares.get(metric, 0))))
        if healthy.size is not None:
            stats.size = healthy.size + _WRONG_BY * shares.get(Metric.SIZE, 0)
        stats.scatter, stats.first = healthy.scatter, healthy.first
        if healthy.last is not None:
            stats.last = healthy.last * (1 - shares.get(Metric.GAP, 0))
        stats.values = copy(healthy.values)
        if healthy.values:
            new, filled = shares.get(Metric.NEW_VALUES, 0), rows - (stats.nulls or 0)
            kept = (1 - new) * filled / max(self._rows - (healthy.nulls or 0), 1)
            counts = {label: round(count * kept) for label, count in healthy.values.items()}
            counts["a new value"] = round(new * filled)
            stats.values = {label: count for label, count in counts.items() if count}


def _shows(stats: ColumnStats, metric: Metric) -> bool:
    return getattr(stats, _FIELDS[metric]) not in (None, {})


def _of_type(type_name: str) -> ColumnStats:
    """A column of no known type may hold anything."""
    stats, kind = ColumnStats(nulls=0), family(type_name)
    if kind in ("integer", "float", "decimal", "", "any"):
        stats.zeros, stats.size, stats.scatter = 0, 3, 1
        stats.nans = None if kind == "integer" else 0
    if kind in ("text", "", "any"):
        stats.blanks = 0
    if kind in ("text", "boolean", "", "any"):
        stats.values = {"one": _ROWS // 2, "other": _ROWS // 2}
    if kind in ("date", "timestamp", "", "any"):
        stats.epoch = 0
    return stats
