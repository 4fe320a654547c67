"""Ids that have been through a float64, which rounds whole numbers beyond 2^53."""

from collections.abc import Iterator

from lineage_sentinel.checks.check import Check, CheckInput, family, percent, verdict
from lineage_sentinel.config.checks import Precision
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.measurements import WAREHOUSE, ProfileTask
from lineage_sentinel.model.severity import AlertClass


def judge(settings: Precision, given: CheckInput) -> Iterator[Finding]:
    types = {name.lower(): kind for name, kind in (given.measurement.schema or {}).items()}
    for column in settings.columns:
        finding = Finding(CHECK.name, Status.OK, Fault.PRECISION, column)
        kind, stats = types.get(column.lower(), ""), given.column(column)
        if family(kind) == "float":
            yield verdict(finding, Status.CRITICAL, f"its type is {kind}, which rounds large ids")
        elif stats is not None and stats.large is not None and given.measurement.rows:
            yield _judged(finding, stats.large, stats.large_floats or 0, settings, given)
        elif given.measurement.source == WAREHOUSE:
            yield from given.unmeasured(finding)
        elif kind and not _can_be_counted(given):
            yield verdict(finding, Status.OK, f"its type is {kind}; no warehouse reads its values")


def _can_be_counted(given: CheckInput) -> bool:
    catalog = given.catalog
    namespaces = {name.namespace for name in catalog.graph.spellings(given.dataset)}
    return catalog.state.head.live and not namespaces.isdisjoint(catalog.rules.warehouses)


def _judged(
    finding: Finding, large: int, floats: int, settings: Precision, given: CheckInput
) -> Finding:
    detail = f"{floats:,} of {large:,} ids beyond 2^53 are numbers that a float64 can hold"
    if large < settings.fewest:
        return verdict(finding, Status.OK, detail if large else "no id is beyond 2^53")
    share = finding.value = floats / large
    usual = finding.baseline = given.baseline.float_shares.get(finding.column or "")
    if usual is None:
        return verdict(finding, Status.CRITICAL if floats == large else Status.OK, detail)
    # Some id schemes end in zero bits by design, so a part is judged only against its history.
    chance = 6 * (max(usual * (1 - usual), 1 / large) / large) ** 0.5
    finding.critical = max(settings.critical, chance, usual / 2)
    rounded = share - usual > finding.critical or (floats == large and usual**large < 1e-6)
    status = Status.CRITICAL if rounded else Status.OK
    return verdict(finding, status, f"{detail}; {percent(usual)} is usual")


def ask(settings: Precision, task: ProfileTask, *_: object) -> None:
    task.large += settings.columns


def learn(_: Precision, given: CheckInput, finding: Finding) -> None:
    if finding.column and finding.value is not None:
        given.baseline.float_shares[finding.column] = finding.value


CHECK: Check[Precision] = Check(
    "precision", AlertClass.CONTRACT, judge, ask, learn=learn, accept=learn
)
