"""Jobs and datasets that came once leave the working set, unless something still needs them."""

import pytest

from lineage_sentinel.config.loader import load_project
from lineage_sentinel.model.names import Name
from tests.support.world import at, day, name, project

VOLUME = {"name": "*", "volume": {"expected": 1000}}


def go_on_until(platform, last_day):
    """Other work, which keeps the engine tidying."""
    for number in (last_day - 2, last_day - 1):
        platform.run("clock", start=at(number), rows=1000)
    platform.until(at(last_day))


def known(platform):
    """The tables and jobs, as the engine has them and as a restart finds them."""
    found = [
        ({one.name for one in snapshot.graph.datasets}, {key.name for key in snapshot.state.jobs})
        for snapshot in (platform.snapshot, platform.view.snapshot)
    ]
    assert found[0] == found[1]
    return found[0][0] - {"clock"}, found[0][1] - {"build.clock"}


def test_a_one_off_job_and_its_table_go_after_a_quarter_and_leave_nothing_behind(world):
    platform = world(project(VOLUME))
    platform.run("tmp_kq", ["clock"], job="query_kq", rows=1000)
    platform.run("tmp_kq", ["clock"], job="query_kq", rows=1000)
    go_on_until(platform, 99)
    assert known(platform) == ({"tmp_kq"}, {"query_kq"})

    go_on_until(platform, 112)
    assert known(platform) == (set(), set())
    state = platform.view.state
    assert "_kq" not in repr([records for records, _ in state.records().values()])
    assert {write.dataset for write in state.writes.live.values()} == {name("clock")}

    platform.run("tmp_kq", ["clock"], job="query_kq", rows=1000)
    assert len(platform.writes("tmp_kq")) == 3


def test_a_lasting_job_loses_only_its_old_staging_tables(world):
    platform = world(project())
    for number, table in ((0, "tmp_a"), (50, "tmp_b"), (110, "tmp_c")):
        platform.run(table, ["raw"], job="stage", start=at(number))
        platform.run("mart", [table])
    go_on_until(platform, 114)

    assert known(platform)[0] == {"raw", "tmp_b", "tmp_c", "mart"}
    outputs = platform.snapshot.graph.outputs(platform.snapshot.state.jobs[Name("etl", "stage")])
    assert outputs == [name("tmp_b"), name("tmp_c")]


@pytest.mark.parametrize("every", [31, 92])
def test_a_monthly_or_quarterly_job_stays_from_its_first_run_and_after_its_last(world, every):
    platform = world(project())
    for number in (0, every):
        platform.run("report", ["raw"], start=at(number, "03:00"))
        go_on_until(platform, number + every)
        assert known(platform) == ({"raw", "report"}, {"build.report"})
    go_on_until(platform, 900)
    assert known(platform) == ({"raw", "report"}, {"build.report"})


@pytest.mark.parametrize(
    "rules",
    [
        project({"name": "once", "owner": "other"}),
        project({"name": "on*", "freshness": {"max_age": "300d"}}),
        project({"name": "clock", "inputs": ["once"]}),
        project(reads=["on*"]),
    ],
    ids=["an entry", "a deadline", "a declared input", "a consumer"],
)
def test_what_the_project_names_stays(world, rules):
    platform = world(rules)
    platform.run("once", ["raw"])
    go_on_until(platform, 120)
    assert known(platform) == ({"raw", "once"}, {"build.once"})


def test_what_is_broken_stays_with_all_that_its_plan_reaches(world):
    platform = world(project({"name": "bad*", "volume": {"expected": 1000}}))
    platform.run("bad", window=day(-1), rows=10)
    platform.run("copy", ["bad"], window=day(-1))
    steps = platform.plan()["steps"]
    go_on_until(platform, 600)

    assert known(platform) == ({"bad", "copy"}, {"build.bad", "build.copy"})
    assert not platform.is_open("bad") and len(steps) == 2 == len(platform.plan()["steps"])


def test_a_table_that_is_still_read_stays_with_its_job(world):
    platform = world(project())
    platform.run("lookup", ["raw"])
    platform.run("by_hand")
    platform.run("mart", ["lookup"])
    platform.run("mart", ["lookup"], start=at(3))
    platform.test("by_hand", time=at(30), email=True)
    platform.run("mart", start=at(40))
    go_on_until(platform, 120)

    tables, jobs = known(platform)
    assert tables == {"raw", "lookup", "by_hand", "mart"}
    assert jobs == {"build.lookup", "build.by_hand", "build.mart", "test.by_hand"}


@pytest.mark.parametrize(("history", "left"), [("100d", {"c"}), ("forever", {"a", "b", "c"})])
def test_the_one_off_writers_of_a_lasting_table_stay_as_long_as_its_history(
    world, tmp_path, history, left
):
    (tmp_path / "sentinel.yml").write_text(f"retention: {{history: {history}}}")
    kept = load_project(tmp_path).rules.history_kept
    platform = world(project(history_kept=kept))
    for number, job in ((0, "a"), (10, "b"), (20, "c")):
        platform.run("mart", ["raw"], job=job, start=at(number), window=day(number - 1))
    go_on_until(platform, 135)
    assert known(platform)[1] == {"a", "b", "c"}

    go_on_until(platform, 300)
    assert known(platform) == ({"raw", "mart"}, left)
    assert len(platform.lineage("mart")["upstream"]) == 1
