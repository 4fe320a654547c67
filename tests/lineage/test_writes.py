"""Windows, write modes, and which write read which."""

from itertools import permutations

import pytest

from lineage_sentinel.lineage import reads
from lineage_sentinel.model.time import Window
from tests.support.world import at, day, event, name, project

YESTERDAY = {"jobs": [{"name": "*", "window": "previous day"}]}
PARENT = {"run": {"runId": "dag"}}


def window(platform):
    (write,) = platform.writes("t")
    return platform.snapshot.catalog.window(write)


@pytest.mark.parametrize(
    ("rules", "own", "parents", "expected"),
    [
        (YESTERDAY, day(1), day(2), day(1)),
        (YESTERDAY, None, day(2), day(2)),
        (YESTERDAY, day(1, 0), day(2), day(2)),
        (YESTERDAY, day(1, 0), day(2, 0), day(0)),
        (YESTERDAY, None, day(2, 0), day(1)),
        (YESTERDAY, None, None, day(4)),
        ({}, day(1, 0), None, None),
        ({}, None, None, None),
    ],
)
@pytest.mark.parametrize("step", [1, -1], ids=["parent first", "parent late"])
def test_a_window_is_the_runs_else_its_parents_else_the_rules(
    world, rules, own, parents, expected, step
):
    platform = world(rules, start=at(6))
    events = [
        event("START", "dag", "dag", at(5), window=parents),
        event("COMPLETE", "task", "1", at(5, "00:05"), [], ["t"], window=own, parent=PARENT),
    ]
    platform.send(*events[::step])
    assert window(platform) == expected


def test_a_late_event_keeps_the_date_that_a_long_gone_parent_gave(world):
    platform = world(YESTERDAY)
    platform.send(
        event("COMPLETE", "task", "1", at(5, "00:05"), [], ["t"], parent=PARENT),
        event("COMPLETE", "dag", "dag", at(5, "00:06"), window=day(2, 0)),
    )
    platform.wait(hours=5)
    platform.send(event("START", "task", "1", at(5), parent=PARENT))
    assert window(platform) == day(1)


def test_a_rule_counts_local_days_and_dates_old_writes_too(world):
    platform = world()
    platform.run("t", start=at(1, "20:00"))
    platform.load(YESTERDAY | {"timezone": "Asia/Kolkata"})
    assert window(platform) == (at(0, "18:30"), at(1, "18:30"))


OVERWRITE = {"lifecycleStateChange": {"lifecycleStateChange": "OVERWRITE"}}


@pytest.mark.parametrize(
    ("declared", "run", "expected"),
    [
        (None, {}, ("full", True)),
        (None, {"window": day(0)}, ("partition", True)),
        (None, OVERWRITE, ("full", True)),
        (None, OVERWRITE | {"window": day(0)}, ("partition", True)),
        (None, {"reads": ["t"]}, ("merge", False)),
        ("append", OVERWRITE, ("append", False)),
    ],
)
def test_a_mode_is_declared_else_from_facets_else_assumed(world, declared, run, expected):
    platform = world({"jobs": [{"name": "build.t", "writes": declared}]} if declared else {})
    platform.run("t", **run)
    (write,) = platform.lineage("t")["writes"]
    assert (write["mode"], write["mode_assumed"]) == expected


@pytest.mark.parametrize(
    ("source", "reader", "expected"),
    [
        ("partition", {}, [3]),
        ("partition", {"lookback": "1d"}, [3, 0]),
        ("partition", {"writes": "full"}, [3, 2, 0]),
        ("append", {}, [3, 1]),
        ("full", {"lookback": "1d"}, [3]),
        ("merge", {"lookback": "1d"}, [3]),
    ],
)
def test_what_a_run_read_follows_from_the_modes(world, source, reader, expected):
    jobs = [{"name": "build.a", "writes": source}, {"name": "build.b"} | reader]
    platform = world({"jobs": jobs})
    for number in (0, 1, 2, 1):
        platform.run("a", window=day(number))
    platform.run("b", ["a"], window=day(1))
    platform.run("a", window=day(1))

    history, writes, (read,) = (
        platform.snapshot.write_history,
        platform.writes("a"),
        platform.writes("b"),
    )
    seen = reads.visible(
        writes, read.started, reads.span_read(read, history.catalog), history.catalog
    )
    assert list(map(writes.index, seen)) == expected


def test_a_write_is_replaced_only_once_all_its_window_is_rewritten(world):
    platform = world()
    platform.run("t", window=day(0, 2))
    for number, replaced in ((0, False), (5, False), (1, True)):
        platform.run("t", window=day(number))
        assert (
            reads.is_replaced(platform.writes("t")[0], platform.snapshot.write_history) is replaced
        )


def test_redoing_an_old_window_does_not_freshen(world):
    platform = world(start=at(5))
    platform.run("t", window=day(4))
    fresh_at = platform.now
    platform.run("t", window=day(1))
    assert reads.fresh_at(name("t"), platform.snapshot.graph) == fresh_at


@pytest.mark.parametrize("order", list(permutations(range(2))))
def test_partitions_named_by_different_events_add_up_to_one_window(world, order):
    platform = world(start=at(5))
    events = [
        event(kind, "load", "1", at(4), [], [f"/t/day={at(number):%Y-%m-%d}"])
        for number, kind in enumerate(["START", "COMPLETE"])
    ]
    platform.send(*(events[index] for index in order))
    assert [write.window for write in platform.writes("/t")] == [Window(*day(0, 2))]


def test_history_has_no_hole_after_a_write_is_withdrawn(world):
    platform = world(start=at(9))
    platform.send(*(event("COMPLETE", "job", str(n), at(n), [], ["t"]) for n in range(1, 7)))
    platform.send(
        event("FAIL", "job", "6", at(6, "00:01")), event("COMPLETE", "job", "0", at(0), [], ["t"])
    )
    since = platform.snapshot.write_history.since(name("t"), at(1))
    assert [write.run_id for write in since] == list("12345")


@pytest.mark.parametrize("cleaned", [False, True])
def test_an_append_replaces_its_window_only_if_that_was_emptied_first(world, cleaned):
    platform = world(project(jobs=[{"name": "build.t", "writes": "append"}]))
    platform.run("t", window=day(0))
    platform.run("t", window=day(0))
    first, second = platform.writes("t")
    second.cleaned = cleaned  # as a backfill marks it

    assert reads.is_replaced(first, platform.snapshot.write_history) is cleaned
