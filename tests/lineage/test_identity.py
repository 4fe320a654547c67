"""Which names are one dataset."""

from itertools import permutations

import pytest

from lineage_sentinel.lineage.columns import feeders
from lineage_sentinel.model.names import Name
from tests.support.world import at, dataset, day, event, name, project

PATH, TABLE = Name("s3://lake", "/warehouse/orders"), Name("hive://meta", "shop.orders")
LINKED = dataset(PATH, symlinks={"identifiers": [TABLE.to_json() | {"type": "TABLE"}]})
FIRST, SECOND = Name("kafka://b1:9092", "clicks"), Name("kafka://b2:9092", "clicks")
ALIASED = {"aliases": {SECOND.namespace: FIRST.namespace}}


def names(documents):
    return [one["name"] for one in documents]


def changed(table, change, previous=None):
    facet = {"lifecycleStateChange": change}
    if previous:
        facet["previousIdentifier"] = name(previous).to_json()
    return dataset(table, lifecycleStateChange=facet)


def completed(platform, job, number, reads=(), writes=()):
    return event("COMPLETE", job, platform.new_run(), at(number, "01:00"), reads, writes)


@pytest.mark.parametrize(
    ("namespace", "written", "read", "is_one"),
    [("snowflake://acme-eu", "DB.S.T", "db.s.t", True), ("s3://lake", "/Data", "/data", False)],
)
def test_case_matters_only_where_the_system_minds_it(world, namespace, written, read, is_one):
    platform = world()
    platform.run(Name(namespace, written))
    platform.run("child", [Name(namespace, read)])

    assert bool(platform.lineage(Name(namespace, written))["downstream"]) is is_one
    assert len(platform.snapshot.graph.datasets) == (2 if is_one else 3)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_symlink_joins_a_path_and_a_table_in_any_order(world, order):
    platform = world(start=at(3))
    events = [
        completed(platform, "by-path", 0, ["source"], [PATH]),
        completed(platform, "by-table", 1, [], [TABLE]),
        completed(platform, "reader", 2, [LINKED], ["child"]),
    ]
    platform.send(*(events[index] for index in order))

    found = platform.lineage(PATH)
    assert (found["dataset"], found["also_called"]) == (TABLE.to_json(), [PATH.to_json()])
    assert names(found["downstream"]) == ["child"]
    assert len(found["writes"]) == 2


def test_an_open_incident_follows_its_dataset_through_a_symlink(world):
    platform = world(project(reads=[PATH.name]))
    platform.run(PATH)
    platform.test(PATH, email=False)
    platform.wait(minutes=5)
    platform.run("child", [LINKED])

    assert [(one["status"], one["root"]) for one in platform.incidents] == [
        ("open", TABLE.to_json())
    ]
    platform.run(TABLE)
    platform.test(TABLE, email=True)
    assert [kind for kind, _ in platform.told("page", "resolve")] == ["page", "resolve"]


def test_a_wrong_symlink_is_undone_by_the_contract(world):
    platform = world()
    platform.send(completed(platform, "load", 0, [], [LINKED]))
    platform.run(TABLE)
    platform.load({"datasets": [{"name": TABLE.name, "links": False}]})

    assert [len(platform.lineage(one)["writes"]) for one in (PATH, TABLE)] == [1, 1]


@pytest.mark.parametrize(("rules", "downstream"), [({}, []), (ALIASED, ["child"])])
def test_two_brokers_are_one_only_if_aliased(world, rules, downstream):
    platform = world(rules)
    platform.run(FIRST)
    platform.run("child", [SECOND])
    assert names(platform.lineage(FIRST)["downstream"]) == downstream


def test_undoing_an_alias_gives_each_dataset_its_own_history_back(world):
    platform = world(ALIASED)
    platform.run(FIRST, ["a"], job="one")
    for _ in range(6):
        platform.run(SECOND, ["b"], job="two")
    assert len(platform.writes(FIRST)) == 7

    platform.load({})

    assert [len(platform.writes(one)) for one in (FIRST, SECOND)] == [1, 6]
    assert names(platform.lineage(FIRST)["upstream"]) == ["a"]
    assert len(platform.lineage(FIRST)["writes"]) == 1


def test_a_shorter_name_in_column_lineage_makes_no_phantom(world):
    platform = world()
    platform.run("d.public.out", ["d.public.t"], lineage={"id": ["public.t:id"]})

    graph = platform.snapshot.graph
    assert set(graph.datasets) == {name("d.public.t"), name("d.public.out")}
    assert feeders(name("d.public.out"), ["ID"], graph) == {(name("d.public.t"), "id")}


def test_temporary_tables_join_their_ends_and_do_not_grow_the_graph(world):
    platform = world()
    for _ in range(100):
        temporary = f"tmp_{platform.new_run()}"
        platform.send(
            event("COMPLETE", "stage", platform.new_run(), at(0), ["a"], [temporary]),
            event("COMPLETE", "publish", platform.new_run(), at(0), [temporary], ["b"]),
        )
    assert "a" in names(platform.lineage("b")["upstream"])
    assert len(platform.snapshot.graph.datasets) == 3


def test_dated_folders_are_windows_of_one_dataset(world):
    platform, whole = world(), Name("s3://lake", "/t")
    for number in range(30):
        folder = Name("s3://lake", f"/t/day={at(number):%Y-%m-%d}")
        platform.send(completed(platform, "load", number + 1, [], [folder]))
    platform.run("child", [whole])

    assert [write.window for write in platform.writes(whole)] == list(map(day, range(30)))
    assert names(platform.lineage("child")["upstream"]) == ["/t"]


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_history_follows_a_rename(world, order):
    platform = world(start=at(3))
    events = [
        completed(platform, "load", 0, ["source"], ["before"]),
        completed(platform, "ddl", 1, [], [changed("renamed", "RENAME", "before")]),
        completed(platform, "load", 2, ["source"], ["renamed"]),
    ]
    platform.send(*(events[index] for index in order))

    found = platform.lineage("before")
    assert (found["dataset"]["name"], len(found["writes"])) == ("renamed", 2)


@pytest.mark.parametrize("namespace", ["postgres://db:5432", "snowflake://acme-eu"])
def test_a_name_that_is_written_again_after_its_rename_is_a_table_of_its_own(world, namespace):
    platform, staging, live = world(), Name(namespace, "STAGING"), Name(namespace, "LIVE")
    spelled = Name(namespace, "staging") if "snowflake" in namespace else staging
    platform.send(
        completed(platform, "load", 0, [], [staging]),
        completed(platform, "swap", 1, [], [changed(live, "RENAME", spelled)]),
        completed(platform, "load", 2, [], [staging]),
    )
    assert platform.snapshot.graph.canonical(staging) != platform.snapshot.graph.canonical(live)


def test_a_drop_is_no_refresh(world):
    platform = world(project({"name": "t", "freshness": {"by": "09:00"}}, reads=["t"]))
    platform.run("t")
    platform.send(completed(platform, "drop", 1, [], [changed("t", "DROP")]))
    platform.until(at(1, "09:05"))

    assert platform.lineage("t")["dropped"]
    assert platform.paged == ["t"]
    platform.run("t")
    assert not platform.lineage("t")["dropped"]
