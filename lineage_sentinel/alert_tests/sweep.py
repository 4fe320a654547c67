"""Breaks each check of each contract in turn, and finds names that no longer stand for anything."""

from collections import Counter
from collections.abc import Iterator

from lineage_sentinel.alert_tests.damage import Damage
from lineage_sentinel.alert_tests.playback import Alarm, Simulation
from lineage_sentinel.alert_tests.results import Result, describe
from lineage_sentinel.alert_tests.sandbox import Parents
from lineage_sentinel.alert_tests.table import SimulatedTable
from lineage_sentinel.alerting.routing import routes, team_of
from lineage_sentinel.checks.registry import CHECKS
from lineage_sentinel.config.matching import Index
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.findings import MONITOR, Finding, Status
from lineage_sentinel.model.measurements import SUITE, TESTS
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Tier
from lineage_sentinel.reports.watching import Watching, checks_wanted
from lineage_sentinel.store.view import View

FRESHNESS = "freshness"


def sweep(view: View) -> Iterator[Result]:
    real = view.snapshot
    datasets = sorted(name for name in real.graph.datasets if _exists(name, real))
    yield from _missing(datasets, real)
    readers = {name: real.catalog.readers(name) for name in datasets}
    tiers = {name: min(reader.tier for reader in found) for name, found in readers.items() if found}
    namesakes = Counter(name.name for name in datasets)
    for dataset in datasets:
        label = f"{dataset} in {dataset.namespace}" if namesakes[dataset.name] > 1 else dataset.name
        cases = list(_cases(SimulatedTable(dataset, real), Watching(real, dataset)))
        lineage = _lineage(dataset, tiers, real) if cases else {}
        for case, check, damage in cases:
            outcome = Simulation(view, {dataset: damage}, [dataset], lineage).play()
            findings = [f for name, f in outcome.findings if name == dataset and f.check == check]
            yield _judged(f"{label}: {case}", dataset, findings, outcome.alarms, real)


def _cases(table: SimulatedTable, watching: Watching) -> Iterator[tuple[str, str, Damage]]:
    """Each with its name, and the check that should find it."""
    contract = table.contract
    for check in (FRESHNESS, *CHECKS, SUITE):
        if check == MONITOR or check not in checks_wanted(contract):
            continue
        # What a monitor brings and cannot measure, nobody has asked for.
        if check == FRESHNESS and (contract.freshness or watching.can_learn_landings):
            yield check, check, Damage(late=True)
        elif check != FRESHNESS and (not contract.monitors(check) or watching.can_run(check)):
            yield check, check, Damage(failing={check})
    if contract.monitor == "auto" and not (watching.is_stored and watching.can_run(MONITOR)):
        yield MONITOR, MONITOR, Damage(duplicated=0.5)
    elif contract.monitor == "auto":
        for metric, damage in table.columns.faults(contract):
            yield f"{MONITOR} ({metric})", MONITOR, damage
    if contract.tests and table.tests:
        yield TESTS, "test", Damage(failing={TESTS})


def _lineage(dataset: Name, tiers: dict[Name, Tier], real: Snapshot) -> Parents:
    """The fault goes no further, so all that matters below it is the reader that sets its tier."""
    below = real.graph.downstream(dataset)
    reader = min(below & tiers.keys() or below, key=lambda n: (tiers.get(n, ""), n), default=None)
    return {dataset: []} | ({reader: [dataset]} if reader else {})


def _judged(
    name: str, dataset: Name, findings: list[Finding], alarms: list[Alarm], real: Snapshot
) -> Result:
    rules, off = real.catalog.rules, [finding for finding in findings if finding.is_off]
    if not off:
        errors = (finding.detail for finding in findings if finding.status is Status.ERROR)
        why = next(errors, "neither its events nor a warehouse would show the fault")
        return Result(name, "failed", [f"reaches nobody: {why}"])
    if any(rules.reach_someone(alarm.receivers) for alarm in alarms):
        return Result(name, "passed", alarms=alarms)
    if alarms:
        return Result(name, "failed", [f"console only: {describe(alarms[-1])}"], alarms)
    breached = any(finding.is_breach for finding in off)
    why = f"it is a P3, at tier {real.catalog.tier(dataset)}" if breached else "it only ever warns"
    team = routes(team_of(dataset, real.catalog), rules)
    if rules.reach_someone(team.digest or team.ticket):
        return Result(name, "digest", [f"digest only: {why}"])
    return Result(name, "failed", [f"digest only, and that goes only to the console: {why}"])


def _exists(dataset: Name, real: Snapshot) -> bool:
    """A contract that gives a namespace puts its dataset in the graph, whether it exists or not."""
    graph, promise = real.graph, real.catalog.contract(dataset).freshness
    facts = graph.facts(dataset)
    is_named = facts.stated or graph.writers(dataset) or graph.children_ever(dataset)
    is_measured = real.write_history.recent(dataset) or (promise and promise.column)
    return bool(is_named or is_measured) and not facts.is_dropped


def _missing(datasets: list[Name], real: Snapshot) -> Iterator[Result]:
    rules = real.catalog.rules
    named = [("a contract", entry.pattern) for entry in rules.datasets]
    for consumer in rules.consumers:
        named += [(f"consumer {consumer.name}", read) for read in consumer.patterns]
    spellings = [name for dataset in datasets for name in real.graph.spellings(dataset)]
    unmatched = Index((pattern for _, pattern in named), rules.aliases).unmatched(spellings)
    for by, pattern in dict.fromkeys(pair for pair in named if pair[1] in unmatched):
        where = f" in {pattern.namespace}" if pattern.namespace else ""
        why = "no such dataset: it was dropped, or no event has named it"
        yield Result(f"{pattern.name}{where}: named by {by}", "failed", [why])
