"""Declared columns, types, required columns and enumerations; else drift from the last schema."""

import re
from collections.abc import Iterator

from lineage_sentinel.checks.check import Check, CheckInput, is_same_family, verdict
from lineage_sentinel.config.checks import Schema
from lineage_sentinel.lineage.columns import columns_read
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.measurements import Measurement, ProfileTask
from lineage_sentinel.model.severity import AlertClass

_STRUCT = re.compile(r"\b(struct|row|record|object)\b", re.IGNORECASE)
_LIST = re.compile(r"^(array|(large_)?list)\b|\]$", re.IGNORECASE)


def judge(settings: Schema, given: CheckInput) -> Iterator[Finding]:
    if given.measurement.schema:
        yield _shape(settings, given, given.measurement.schema)
    for column in settings.required:
        finding = Finding(CHECK.name, Status.OK, Fault.NULLS, column, "required")
        yield from _counted(finding, given, "nulls", "are null, and none may be")
    for column, allowed in settings.values.items():
        finding = Finding(CHECK.name, Status.OK, Fault.VALUES, column, "values")
        yield from _counted(finding, given, "unlisted", f"are not one of {', '.join(allowed[:8])}")


def _shape(settings: Schema, given: CheckInput, columns: dict[str, str]) -> Finding:
    finding = Finding(CHECK.name, Status.OK, Fault.SCHEMA)
    last = given.baseline.schema
    if columns == last and not (settings.columns or settings.required or settings.values):
        return finding
    seen = {name.lower(): kind for name, kind in columns.items()}
    declared = dict.fromkeys((*settings.required, *settings.values), "any") | settings.columns
    promised = {name.lower(): kind for name, kind in declared.items()}
    known = {name.lower(): kind for name, kind in (last or {}).items()}
    expected = promised if settings.columns else known | {k: known.get(k, "") for k in promised}
    broken = {name: f"{name} is gone" for name in expected if name not in seen}
    structs = _with_fields(seen)
    for name, kind in expected.items():
        is_told_by_fields = (
            name in structs and _STRUCT.search(kind) and _is_list(kind) == _is_list(seen[name])
        )
        if name in seen and not is_told_by_fields and not is_same_family(kind, seen[name]):
            broken[name] = f"{name} is {seen[name]}, not {kind}"
    # The last schema may have given a struct without listing its fields.
    unlisted = tuple(f"{name}." for name in structs & known.keys() - _with_fields(known))
    new = (name for name in seen if name not in known | promised and not name.startswith(unlisted))
    added = [f"{name} is new" for name in new if known]
    if broken:
        finding.harmless = promised.keys().isdisjoint(broken) and not _is_used(given, set(broken))
        return verdict(finding, Status.CRITICAL, "; ".join([*broken.values(), *added][:10]))
    if added:
        return verdict(finding, Status.WARN, "; ".join(added[:10]))
    if not known and not settings.columns:
        return verdict(finding, Status.LEARNING, "no earlier schema to compare with")
    return finding


def _is_list(kind: str) -> bool:
    return bool(_LIST.search(kind))


def _with_fields(columns: dict[str, str]) -> set[str]:
    """The columns whose nested fields are listed too, as address.city is."""
    return {name.rpartition(".")[0] for name in columns} & columns.keys()


def _is_used(given: CheckInput, columns: set[str]) -> bool:
    """Unless lineage shows that nothing reads a column, something may."""
    graph = given.catalog.graph
    # To read a struct is to read its fields.
    columns = columns | {name.partition(".")[0] for name in columns}
    for child in graph.children(given.dataset):
        read = columns_read(child, given.dataset, graph)
        if read is None or read & columns:
            return True
    return bool(given.catalog.readers(given.dataset))


def _counted(finding: Finding, given: CheckInput, counter: str, words: str) -> list[Finding]:
    count: int | None = getattr(given.column(finding.column or ""), counter, None)
    rows = given.measurement.rows
    if count is None or not rows:
        return given.unmeasured(finding)
    finding.value = count
    status = Status.CRITICAL if count else Status.OK
    return [verdict(finding, status, f"{count:,} of {rows:,} values {words}")]


def ask(settings: Schema, task: ProfileTask, *_: object) -> None:
    task.nulls += settings.required
    task.enumerations = dict(settings.values)


def learn(_: Schema, given: CheckInput, finding: Finding) -> None:
    if finding.fault is Fault.SCHEMA:
        given.baseline.schema = given.measurement.schema


def is_met_by(settings: Schema, measurement: Measurement) -> bool:
    return bool(measurement.schema) and not settings.required and not settings.values


CHECK: Check[Schema] = Check(
    "schema",
    AlertClass.CONTRACT,
    judge,
    ask,
    explain=lambda _: "the columns are as expected",
    learn=learn,
    accept=learn,
    is_met_by=is_met_by,
    unpromised=Schema(),
    learns_warnings=True,
)
