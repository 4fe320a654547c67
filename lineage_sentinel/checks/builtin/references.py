"""The share of rows whose key matches no row of a parent."""

from collections.abc import Iterator

from lineage_sentinel.checks.check import Check, CheckInput, share_verdict
from lineage_sentinel.config.checks import Reference
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.measurements import ProfileTask, ReferenceTask
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import AlertClass

References = tuple[Reference, ...]


def judge(references: References, given: CheckInput) -> Iterator[Finding]:
    rows = given.measurement.rows
    for reference in references:
        finding = Finding(CHECK.name, Status.OK, Fault.REFERENCES, reference.column, reference.name)
        finding.warn, finding.critical = reference.warn, reference.critical
        orphans = given.measurement.orphans.get(reference.name)
        if not rows or orphans is None:
            yield from given.unmeasured(finding, f"reference {reference.name}")
        else:
            yield share_verdict(finding, orphans, rows, f"match nothing in {reference.to}")


def ask(references: References, task: ProfileTask, dataset: Name, catalog: Catalog) -> None:
    for reference in references:
        parent = Name(dataset.namespace, reference.to)
        table = catalog.contract(catalog.graph.canonical(parent)).table
        key = reference.key or reference.column
        task.references.append(ReferenceTask(reference.name, reference.column, parent, table, key))


CHECK: Check[References] = Check("references", AlertClass.CONTRACT, judge, ask, repeats=True)
