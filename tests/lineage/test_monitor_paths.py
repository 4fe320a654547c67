import random

import pytest

from tests.support.world import at, name, project

LIGHT = {"name": "**", "monitor_paths": "light"}


def monitors(platform):
    catalog = platform.snapshot.catalog
    found = {one.name: catalog.contract(one).monitor for one in catalog.graph.datasets}
    return {table: monitor for table, monitor in found.items() if monitor}


def nights(platform, days, rows=1000):
    for number in days:
        platform.until(at(number, "02:00"))
        platform.run("raw", rows=rows)
        platform.run("mart", ["raw"], rows=1000)
        platform.run("scratch", ["raw"], rows=1000)


def test_all_that_a_consumer_depends_on_is_watched_and_nothing_else(world):
    platform = world(project(LIGHT, reads=["mart"]))
    nights(platform, range(15))
    assert (monitors(platform), platform.told()) == ({"raw": "light", "mart": "light"}, [])

    nights(platform, [15], rows=0)
    platform.wait(minutes=10)

    assert platform.paged == ["raw"]


def test_monitors_come_with_a_later_consumer_and_with_later_lineage(world):
    platform = world(project(LIGHT))
    nights(platform, [0])
    assert monitors(platform) == {}

    platform.load(project(LIGHT, reads=["mart"]))
    platform.run("rates", ["feed"])
    assert monitors(platform).keys() == {"raw", "mart"}

    platform.run("mart", ["raw", "rates"])
    assert monitors(platform).keys() == {"raw", "mart", "rates", "feed"}


def test_a_table_that_no_consumer_needs_any_more_is_no_longer_held(world):
    platform = world(project(LIGHT, reads=["mart"]))
    nights(platform, range(15))
    platform.run("raw", start=at(15, "02:00"), rows=0)
    assert not platform.is_open("raw")
    platform.restart()

    platform.run("mart", ["successor"], rows=1000)

    assert "raw" not in monitors(platform)
    assert platform.is_open("raw")


def test_an_entrys_own_monitor_wins_even_from_a_glob(world):
    paths = {"name": "raw", "monitor_paths": "light"}
    own = [{"name": "r*", "monitor": False}, {"name": "mart", "monitor": "auto"}]
    platform = world(project(LIGHT, paths, *own, reads=["mart"]))
    nights(platform, [0])

    assert monitors(platform) == {"mart": "auto"}


def test_stated_and_removed_checks_win_over_it(world):
    stated = {"name": "raw", "volume": {"critical": "50%"}, "schema": False}
    platform = world(project(LIGHT, stated, reads=["mart"]))
    nights(platform, [0])

    contract = platform.snapshot.catalog.contract(name("raw"))

    assert (contract.monitor, contract.volume.critical, contract.schema) == ("light", 0.5, None)


def test_each_tier_has_its_monitor_and_only_a_view_that_is_read_is_scanned(world):
    consumers = [
        {"name": "app", "tier": "T0", "reads": "served"},
        {"name": "report", "tier": "T2", "reads": "summary"},
        {"name": "notebook", "tier": "T3", "reads": "scratch"},
    ]
    paths = {"name": "**", "monitor_paths": {"T0": "auto", "t2": "light"}}
    platform = world(project(paths, consumers=consumers))
    view = {"datasetType": {"datasetType": "VIEW"}}
    platform.run("staged", ["raw"], **view)
    platform.run("served", ["staged"], **view)
    platform.run("summary", ["raw"])
    platform.run("scratch", ["raw"])

    expected = {"raw": "auto", "staged": "light", "served": "auto", "summary": "light"}
    assert monitors(platform) == expected


@pytest.mark.parametrize("seed", range(3))
def test_tiers_that_follow_a_changing_graph_are_those_of_the_graph_read_afresh(world, seed):
    chance, tables = random.Random(seed), [f"t{number}" for number in range(12)]
    consumers = [{"name": f"c{n}", "tier": f"T{n}", "reads": tables[n]} for n in range(3)]
    platform = world(project(LIGHT, consumers=consumers))
    for _ in range(25):
        table, *inputs = chance.sample(tables, chance.randint(2, 3))
        kept = platform.snapshot.graph.parents(name(table)) if chance.random() < 0.8 else []
        platform.run(table, [*inputs[:1], *kept])

        followed, afresh = platform.snapshot.catalog, platform.view.catalog
        for dataset in afresh.graph.datasets:
            assert followed.declared_tier(dataset) == afresh.declared_tier(dataset)
