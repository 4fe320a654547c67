from lineage_sentinel.checks.registry import CHECKS
from tests.support.world import NAMESPACE

EVERY_CHECK = {
    "freshness": {"by": "09:00"},
    "volume": True,
    "null_rate": True,
    "duplicates": "id",
    "references": [{"column": "id", "to": "stg"}],
    "distribution": "id",
    "drift": {"columns": "id", "critical": 4},
    "schema": {"required": "id", "values": {"note": ["a"]}},
    "precision": "id",
    "rules": [{"name": "total", "expression": "sum(id)", "min": 0, "warn_max": 9}],
    "suite": "suite.yml",
}


def with_every_check(chain):
    expectation = {"type": "expect_column_to_exist", "kwargs": {"column": "id"}}
    chain.write("expectations/suite.yml", {"expectations": [expectation]})
    chain.project({"raw": EVERY_CHECK}, ["mart"])


def test_every_kind_of_check_can_be_made_to_fail(chain):
    assert set(CHECKS) <= {*EVERY_CHECK, "monitor"}  # which has tests of its own
    with_every_check(chain)
    chain.tested("raw", "id")
    assert chain.sweep() == {f"raw: {check}": "passed" for check in (*EVERY_CHECK, "tests")}


def test_a_healthy_table_breaks_none_of_them(chain):
    with_every_check(chain)
    assert chain.told(("mart", "missing_rows")) == []


def test_without_a_warehouse_only_what_events_report_is_guarded(chain):
    with_every_check(chain)
    chain.settings()
    results = chain.sweep()
    passed = [name for name, result in results.items() if result == "passed"]
    assert passed == ["raw: freshness", "raw: volume", "raw: schema"]
    assert "reaches nobody: no warehouse" in results["raw: suite"]
    assert "reaches nobody: neither its events nor" in results["raw: duplicates"]


def test_the_console_and_the_digest_are_said_as_such(chain):
    chain.ran("unread", rows=1000)
    chain.ran("forgotten", rows=1000)
    quiet = {"volume": True, "owner": "quiet"}
    contracts = {"raw": quiet, "forgotten": quiet, "unread": {"volume": True}}
    chain.project(contracts | {"mart": {"drift": "id"}}, ["mart"])
    assert chain.sweep() == {
        "raw: volume": "failed console only: a P1 page to quiet for raw",
        "unread: volume": "digest digest only: it is a P3, at tier T3",
        "mart: drift": "digest digest only: it only ever warns",
        "forgotten: volume": (
            "failed digest only, and that goes only to the console: it is a P3, at tier T3"
        ),
    }


def test_names_that_stand_for_nothing_are_listed(chain):
    chain.ran("old", rows=1000)
    chain.ran("old", day=1, lifecycleStateChange={"lifecycleStateChange": "DROP"})
    check = {"volume": True}
    contracts = {"old": check, "gone": check | {"namespace": NAMESPACE}, "tmp_*": check}
    chain.project(contracts, ["mart", "renamed"])
    results = chain.sweep()
    assert list(results) == [
        "old: named by a contract",
        f"gone in {NAMESPACE}: named by a contract",
        "tmp_*: named by a contract",
        "renamed: named by consumer portal",
    ]
    assert all(result.startswith("failed no such dataset") for result in results.values())


def test_a_table_s_real_history_does_not_keep_the_sandbox_from_learning(chain):
    for day in range(1, 6):
        chain.ran("raw", day=day, rows=1000)
    chain.project({"raw": {"volume": True}}, ["mart"])
    assert chain.sweep() == {"raw: volume": "passed"}
