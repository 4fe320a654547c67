import pytest

from tests.support.world import NAMESPACE

NULLS = {"null_rate": {"columns": {"contact": "1%"}}}
BY_NINE = {"freshness": {"by": "09:00"}}


@pytest.mark.parametrize(
    "promise",
    [
        {"by": "09:00", "warn_by": "07:00"},
        {"by": "00:00", "days": "sat"},
        {"max_age": "10m"},
        {"max_age": "8d"},
        {"schedule": "0 * * * *"},
        {"schedule": "0 6 1 * *"},
        {"by": "09:00", "column": "at", "check_every": "5m"},
    ],
)
@pytest.mark.parametrize("fault", ["late", "failed_job"])
def test_lateness_holds_back_what_waits_and_pages_the_root_alone(chain, promise, fault):
    chain.settings(timezone="Asia/Kolkata", warehouses={NAMESPACE: "sqlite:///absent.db"})
    chain.ran("healthy")
    chain.ran("mart", ["stg", "healthy"])
    contracts = {name: {"freshness": promise} for name in ("stg", "mart", "healthy")}
    chain.project(contracts | {"raw": {"owner": "other"}}, ["mart"])
    assert [one for one in chain.told(("raw", fault)) if one[0] == "page"] == [
        ("page", "raw", "other")
    ]
    assert not (chain.folder / "absent.db").exists()


def test_a_daily_job_does_not_wait_for_a_weekly_input(platform):
    platform.ran("rates")
    for day in range(5):
        platform.ran("mart", ["rates"], day=day)
    platform.project({"mart": BY_NINE}, ["mart"])
    assert platform.told(("rates", "late")) == []
    assert platform.told(("mart", "late")) == [("page", "mart", "data")]


def test_a_table_that_no_job_writes_is_polled(platform):
    platform.ran("mart", ["source"])
    polled = {"freshness": {"by": "09:00", "column": "at", "check_every": "5m"}, "volume": True}
    platform.project({"source": polled}, ["mart"])
    assert platform.told(("source", "late")) == [("page", "source", "data")]
    assert platform.told(("source", "missing_rows")) == [("page", "source", "data")]


def test_nulls_follow_column_lineage_and_are_traced_back(chain):
    chain.project({"mart": NULLS, "raw": {"owner": "other"}}, ["mart"])
    assert chain.told(("raw", "nulls", "note")) == []
    assert chain.told(("raw", "nulls", "email", "2%")) == []
    assert chain.told(("stg", "nulls", "contact")) == [("page", "stg", "data")]


def test_the_root_is_only_as_good_as_what_is_measured(chain):
    chain.settings()
    chain.tested("mart", "contact")
    chain.project({"raw": {"owner": "other"}}, ["mart"])
    assert chain.told(("raw", "nulls", "email")) == [("page", "mart", "data")]
    chain.tested("raw", "email")
    assert chain.told(("raw", "nulls", "email")) == [("page", "raw", "other")]


def test_missing_rows_collapse_to_a_root_with_no_contract(chain):
    chain.project({"mart": {"volume": True}}, ["mart"], tier="T1")
    assert chain.told(("raw", "missing_rows")) == [("ticket", "raw", "data")]


def test_failed_tests_page(chain):
    chain.tested("stg", "id")
    chain.project({}, ["mart"])
    assert chain.told(("stg", "failed_tests")) == [("page", "stg", "data")]


def test_jobs_in_a_cycle_are_played(platform):
    for day in range(2):
        platform.ran("a", ["b"], day=day, rows=1000)
        platform.ran("b", ["a"], day=day, rows=1000)
    platform.project({"a": {"volume": True}, "b": {"volume": True}}, ["b"])
    assert platform.told(("a", "missing_rows")) == [("page", "a", "data")]


@pytest.mark.parametrize(
    ("expect", "reasons"),
    [
        ({"root": "raw", "severity": "P1", "team": "data", "runbook": "https://a.test/"}, []),
        ("no page", ["did not expect a P1 page to data for raw"]),
        ({"root": "raw", "team": "other"}, ["raw: expected team other, and got data"]),
        ({"root": "raw", "severity": "P2"}, ["raw: expected severity P2, and got P1"]),
        ({"root": "raw", "runbook": "x"}, ["raw: expected runbook x, and got https://a.test/"]),
        (
            [{"root": "raw"}, {"root": "mart"}],
            ["expected a P1 for mart, and got a P1 page to data for raw"],
        ),
    ],
)
def test_each_difference_is_named(chain, expect, reasons):
    chain.project({"mart": BY_NINE, "raw": {"runbook": "https://a.test/"}}, ["mart"])
    result = chain.rehearse(("raw", "late"), expect=expect)
    assert (result["reasons"], result["status"]) == (reasons, "failed" if reasons else "passed")


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (("rwa", "late"), "no event has named a dataset rwa"),
        (("raw", "nulls", "emial"), "did you mean 'email'"),
        (("raw", "failed_suite"), "has no suite"),
        (("raw", "failed_tests"), "no event has reported a test"),
    ],
)
def test_a_fault_that_cannot_happen_does_not_pass_for_no_page(chain, fault, reason):
    chain.project({}, ["mart"])
    result = chain.rehearse(fault)
    assert result["status"] == "failed"
    assert reason in result["reasons"][0]
