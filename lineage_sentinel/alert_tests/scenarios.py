"""Runs one of the project's scenarios, and compares what was sent with what it expects."""

from collections.abc import Iterator

from lineage_sentinel.alert_tests.damage import Damage, Damages, reachable, spread
from lineage_sentinel.alert_tests.playback import Alarm, Simulation
from lineage_sentinel.alert_tests.results import Result, describe
from lineage_sentinel.alert_tests.table import SimulatedTable
from lineage_sentinel.config.problems import did_you_mean
from lineage_sentinel.config.scenarios import Expected, FaultKind, Injection, Placed
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.findings import Metric
from lineage_sentinel.model.measurements import SUITE, TESTS
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.notifications import Kind
from lineage_sentinel.store.view import View

_METRICS = {
    FaultKind.BLANKS: Metric.BLANKS,
    FaultKind.ZEROS: Metric.ZEROS,
    FaultKind.WRONG_UNITS: Metric.SIZE,
    FaultKind.NEW_VALUES: Metric.NEW_VALUES,
    FaultKind.BAD_TIMES: Metric.EPOCH,
}


def run_scenario(view: View, placed: Placed) -> Result:
    scenario, graph = placed.scenario, view.graph
    result = Result(scenario.name, "failed", file=placed.file, line=placed.line)
    injected: Damages = {}
    try:
        for fault in scenario.faults:
            dataset = view.dataset(fault.dataset, fault.namespace)
            _inject(fault, dataset, injected.setdefault(dataset, Damage()), view)
        wanted = [(view.dataset(page.root, page.namespace), page) for page in scenario.expect]
    except UsageError as error:
        # A fault that cannot happen must not pass for one that pages nobody.
        result.reasons = [str(error).replace("--namespace", "`namespace`")]
        return result
    damages = spread(injected, graph)
    parents = {name: graph.parents(name) for name in sorted(reachable(damages, graph.parents))}
    result.alarms = Simulation(view, damages, parents, parents).play().alarms
    result.reasons = list(_differences(wanted, result.alarms))
    result.status = "failed" if result.reasons else "passed"
    return result


def _inject(fault: Injection, dataset: Name, damage: Damage, view: View) -> None:
    graph, table = view.graph, SimulatedTable(dataset, view.snapshot)
    if graph.facts(dataset).is_dropped:
        raise UsageError(f"{dataset} has been dropped")
    match fault.fault:
        case FaultKind.LATE:
            damage.late = True
        case FaultKind.FAILED_JOB:
            if graph.producer(dataset) is None:
                raise UsageError(f"no job is known to write {dataset}")
            damage.job_fails = True
        case FaultKind.MISSING_ROWS:
            damage.missing = fault.share
        case FaultKind.DUPLICATES:
            damage.duplicated = fault.share
        case FaultKind.FAILED_SUITE:
            if not table.contract.suite:
                raise UsageError(f"{dataset} has no suite")
            damage.failing.add(SUITE)
        case FaultKind.FAILED_TESTS:
            if not table.tests:
                raise UsageError(f"no event has reported a test of {dataset}")
            damage.failing.add(TESTS)
        case _:
            _spoil(fault, _column(fault.column or "", table), table, damage)


def _spoil(fault: Injection, column: str, table: SimulatedTable, damage: Damage) -> None:
    kind = fault.fault
    if kind is FaultKind.NULLS:
        damage.nulls[column] = fault.share
    elif kind is FaultKind.RENAMED_COLUMN:
        damage.renamed.add(column)
    elif table.columns.can_have(_METRICS[kind], column):
        share = 1 if kind is FaultKind.WRONG_UNITS else fault.share
        damage.cells.setdefault(_METRICS[kind], {})[column] = share
    else:
        raise UsageError(f"{kind} is not a fault that {column} of {table.name} can have")


def _column(given: str, table: SimulatedTable) -> str:
    column, known = given.lower(), [name.lower() for name in table.known_schema]
    if known and column not in known:
        raise UsageError(f"{table.name} has no column {given}{did_you_mean(column, known)}")
    return column


def _differences(wanted: list[tuple[Name, Expected]], alarms: list[Alarm]) -> Iterator[str]:
    """A ticket that is not listed wakes nobody, and fails no test."""
    left, unmet = list(alarms), []
    for root, expected in wanted:
        rooted = (alarm for alarm in left if alarm.notification.root == root)
        if match := next((alarm for alarm in rooted if not _mismatches(expected, alarm)), None):
            left.remove(match)
        else:
            unmet.append((root, expected))
    for root, expected in unmet:
        if near := [alarm for alarm in left if alarm.notification.root == root]:
            left.remove(near[-1])
            yield f"{root}: {'; '.join(_mismatches(expected, near[-1]))}"
        else:
            sent = ", ".join(map(describe, alarms)) or "nothing"
            yield f"expected a {expected.severity} for {root}, and got {sent}"
    for alarm in left:
        if alarm.notification.kind is Kind.PAGE:
            yield f"did not expect {describe(alarm)}"


def _mismatches(expected: Expected, alarm: Alarm) -> list[str]:
    keys = ("severity", "team", "runbook")
    pairs = ((key, getattr(expected, key), getattr(alarm.notification, key)) for key in keys)
    return [
        f"expected {key} {wanted}, and got {sent or 'none'}"
        for key, wanted, sent in pairs
        if wanted is not None and wanted != sent
    ]
