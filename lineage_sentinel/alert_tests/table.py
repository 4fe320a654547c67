"""The numbers and verdicts that a table would give, healthy or damaged."""

from datetime import datetime
from typing import Any

import msgspec

from lineage_sentinel.alert_tests.columns import SimulatedColumns
from lineage_sentinel.alert_tests.damage import Damage
from lineage_sentinel.config.checks import Rule
from lineage_sentinel.config.contracts import Contract
from lineage_sentinel.events.assertions import fault_of
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model import measurements
from lineage_sentinel.model.events import DatasetRef
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.measurements import (
    METADATA,
    SUITE,
    ColumnStats,
    Measurement,
    ProfileTask,
)
from lineage_sentinel.model.metadata import MetadataTask
from lineage_sentinel.model.names import Name

_OF_WRITES = (measurements.EVENTS, measurements.DBT_WRITTEN, measurements.DBT_TOTAL)
_SOME_ROWS = 10_000
_FEWEST_ROWS = 100  # with fewer, a share of them cannot be told apart from none


class SimulatedTable:
    """Its producer reports what it reported of its latest real writes, and no more."""

    def __init__(self, name: Name, real: Snapshot, damage: Damage | None = None) -> None:
        """Where its columns are unknown, it has those that `damage` will spoil."""
        self.name = name
        self.contract = contract = real.catalog.contract(name)
        seen: dict[str, Measurement] = {}
        for write in real.write_history.recent(name):
            seen |= write.measurements
        self._written = next((seen[source] for source in _OF_WRITES if source in seen), None)
        self._inspected = seen.get(measurements.INSPECTION)
        self.tests = seen[measurements.TESTS].verdicts if measurements.TESTS in seen else []
        counts = [given.rows for given in seen.values() if (given.rows or 0) >= _FEWEST_ROWS]
        expected = contract.volume and contract.volume.expected
        self._usual_rows = expected or next(iter(counts), None)
        stated = contract.null_rate.columns if contract.null_rate else {}
        self._usual_nulls = {k.lower(): v for k, v in stated.items() if isinstance(v, float)}
        measured = (taken.schema for taken in seen.values() if taken.schema)
        self.known_schema = real.graph.facts(name).schema or next(measured, {})
        assumed = dict.fromkeys(damage.columns if damage and contract.monitor else (), "")
        self._schema = _healthy_schema(self.known_schema or assumed, contract)
        self.columns = SimulatedColumns(name, real, self._schema or {"column": ""})

    def as_written(self, damage: Damage) -> DatasetRef:
        return self._reported(self._written, damage)

    def as_tested(self, damage: Damage) -> DatasetRef | None:
        if not self.tests and self._inspected is None:
            return None
        ref = self._reported(self._inspected, damage)
        for test in self.tests:
            fails = measurements.TESTS in damage.failing or self._fails(test, {}, damage)
            ref.verdicts += (_verdict(test, fails, mild=test.status is Status.WARN),)
        return ref

    def suite(
        self, expectations: list[dict[str, Any]], damage: Damage, at: datetime
    ) -> Measurement:
        result = Measurement(SUITE, at)
        for number, expectation in enumerate(expectations):
            kind, arguments = expectation["type"], expectation.get("kwargs", {})
            column = arguments.get("column") and str(arguments["column"])
            test = Finding(SUITE, Status.OK, fault_of(kind), column, f"{kind}#{number}")
            test.source = SUITE
            fails = SUITE in damage.failing or self._fails(test, arguments, damage)
            severity = str(expectation.get("severity") or arguments.get("severity")).lower()
            result.verdicts.append(_verdict(test, fails, mild=severity in ("warning", "info")))
        return result

    def profile(self, task: ProfileTask, damage: Damage, at: datetime) -> Measurement:
        rows, failing = self._rows(damage), damage.failing
        names = [*task.nulls, *task.summaries, *task.distinct, *task.large]
        names += [*task.buckets, *task.enumerations]
        if task.all_nulls:
            names += self._schema or damage.nulls
        result = Measurement(measurements.WAREHOUSE, at, rows, schema=self._columns(damage))
        result.columns = {name: self._stats(name, damage) for name in names}
        if task.monitored:
            self.columns.measure(result, damage)
        if task.key:
            result.duplicates = round(rows * (1 if "duplicates" in failing else damage.duplicated))
        orphans = rows if "references" in failing else 0
        result.orphans = {reference.name: orphans for reference in task.references}
        rules = self.contract.rules or ()
        result.rules = {rule.name: _rule_value(rule, "rules" in failing) for rule in rules}
        return result

    def metadata(self, task: MetadataTask, damage: Damage, at: datetime) -> Measurement:
        rows = self._rows(damage) if task.rows or task.count else None
        return Measurement(METADATA, at, rows, schema=self._columns(damage), is_total=True)

    def _reported(self, like: Measurement | None, damage: Damage) -> DatasetRef:
        if like is None:
            return DatasetRef(self.name)
        ref = DatasetRef(self.name, source=like.source)
        ref.rows = None if like.rows is None else self._rows(damage)
        ref.schema = like.schema and self._columns(damage)
        for name, real in like.columns.items():
            stats = self._stats(name, damage)
            given = (key for key in real.__struct_fields__ if getattr(real, key) not in (None, ()))
            ref.columns[name] = ColumnStats(**{key: getattr(stats, key) for key in given})
        return ref

    def _rows(self, damage: Damage) -> int:
        if "volume" in damage.failing:
            return 0
        rows = (self._usual_rows or _SOME_ROWS) * (1 - damage.missing)
        return round(rows / max(1 - damage.duplicated, 0.01))

    def _columns(self, damage: Damage) -> dict[str, str] | None:
        if "schema" in damage.failing:
            return {"renamed": ""}
        return {
            f"{name}_renamed" if name.lower() in damage.renamed else name: kind
            for name, kind in self._schema.items()
        } or None

    def _stats(self, column: str, damage: Damage) -> ColumnStats:
        rows, failing = self._rows(damage), damage.failing
        usual = self._usual_nulls.get(column.lower(), 0)
        share = 1 if "null_rate" in failing else damage.nulls.get(column.lower(), 0)
        level = 2 if "drift" in failing else 1
        return ColumnStats(
            nulls=round(rows * max(usual, share)),
            distinct=rows // level,
            mean=level,
            min=level,
            max=level,
            edges=(0,),
            buckets=(0, _SOME_ROWS) if "distribution" in failing else (_SOME_ROWS, 0),
            unlisted=0,
            large=_SOME_ROWS,
            large_floats=_SOME_ROWS if "precision" in failing else 0,
        )

    def _fails(self, test: Finding, arguments: dict[str, Any], damage: Damage) -> bool:
        mostly = arguments.get("mostly")
        tolerated = 1 - mostly if isinstance(mostly, int | float) else 0
        if test.fault is Fault.NULLS and "to_be_null" not in (test.name or ""):
            return damage.nulls.get((test.column or "").lower(), 0) > tolerated
        if test.fault is Fault.DUPLICATES:
            return damage.duplicated > tolerated
        if test.fault is Fault.ROWS and damage.missing:
            least = arguments.get("min_value")
            if self._usual_rows and isinstance(least, int | float):
                return self._rows(damage) < least
            return True
        return False


def _verdict(test: Finding, fails: bool, *, mild: bool) -> Finding:
    status = Status.OK if not fails else Status.WARN if mild else Status.CRITICAL
    detail = "failed" if fails else ""
    return msgspec.structs.replace(test, status=status, value=None, detail=detail, shared=False)


def _healthy_schema(known: dict[str, str], contract: Contract) -> dict[str, str]:
    """With what the contract declares, which a healthy table has."""
    promise = contract.schema
    if promise is None:
        return known
    named = dict.fromkeys((*promise.required, *promise.values), "") | promise.columns
    lowered = {name.lower() for name in named}
    kept = {name: kind for name, kind in known.items() if name.lower() not in lowered}
    return kept | named or {"column": ""}


def _rule_value(rule: Rule, fails: bool) -> float:
    lows = [bound for bound in (rule.min, rule.warn_min) if bound is not None]
    highs = [bound for bound in (rule.max, rule.warn_max) if bound is not None]
    if not fails:
        return lows[-1] if lows else highs[-1]
    if rule.min is not None or (lows and rule.max is None):
        return lows[0] - abs(lows[0]) - 1
    return highs[0] + abs(highs[0]) + 1
