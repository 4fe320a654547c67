"""Breaks each check of each contract in turn, and finds names that no longer stand for anything."""

from collections import Counter
from collections.abc import Iterable, Iterator

from lineage_sentinel.alert_tests.damage import Damage
from lineage_sentinel.alert_tests.playback import Alarm, Performance, Troupe
from lineage_sentinel.alert_tests.results import Result, describe
from lineage_sentinel.alert_tests.table import SimulatedTable
from lineage_sentinel.alerting.routing import CONSOLE, routes, team_of
from lineage_sentinel.checks.registry import promised_checks
from lineage_sentinel.config.matching import Index, Pattern
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.findings import Finding, Status
from lineage_sentinel.model.measurements import SUITE, TESTS
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Tier

FRESHNESS = "freshness"


def sweep(troupe: Troupe) -> Iterator[Result]:
    real = troupe.view.snapshot
    datasets = sorted(name for name in real.graph.datasets if _exists(name, real))
    yield from _missing(datasets, real)
    tiers = {
        name: min(consumer.tier for consumer in readers)
        for name in datasets
        if (readers := real.catalog.readers(name))
    }
    namesakes = Counter(name.name for name in datasets)
    for dataset in datasets:
        label = f"{dataset} in {dataset.namespace}" if namesakes[dataset.name] > 1 else dataset.name
        checks = _checks(troupe.table(dataset))
        lineage = _lineage(dataset, tiers, real) if checks else {}
        for check in checks:
            damage = Damage(late=True) if check == FRESHNESS else Damage(failing={check})
            outcome = Performance(troupe, {dataset: damage}, [dataset], lineage).play()
            said = "test" if check == TESTS else check
            findings = [f for name, f in outcome.findings if name == dataset and f.check == said]
            yield _judged(f"{label}: {check}", dataset, findings, outcome.alarms, real)


def _checks(table: SimulatedTable) -> list[str]:
    contract = table.contract
    checks = [FRESHNESS] * bool(contract.freshness)
    checks += [check.name for check, _ in promised_checks(contract)]
    return checks + [SUITE] * bool(contract.suite) + [TESTS] * bool(contract.tests and table.tests)


def _lineage(dataset: Name, tiers: dict[Name, Tier], real: Snapshot) -> dict[Name, list[Name]]:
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
    if any(_reach_someone(alarm.receivers, rules) for alarm in alarms):
        return Result(name, "passed", alarms=alarms)
    if alarms:
        return Result(name, "failed", [f"console only: {describe(alarms[-1])}"], alarms)
    breached = any(finding.is_breach for finding in off)
    why = f"it is a P3, at tier {real.catalog.tier(dataset)}" if breached else "it only ever warns"
    team = routes(team_of(dataset, real.catalog), rules)
    if _reach_someone(team.digest or team.ticket, rules):
        return Result(name, "digest", [f"digest only: {why}"])
    return Result(name, "failed", [f"digest only, and that goes only to the console: {why}"])


def _reach_someone(receivers: Iterable[str], rules: Rules) -> bool:
    return any(kind and kind.type != CONSOLE for kind in map(rules.receivers.get, receivers))


def _exists(dataset: Name, real: Snapshot) -> bool:
    """A contract that gives a namespace puts its dataset in the graph, be it there or not."""
    graph, promise = real.graph, real.catalog.contract(dataset).freshness
    facts = graph.facts(dataset)
    is_named = facts.stated or graph.writers(dataset) or graph.children_ever(dataset)
    is_measured = real.write_history.recent(dataset) or (promise and promise.column)
    return bool(is_named or is_measured) and not facts.is_dropped


def _missing(datasets: list[Name], real: Snapshot) -> Iterator[Result]:
    rules = real.catalog.rules
    named = [("a contract", Pattern(entry.name, entry.namespace)) for entry in rules.datasets]
    named += [
        (f"consumer {consumer.name}", read)
        for consumer in rules.consumers
        for read in consumer.patterns
    ]
    index = Index((pattern for _, pattern in named), rules.aliases)
    found = {at for name in datasets for at in index.find(real.graph.spellings(name))}
    for by, pattern in dict.fromkeys(one for at, one in enumerate(named) if at not in found):
        where = f" in {pattern.namespace}" if pattern.namespace else ""
        why = "no such dataset: it was dropped, or no event has named it"
        yield Result(f"{pattern.name}{where}: named by {by}", "failed", [why])
