"""The share of rows whose key matches no row of a parent."""

from collections.abc import Iterator

from lineage_sentinel.checks.check import Check, CheckInput, graded, percent, thresholds, verdict
from lineage_sentinel.config.checks import Reference
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.measurements import ProfileTask, ReferenceTask
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import AlertClass


def judge(references: tuple[Reference, ...], case: CheckInput) -> Iterator[Finding]:
    rows = case.measurement.rows
    for one in references:
        finding = Finding(CHECK.name, Status.OK, Fault.REFERENCES, one.column, _name(one))
        finding.warn, finding.critical = one.warn, one.critical
        orphans = case.measurement.orphans.get(_name(one))
        if not rows or orphans is None:
            yield from case.unmeasured(finding, f"reference {_name(one)}")
            continue
        finding.value = finding.off = orphans / rows
        detail = (
            f"{orphans:,} of {rows:,} rows ({percent(finding.value)}) match nothing in {one.to} "
            f"({thresholds(finding)})"
        )
        yield verdict(finding, graded(finding.value, one.warn, one.critical), detail)


def ask(
    references: tuple[Reference, ...], task: ProfileTask, dataset: Name, catalog: Catalog
) -> None:
    for one in references:
        parent = Name(dataset.namespace, one.to)
        table = catalog.contract(catalog.graph.canonical(parent)).table
        key = one.key or one.column
        task.references.append(ReferenceTask(_name(one), one.column, parent, table, key))


def _name(reference: Reference) -> str:
    return f"{reference.column} to {reference.to}"


CHECK: Check[tuple[Reference, ...]] = Check(
    "references", AlertClass.CONTRACT, judge, ask, repeats=True
)
