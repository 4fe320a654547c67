import subprocess
import sys
from contextlib import contextmanager

import pytest
import sqlalchemy as sa

from lineage_sentinel.model.measurements import ProfileTask
from tests.support.warehouses import MARCH_2, Shop, expect

PASSING = [
    expect("table_row_count_to_be_between", min_value=1),
    expect("column_to_exist", "email"),
    expect("column_values_to_not_be_null", "id"),
    expect("column_values_to_not_be_null", "email", mostly=0.5),
    expect("column_values_to_be_null", "email", row_condition='col("id") == 2 | col("id") == 3'),
    expect("column_values_to_be_between", "amount", min_value=10, max_value=7777),
    expect("column_values_to_be_between", "paid_on", min_value="2026-03-01"),
    expect("column_values_to_be_in_set", "id", value_set=[1, 2, 3, 4, 5]),
    expect("column_values_to_not_be_in_set", "email", value_set=["'); drop table payments; --"]),
    expect("column_values_to_be_unique", "email"),
    expect("compound_columns_to_be_unique", column_list=["id", "amount"]),
    expect("column_value_lengths_to_be_between", "email", min_value=3),
    expect("column_mean_to_be_between", "amount", min_value=1),
    expect("column_sum_to_be_between", "amount", max_value=1e6),
    expect("column_max_to_be_between", "amount", max_value=7777),
    expect("column_unique_value_count_to_be_between", "id", min_value=3),
]
FAILING = expect("column_values_to_be_unique", "id")
PROFILED = {"profile": ProfileTask(all_nulls=True), "partition_by": "paid_on", "window": MARCH_2}


def screened(shop, *expectations, **fields):
    shop.configure(shop.url, screen_suites=True)
    return shop.measurer.measure(shop.request(*expectations, name="payments", **fields))


@contextmanager
def scans():
    """The queries that count rows of the table."""
    seen = []

    def note(_connection, _cursor, statement, *_):
        if "payments" in statement and "count(" in statement:
            seen.append(statement)

    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    try:
        yield seen
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", note)


@pytest.mark.parametrize("fields", [{}, PROFILED], ids=["alone", "with a profile"])
def test_a_passing_suite_takes_one_scan_and_gives_the_same_findings(any_shop, fields):
    *_, by_gx = any_shop.measurer.measure(any_shop.request(*PASSING, name="payments", **fields))
    with scans() as seen:
        *_, measurement = screened(any_shop, *PASSING, **fields)
    assert len(seen) == 1
    assert {finding.status for finding in measurement.verdicts} == {"ok"}
    assert (measurement.rows, measurement.verdicts) == (by_gx.rows, by_gx.verdicts)


def test_a_regex_is_screened_unless_the_warehouse_refuses_it(postgres):
    good = [expect("column_values_to_match_regex", "email", regex=regex) for regex in ("^.+$", "a")]
    with scans() as seen:
        [measurement] = screened(postgres, *good)
    assert (len(seen), {finding.status for finding in measurement.verdicts}) == (1, {"ok"})
    only_in_python = expect("column_values_to_match_regex", "email", regex="^(?P<all>.+)$")
    with scans() as seen:
        [measurement] = screened(postgres, only_in_python, *PASSING)
    assert [finding.status for finding in measurement.verdicts] == ["error"] + ["ok"] * len(PASSING)
    assert not any("avg(" in statement for statement in seen[1:])


@pytest.mark.parametrize(
    ("collation", "twin"),
    [
        ("noaccent", "e"),
        ("nocase", "É"),
        ("nfc", "e\u0301"),
        ("ja", "\uff45\u0301"),
        ("de", "é\N{SOFT HYPHEN}"),
    ],
)
def test_keys_that_duckdbs_collation_makes_equal_are_not_passed(tmp_path, collation, twin):
    shop = Shop(tmp_path, f"duckdb:///{tmp_path}/shop.duckdb")
    shop.sql(
        f"create table payments (id integer, code varchar collate {collation})",
        f"insert into payments values (1, 'é'), (1, '{twin}')",
    )
    suite = [
        expect("column_values_to_be_unique", "code"),
        expect("compound_columns_to_be_unique", column_list=["id", "code"]),
    ]
    by_gx = shop.verdicts(*suite, name="payments")
    assert by_gx[0].status == "critical"
    assert screened(shop, *suite)[0].verdicts == by_gx
    shop.sql(
        "create table copied as select * from payments",
        "drop table payments",
        "create view payments as select * from copied",
    )
    assert screened(shop, *suite)[0].verdicts == by_gx


def test_gx_runs_only_what_did_not_pass(shop):
    with scans() as seen:
        [measurement] = screened(shop, FAILING, *PASSING)
    assert (
        measurement.verdicts[0].detail == "2 of 6 rows share their value with another row; none may"
    )
    assert {finding.status for finding in measurement.verdicts[1:]} == {"ok"}
    assert not any("avg(" in statement for statement in seen[1:])


def test_what_gx_would_reject_does_not_pass(sqlite):
    [measurement] = screened(
        sqlite,
        expect("column_values_to_not_be_null", "id", mostly=1.5),
        expect("column_values_to_not_be_null", "id", mostley=0.5),
        expect("column_values_to_be_between", "amount"),
        expect("column_values_to_be_between", "amount", min_value=9, max_value=1, mostly=0),
        expect("column_values_to_be_between", "email", min_value=0),
        expect("compound_columns_to_be_unique", column_list=["amount"]),
        expect("table_row_count_to_be_between", min_value={"$PARAMETER": "unset"}),
    )
    assert {finding.status for finding in measurement.verdicts} == {"error"}


def test_a_condition_that_no_row_meets_is_no_pass(sqlite):
    few = {"max_value": 3, "row_condition": 'col("id") > 9'}
    [measurement] = screened(sqlite, expect("column_unique_value_count_to_be_between", "id", **few))
    assert measurement.verdicts[0].status == "skipped"


def test_an_aggregate_that_fails_on_a_cell_spares_the_profile(sqlite):
    sqlite.sql(f"update payments set amount = {2**62}")
    overflowing = expect("column_sum_to_be_between", "amount", min_value=0)
    profile, suite = screened(sqlite, overflowing, PASSING[0], **PROFILED)
    assert (profile.rows, profile.columns["email"].nulls, profile.problems) == (4, 2, {})
    assert [finding.status for finding in suite.verdicts] == ["error", "ok"]


def test_screening_that_takes_too_long_spares_the_profile(postgres):
    postgres.sql(
        "create function slow() returns int stable language sql as 'select 1 from pg_sleep(60)'",
        "create view lazy as select id, slow() as late from payments",
    )
    postgres.configure(postgres.url, timeout="1s", screen_suites=True)
    late = expect("column_values_to_not_be_null", "late")
    request = postgres.request(late, name="lazy", profile=ProfileTask())
    profile, suite = postgres.measurer.measure(request)
    assert (profile.rows, profile.error) == (6, None)
    assert "timed out" in suite.error


def test_files_are_screened_with_the_same_findings(sqlite):
    (sqlite.folder / "payments.csv").write_text("id,email\n1,a\u00a0b\n2,c\n", encoding="utf-8")
    suite = [*PASSING[:3], expect("column_values_to_match_regex", "email", regex=r"^\S+$")]
    findings = []
    for screen_suites in (False, True):
        sqlite.configure(sqlite.folder.as_uri(), screen_suites=screen_suites)
        findings.append(sqlite.verdicts(*suite, name="payments.csv"))
    assert findings[0] == findings[1]
    assert [finding.status for finding in findings[1][:3]] == ["ok"] * 3


def test_gx_is_not_imported_while_all_pass(sqlite):
    script = f"""
import sys
from pathlib import Path
from tests.support.warehouses import Shop
shop = Shop(Path(), {sqlite.url!r})
shop.configure(shop.url, screen_suites=True)
for suite in {PASSING!r}, [{FAILING!r}]:
    shop.verdicts(*suite)
    print("great_expectations" in sys.modules)
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert ran.stdout.split() == ["False", "True"]
