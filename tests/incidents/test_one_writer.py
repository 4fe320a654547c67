"""Only `incidents/` changes incidents and breaches, and `rootcause/` changes nothing."""

import ast
from pathlib import Path

import lineage_sentinel
from lineage_sentinel.rootcause.explain import explain
from lineage_sentinel.rootcause.explanation import RootSearch
from lineage_sentinel.rootcause.job_progress import JobProgress
from lineage_sentinel.rootcause.probes import probes_wanted
from tests.support.world import NAMESPACE, day, name, project

SOURCE = Path(lineage_sentinel.__file__).parent
WRITING = {"add", "save", "drop", "retire", "withdraw"}


def writes_in(code):
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Attribute):
            owner = getattr(node.value, "attr", None)
            is_save = owner in ("incidents", "breaches") and node.attr in WRITING
            is_set = isinstance(node.ctx, ast.Store) and getattr(node.value, "id", "") == "incident"
            if is_save or is_set:
                yield ast.unparse(node)


def test_each_way_of_writing_is_seen():
    code = "state.incidents.save(a); state.breaches.drop(b); incident.team = c; d = incident.root"
    assert len(list(writes_in(code))) == 3


def test_no_other_package_of_the_core_writes_them():
    packages = ("lineage", "checks", "quarantine", "rootcause", "alerting", "backfill", "engine")
    files = [file for package in packages for file in (SOURCE / package).rglob("*.py")]
    assert [found for file in files for found in writes_in(file.read_text("utf-8"))] == []


def test_explaining_a_breach_says_what_to_measure_and_changes_nothing(world):
    contract = {"name": "mart", "volume": {"expected": 1000}}
    platform = world(project(contract, warehouses=[NAMESPACE]))
    platform.run("mart", ["source"], window=day(0), rows=10)
    snapshot = platform.view.snapshot
    state = snapshot.state
    state.head.live = True
    (breach,) = state.breaches.values()

    with state.read_only():
        explanation = explain(breach, RootSearch(snapshot, JobProgress(snapshot)))
        probes = probes_wanted(breach, explanation, snapshot)

    assert [(cause.dataset, cause.unconfirmed) for cause in explanation.causes] == [
        (name("mart"), True)
    ]
    assert [probe.dataset for probe in probes] == [name("source")]
    assert (state.effects.requests, state.writes.changed) == ([], {})
