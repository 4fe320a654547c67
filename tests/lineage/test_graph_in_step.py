"""The graph that is changed event by event is the one that a restart would build."""

from random import Random

import pytest

from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import HOUR
from tests.support.world import NAMESPACE, dataset, event, project

TABLES = [Name(NAMESPACE, table) for table in ("a", "b", "c", "c_tmp", "d", "e")]
TABLES += [Name("trino://lake", table) for table in ("s.orders", "S.Orders")]
PATHS = [Name("s3://lake", f"/t/v{number}") for number in range(12)]
RULES = project(
    {"name": "e", "links": False}, {"name": "/t/v7", "owner": "other"}, reads=["d", "/t/v9"]
)


def some_output(random):
    kind = random.random()
    if kind < 0.4:
        table = random.choice([TABLES[0], TABLES[0], *TABLES])
        links = {"identifiers": [table.to_json() | {"type": "TABLE"}]}
        schema = {random.choice("xy"): "int"} if random.random() < 0.3 else None
        return dataset(random.choice(PATHS), symlinks=links, schema=schema)
    if kind < 0.47:
        old, new = random.sample(TABLES[1:], 2)
        change = {"lifecycleStateChange": "RENAME", "previousIdentifier": old.to_json()}
        return dataset(new, lifecycleStateChange=change)
    return dataset(random.choice(TABLES + PATHS[:2]))


def answers(snapshot):
    graph, catalog = snapshot.graph, snapshot.catalog
    found = {
        table: (
            (sorted(graph.spellings(table)), graph.parents(table), graph.writers(table)),
            (catalog.tier(table), catalog.contract(table), graph.facts(table).written_at),
            (graph.facts(table).stated, snapshot.write_history.recent(table)),
        )
        for table in graph.datasets
    }
    outputs = {key: graph.outputs(job) for key, job in snapshot.state.jobs.items()}
    return found, outputs, graph.staging_tables


@pytest.mark.parametrize("seed", range(6))
def test_after_any_links_renames_and_changes_of_writer(world, seed):
    random, platform = Random(seed), world(RULES)
    for _ in range(70):
        time = platform.now + random.choice([-30, 1, 1, 5, 20, 40]) * HOUR
        kind = random.choice(["COMPLETE"] * 5 + ["START", "FAIL"])
        job, reads = f"job{random.randrange(6)}", random.sample(TABLES, random.randrange(3))
        platform.send(event(kind, job, platform.new_run(), time, reads, [some_output(random)]))

        snapshot = platform.snapshot
        assert answers(snapshot) == answers(Snapshot.of(snapshot.state, snapshot.catalog.rules))
