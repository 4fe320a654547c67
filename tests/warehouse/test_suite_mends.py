"""Suites that Great Expectations, left to itself, would judge wrongly without a word."""

import pandas as pd
import pytest
import sqlalchemy as sa

from lineage_sentinel.warehouse.gx import run_on_frame
from tests.support.warehouses import MARCH_2, Shop, expect, query

WHOLE = {"name": "payments"}
DAY = WHOLE | {"partition_by": "paid_on", "window": MARCH_2}


@pytest.fixture
def duck(tmp_path):
    shop = Shop(tmp_path, f"duckdb:///{tmp_path / 'shop.duckdb'}")
    shop.sql(
        "create table payments (email varchar, amount decimal(9, 2), rate double)",
        "insert into payments values ('a@x.io', 1, 'NaN'), (e'b\\n@x.io', 2, 1), ('none', 3, 1)",
    )
    yield shop
    shop.measurer.close()


def rows_where(condition, **more):
    arguments = {"row_condition": condition, "condition_parser": "great_expectations"} | more
    return expect("table_row_count_to_be_between", min_value=0, **arguments)


def as_many_as(table, **more):
    return expect("table_row_count_to_equal_other_table", other_table_name=table, **more)


def told(findings):
    return [(finding.status, finding.detail) for finding in findings]


def test_all_of_a_text_condition_counts(any_shop):
    counts = {
        'col("id")==1 | col("id")==4': 3,
        'col("id")==4 & col("amount")<100': 1,
        'col("id") == 1 OR col("id") == 4 and col("amount") < 100': 2,
        '(col("id")==1 or col("id")==4) && col("amount")>10': 2,
        'col("id")>1 and not col("email")=="private"': 2,
        '~(col("email").isnull() | col("id") >= 5)': 3,
        'col("amount") > col("ID") & col("paid_on") >= date("2026-03-02")': 5,
        'col("email")==" private"': 0,
        'col("email")=="a | b" | col("email")==\'private\'': 1,
    }
    findings = any_shop.verdicts(*map(rows_where, counts), **WHOLE)
    assert [finding.value for finding in findings] == list(counts.values())


def test_a_condition_that_is_not_wholly_understood_is_an_error(sqlite):
    reasons = {
        'col("amount") > 1,000': "in place of `1,000`",
        'col("paid_on") >= 2026-03-02': "in place of `2026-03-02`",
        'col("amount") > 5 * 10': "in place of `* 10`",
        'col("id")==1 col("id")==2': "`&`, `|` or nothing",
        'col("id")==1 |': "at its end",
        '(col("id")==1': "`)`",
        'col("Gone")=="x"': "no column Gone",
        "(" * 2000: "recursion",
    }
    findings = sqlite.verdicts(*map(rows_where, reasons))
    for finding, reason in zip(findings, reasons.values(), strict=True):
        assert finding.status == "error"
        assert reason in finding.detail


def test_a_saved_condition_is_read_strictly(sqlite):
    is_four = {"column": {"name": "id"}, "operator": "IN", "parameter": [4]}
    findings = sqlite.verdicts(
        rows_where(is_four),
        rows_where({"type": "or", "conditions": []}),
        rows_where({"conditions": [is_four]}),
        rows_where(is_four | {"parameter": {"$PARAMETER": "ids"}}),
        rows_where("id == 4", condition_parser="pandas"),
        expect("column_to_exist", "id", row_condition=is_four),
    )
    assert findings[0].value == 2
    assert {finding.status for finding in findings[1:]} == {"error"}


def test_a_condition_holds_on_a_frame_too():
    suite = {"expectations": [rows_where('col("id")==1 | col("id")==3')]}
    _, [outcome] = run_on_frame(pd.DataFrame({"id": [1, 2, 3]}), suite, show_values=False)
    assert outcome.result["observed_value"] == 2


def test_nothing_passes_on_no_rows_or_on_nulls_alone(sqlite):
    nobody, no_email = 'col("id") > 9', 'col("email").isnull()'
    findings = sqlite.verdicts(
        expect("column_distinct_values_to_be_in_set", "id", value_set=[1], row_condition=nobody),
        expect("column_values_to_match_regex", "email", regex="@", row_condition=no_email),
        expect("column_values_to_be_null", "email", row_condition=no_email),
    )
    assert [finding.status for finding in findings] == ["skipped", "skipped", "ok"]


def test_another_table_is_counted_in_the_same_window_and_keys(any_shop):
    any_shop.sql("create table copied as select * from payments where id <> 3")
    suite = as_many_as("payments"), as_many_as("copied")
    assert told(any_shop.verdicts(*suite, **DAY)) == [
        ("ok", "the row count is 4; it must be 4, as in payments"),
        ("critical", "the row count is 4; it must be 3, as in copied"),
    ]
    [finding] = any_shop.verdicts(suite[1], keys=("id=4",), **DAY)
    assert (finding.status, finding.value) == ("ok", 2)
    [finding] = any_shop.verdicts(as_many_as("copied", row_condition='col("id") != 3'), **WHOLE)
    assert finding.detail == "the count under its row_condition is 5; it must be 5, as in copied"


def test_another_table_that_lacks_the_window_is_refused(postgres):
    postgres.sql("create table ids as select id from payments", "create table texts (paid_on text)")
    findings = postgres.verdicts(as_many_as("ids"), as_many_as("texts"), as_many_as("gone"), **DAY)
    assert {finding.status for finding in findings} == {"error"}
    assert "chosen by paid_on, and ids has no such column" in findings[0].detail
    assert findings[2].detail.endswith("gone")


def test_another_table_is_sought_in_the_datasets_schema(postgres):
    postgres.sql(
        'create schema "Sales"',
        'create table "Sales".orders as select 1 as id',
        'create table "Sales".payments as select 1 as id',
    )
    suite = as_many_as("payments"), as_many_as("public.payments")
    findings = postgres.verdicts(*suite, name="Sales.orders")
    assert [finding.status for finding in findings] == ["ok", "critical"]


def test_a_severity_counts_in_any_case_and_either_place(sqlite):
    def not_null(outer, inner):
        kwargs = {"column": "email", "severity": inner, "meta": {"by": "me"}}
        return {"type": "expect_column_values_to_not_be_null", "kwargs": kwargs, "severity": outer}

    given = [("WARNING", None), (None, "Info"), (None, None), ("info", "CRITICAL"), (None, "mild")]
    findings = sqlite.verdicts(*(not_null(*pair) for pair in given))
    statuses = ["warn", "warn", "critical", "critical", "error"]
    assert [finding.status for finding in findings] == statuses


def test_values_mean_what_the_suite_says(any_shop):
    findings = any_shop.verdicts(
        expect("column_distinct_values_to_be_in_set", "id", value_set=[1, None]),
        expect("column_values_to_be_in_set", "id", value_set=[1, 2, 3, 4, 4.9]),
        expect("column_values_to_be_in_set", "email", value_set=[0]),
        expect("table_row_count_to_be_between", min_value=6.5),
        expect(
            "column_pair_values_to_be_in_set",
            column_A="id",
            column_B="amount",
            value_pairs_set=[[1, 10]],
        ),
        expect("column_values_to_be_unique", "ID"),
        **WHOLE,
    )
    assert {finding.status for finding in findings} == {"critical"}
    assert findings[-1].column == "ID"


def test_a_length_is_in_characters(any_shop):
    any_shop.sql("update payments set email = 'é'")
    [finding] = any_shop.verdicts(expect("column_value_lengths_to_equal", "email", value=1), **DAY)
    assert finding.status == "ok"


def test_what_could_never_fail_is_an_error(any_shop):
    findings = any_shop.verdicts(
        expect("column_values_to_match_regex", "email"),
        expect("column_values_to_be_in_type_list", "email"),
        expect("column_sum_to_be_between", "email", max_value=100),
        expect("table_row_count_to_equal", value=6.5),
        expect("column_values_to_be_increasing", "id"),
        expect("query_results_to_match_comparison", base_query="select 1"),
        **WHOLE,
    )
    assert {finding.status for finding in findings} == {"error"}


def test_numbers_that_are_kept_as_text_still_add_up(sqlite):
    sqlite.sql("update payments set email = amount")
    [finding] = sqlite.verdicts(expect("column_sum_to_be_between", "email", min_value=7927))
    assert finding.status == "ok"


def test_a_bad_parameter_spares_the_other_expectations(sqlite):
    names = "word", "rows * 2", "rows"
    request = sqlite.request(
        *(expect("table_row_count_to_equal", value={"$PARAMETER": name}) for name in names)
    )
    sqlite.suites[request.suite.path]["suite_parameters"] = {"word": "six", "rows": 3}
    [measurement] = sqlite.measurer.measure(request)
    assert [finding.status for finding in measurement.verdicts] == ["error", "ok", "critical"]


def test_a_query_sees_the_rows_of_a_key_with_odd_characters(any_shop):
    with any_shop.engine.connect() as connection:
        connection.execute(
            sa.text("update payments set email = :odd where id = 1"), {"odd": "5% :b"}
        )
    [finding] = any_shop.verdicts(query("select * from {batch}"), keys=("email=5% :b",), **WHOLE)
    assert (finding.status, finding.value) == ("critical", 1)


def test_on_duckdb_a_pattern_matches_anywhere_in_a_cell(duck):
    findings = duck.verdicts(
        expect("column_values_to_match_regex", "email", regex="@"),
        expect("column_values_to_not_match_regex", "email", regex="(?i)^A|NE$"),
        expect(
            "column_values_to_match_regex_list", "email", regex_list=["x", "^a"], match_on="all"
        ),
        expect("column_values_to_not_match_regex_list", "email", regex_list=["z", "o"]),
        expect("column_values_to_match_like_pattern", "email", like_pattern="%.io"),
        **WHOLE,
    )
    assert [finding.detail[:6] for finding in findings] == [f"{n} of 3" for n in (1, 2, 2, 3, 1)]


def test_on_duckdb_a_type_goes_by_its_name(duck):
    findings = duck.verdicts(
        expect("column_values_to_be_of_type", "email", type_="VARCHAR"),
        expect("column_values_to_be_in_type_list", "amount", type_list=["decimal(9,2)"]),
        expect("column_values_to_be_of_type", "rate", type_="VARCHAR"),
        **WHOLE,
    )
    assert [finding.status for finding in findings] == ["ok", "ok", "critical"]


def test_nan_is_a_null_but_no_less_out_of_bounds(duck):
    findings = duck.verdicts(
        expect("column_values_to_not_be_null", "rate"),
        expect("column_values_to_be_between", "rate", max_value=1),
        **WHOLE,
    )
    assert [finding.detail[:11] for finding in findings] == ["1 of 3 rows"] * 2


@pytest.mark.parametrize("screen_suites", [False, True])
def test_a_nested_field_serves_in_a_condition_but_is_no_column(duck, screen_suites):
    duck.sql("create table nested as select amount, {'city': email} as address from payments")
    duck.configure(duck.url, screen_suites=screen_suites)
    field = expect("column_values_to_not_be_null", "address.city")
    findings = duck.verdicts(rows_where('col("address.city") == "none"'), field, name="nested")
    assert [(finding.status, finding.value) for finding in findings] == [("ok", 1), ("error", None)]
