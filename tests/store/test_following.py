"""A copy that follows the store is the same as one that is loaded afresh."""

import random
from datetime import timedelta

import pytest

from lineage_sentinel.model.commands import Acknowledge, AddSilence, EndSilence, Resolve
from lineage_sentinel.store import commits, following, tables
from lineage_sentinel.store.following import Follower
from tests.support.world import NAMESPACE, at, dataset, day, event, name, project

TABLES = [f"t{number}" for number in range(7)]
SYMLINK = {"identifiers": [{"namespace": "hive://metastore", "name": "db.t2", "type": "TABLE"}]}


def rules(*declared):
    volume = {"name": "t*", "volume": {"expected": 1000}, "freshness": {"max_age": "2d"}}
    named = ({"name": table, "namespace": NAMESPACE} for table in declared)
    return project(volume, *named, reads=["t5"])


def everything(snapshot):
    """The records in their order, and what each index answers."""
    state, graph, catalog = snapshot.state, snapshot.graph, snapshot.catalog
    found = {kind: list(records.items()) for kind, (records, _) in state.records().items()}
    for archive in ("runs", "writes", "incidents"):
        found[archive] = list(getattr(state, archive).live.items())
    found["graph"] = list(graph.datasets), sorted(graph.datasets.edges), graph.staging_tables
    for table in graph.datasets:
        found[table] = (
            (graph.spellings(table), graph.facts(table), graph.children_ever(table)),
            (graph.writers(table), catalog.tier(table), catalog.contract(table)),
            (snapshot.write_history.since(table), state.breaches.on(table)),
        )
    found["under"] = [state.breaches.under(number) for number in state.incidents.live]
    return found | {
        "head": state.head,
        "broken": list(map(state.incidents.broken_at, graph.datasets)),
    }


def something_happens(w, rng):
    number = rng.randrange(len(TABLES))
    table, above = TABLES[number], TABLES[max(number - 2, 0) : number]
    window, rows = day((w.now - at(0)).days), rng.choice([1000, 1000, 1000, 10])
    kind = rng.choices(range(11), [20, 2, 2, 4, 1, 1, 1, 3, 2, 2, 1])[0]
    if kind == 0:
        w.run(table, above, rows=rows, window=window, end=rng.choice(["COMPLETE"] * 5 + ["FAIL"]))
    elif kind == 1:
        w.run(table, above[:1], rows=rows, end=rng.choice(["COMPLETE", None]))
    elif kind == 2:
        w.test(table, email=rng.random() < 0.5)
    elif kind == 3:  # two jobs write one table, and either may retire
        job, reads = rng.choice([("old", "t0"), ("new", "t1")])
        w.run("shared", [reads], job=job)
    elif kind == 4:
        w.run("t2", ["t1"], symlinks=SYMLINK)
    elif kind == 5:
        change = {"lifecycleStateChange": "RENAME", "previousIdentifier": name("t6").to_json()}
        w.run("renamed", lifecycleStateChange=change)
    elif kind == 6:
        w.send(event("COMPLETE", "once", w.new_run(), w.now, ["t3"], [dataset("declared")]))
    elif kind == 7:
        w.wait(hours=rng.choice([2, 30, 200]))
    elif kind == 8:
        label = f"INC-{rng.randint(1, 4)}"
        w.command(rng.choice([Acknowledge("sam", label), Resolve("sam", label, "mended")]))
    elif kind == 9:
        silence = AddSilence("sam", table, "known", w.now + timedelta(hours=5))
        w.command(rng.choice([silence, EndSilence("sam", "S-1")]))
    else:
        w.load(rules(*rng.sample(["declared", "unheard_of"], rng.randint(0, 2))))


@pytest.mark.parametrize("seed", range(2))
def test_a_followed_copy_equals_a_fresh_load(world, database_url, seed, monkeypatch):
    w, rng = world(rules("declared"), url=database_url, live=True), random.Random(seed)
    follower = Follower(w.database)
    follower.snapshot(w.project.rules)
    monkeypatch.setattr(following, "read_state", None)  # it has no need to load all again

    for step in range(150):
        something_happens(w, rng)
        if rng.random() < 0.6:
            followed = follower.snapshot(w.project.rules)
            assert everything(followed) == everything(w.view.snapshot), step


def test_the_graph_is_kept_while_its_shape_is(world):
    w = world(rules())
    w.run("t1", ["t0"], rows=1000)
    follower = Follower(w.database)
    graph = follower.snapshot(w.project.rules).graph

    w.run("t1", ["t0"], rows=10)
    assert follower.snapshot(w.project.rules).graph is graph
    assert graph.writers(name("t1"))[0][1].last_write == w.now

    w.run("t1", ["t2"], rows=1000)
    assert follower.snapshot(w.project.rules).graph.parents(name("t1")) == [name("t2")]


def test_a_copy_that_is_further_behind_than_the_store_remembers_loads_everything(world):
    w = world(rules())
    follower = Follower(w.database)
    follower.snapshot(w.project.rules)

    w.run("t1", ["t0"], rows=10)
    for _ in range(commits.KEPT):
        w.wait(seconds=1)

    assert len(w.database.rows(tables.commits.select())) == commits.KEPT
    assert everything(follower.snapshot(w.project.rules)) == everything(w.view.snapshot)


def test_an_error_while_it_catches_up_loses_no_change(world, monkeypatch):
    w = world(rules())
    follower = Follower(w.database)
    follower.snapshot(w.project.rules)
    w.run("t1", ["t0"], rows=10)

    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(following, "read_live", None)
        follower.snapshot(w.project.rules)

    assert everything(follower.snapshot(w.project.rules)) == everything(w.view.snapshot)
