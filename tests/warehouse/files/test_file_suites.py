"""Suites on files were written for pandas, so pandas says what each expectation must give."""

from datetime import date

import pandas as pd
import pyarrow as pa
import pytest

from lineage_sentinel.warehouse import gx
from lineage_sentinel.warehouse.verdicts import findings_of
from tests.support.warehouses import ANY_ROWS, MARCH_2, expect, query

COLUMNS = {
    "id": [1, 2, 3, 4, 4, None],
    "amount": [10.5, 20.0, None, 40.0, 7.25, 1000.0],
    "name": ["José", "Ann Lee", "ann", None, "Bo", "Bo"],
    "code": ["01", "02", "1", "x", "01", None],
    "day": [f"2026-03-0{day}" for day in (1, 1, 2, 2, 3, 3)],
    "note": ["{'a': 1}", "[]", "1", None, None, "{"],
}
ABOVE_TWO = {"condition_parser": "pandas", "row_condition": "id > 2 and name.str.len() == 2"}
IN_DUCKDB = [
    expect("column_values_to_not_be_null", "amount"),
    expect("column_values_to_not_be_null", "amount", mostly=0.8),
    expect("column_values_to_be_unique", "id"),
    expect("column_values_to_be_between", "amount", min_value=8, max_value=100),
    expect("column_values_to_be_between", "name", min_value="B"),
    expect("column_values_to_be_in_set", "code", value_set=["01", "02"]),
    expect("column_values_to_be_in_set", "id", value_set=[1, 2.0, 3]),
    expect("column_values_to_not_be_in_set", "name", value_set=["Ann"]),
    expect("column_values_to_match_regex", "name", regex="^[A-Z]"),
    expect("column_values_to_not_match_regex", "code", regex=r"\d\d"),
    expect("column_value_lengths_to_be_between", "name", max_value=4),
    expect("column_mean_to_be_between", "amount", max_value=100),
    expect("column_median_to_be_between", "amount", max_value=100),
    expect("column_stdev_to_be_between", "amount", max_value=100),
    expect("column_sum_to_be_between", "id", max_value=14),
    expect("column_max_to_be_between", "id", max_value=3),
    expect("column_unique_value_count_to_be_between", "name", min_value=5),
    expect("column_proportion_of_unique_values_to_be_between", "id", min_value=0.9),
    expect("column_distinct_values_to_be_in_set", "name", value_set=["Bo"]),
    expect("column_most_common_value_to_be_in_set", "name", value_set=["Bo"]),
    expect("column_to_exist", "gone"),
    expect("table_columns_to_match_ordered_list", column_list=list(COLUMNS)),
    expect("table_row_count_to_equal", value=6),
    expect("compound_columns_to_be_unique", column_list=["id", "day"]),
    expect(
        "column_values_to_be_null",
        "name",
        condition_parser="great_expectations",
        row_condition='col("id")>3',
    ),
]
MAY_NEED_PANDAS = [
    expect("column_values_to_be_of_type", "id", type_="int64"),
    expect("column_values_to_be_of_type", "id", type_="float64"),
    expect("column_values_to_be_in_type_list", "amount", type_list=["float32", "float64"]),
    expect("column_values_to_be_of_type", "name", type_="str"),
    expect("column_values_to_be_increasing", "id"),
    expect("column_values_to_be_json_parseable", "note"),
    expect("column_values_to_match_strftime_format", "day", strftime_format="%Y-%m-%d"),
    expect("column_values_to_be_dateutil_parseable", "day"),
    expect("column_values_to_match_regex", "name", regex=r"^\w+$"),
    expect("column_values_to_match_regex", "name", regex="^(?!Bo)"),
    expect("column_values_to_match_regex", "id", regex="^[123]$"),
    expect("column_values_to_match_regex_list", "name", regex_list=["^A", "o"], match_on="any"),
    expect("column_values_to_be_between", "amount", max_value=5, **ABOVE_TWO),
    expect("column_max_to_be_between", "code", max_value=5),
    expect("column_values_to_be_in_set", "day", value_set=[]),
    expect("column_values_to_be_between", "code", min_value=0),
    expect("column_value_lengths_to_equal", "id", value=1),
    expect("column_value_z_scores_to_be_less_than", "amount", threshold=1, double_sided=True),
    expect("column_pair_values_a_to_be_greater_than_b", column_A="day", column_B="day"),
    expect("column_pair_values_to_be_equal", column_A="name", column_B="name"),
    expect(
        "multicolumn_sum_to_equal",
        column_list=["id", "amount"],
        sum_total=22,
        ignore_row_if="any_value_is_missing",
    ),
    expect("select_column_values_to_be_unique_within_record", column_list=["code", "note"]),
    expect("compound_columns_to_be_unique", column_list=["name", "note"]),
    expect(
        "column_quantile_values_to_be_between",
        "amount",
        quantile_ranges={"quantiles": [0.4], "value_ranges": [[20, 20]]},
    ),
    expect(
        "column_kl_divergence_to_be_less_than",
        "day",
        partition_object={"values": sorted(set(COLUMNS["day"])), "weights": [0.2, 0.3, 0.5]},
        threshold=0.05,
    ),
]


def outline(verdicts):
    return [(f.name, f.column, f.status, f.value and round(f.value, 9)) for f in verdicts]


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_suite_gives_what_pandas_gives(lake, kind):
    lake.save(f"t.{kind}", **COLUMNS)
    text = object if kind == "csv" else "str"
    frame = pd.DataFrame(COLUMNS, dtype=object).astype(
        dict.fromkeys(COLUMNS, text) | {"id": "Int64", "amount": float}
    )
    entries = [*IN_DUCKDB, *MAY_NEED_PANDAS]
    count, outcomes = gx.run_on_frame(frame, {"expectations": entries}, True)
    found = lake.verdicts(*entries, name=f"t.{kind}", show_values=True)
    expected = outline(findings_of(entries, outcomes, count, True))
    assert [pair for pair in zip(outline(found), expected, strict=True) if pair[0] != pair[1]] == []


def test_pandas_gets_only_the_columns_and_the_rows_that_it_needs(lake, monkeypatch):
    frames, run_on_frame = [], gx.run_on_frame

    def watched(frame, *arguments):
        frames.append((list(frame.columns), len(frame)))
        return run_on_frame(frame, *arguments)

    monkeypatch.setattr(gx, "run_on_frame", watched)
    lake.save("t.parquet", **COLUMNS)
    conditional = expect("column_values_to_be_null", "amount", **ABOVE_TWO)
    lake.verdicts(*IN_DUCKDB, conditional, name="t.parquet", partition_by="day", window=MARCH_2)
    assert frames == [(["id", "amount", "name"], 2)]


def test_parquets_own_types_reach_pandas(lake):
    at = pa.array([0], pa.timestamp("ns"))
    lake.save("t.parquet", small=pa.array([1], pa.int16()), at=at, on=[date(2026, 3, 2)])
    types = {"small": "int16", "at": "datetime64", "on": "object"}
    entries = [expect("column_values_to_be_of_type", c, type_=name) for c, name in types.items()]
    entries.append(expect("column_values_to_be_of_type", "small", type_="SMALLINT"))
    entries.append(expect("column_values_to_be_between", "on", min_value="2026-03-02"))
    entries.append(query("select * from {batch} where small > 1"))
    assert [found.status for found in lake.verdicts(*entries, name="t.parquet")] == ["ok"] * 6


def test_what_needs_pandas_and_does_not_fit_is_refused_and_the_rest_is_checked(lake):
    lake.save("t.parquet", id=pa.array(range(2_000_000)))
    lake.configure(lake.base.as_uri(), memory="700MB")
    increasing, typed, filled = lake.verdicts(
        expect("column_values_to_be_increasing", "id"),
        expect("column_values_to_be_of_type", "id", type_="int64"),
        expect("column_values_to_not_be_null", "id"),
        name="t.parquet",
    )
    assert (increasing.status, typed.status, filled.status) == ("error", "ok", "ok")
    assert "raise the warehouse's `memory`" in increasing.detail
    lake.configure(lake.base.as_uri(), memory="512MB")
    assert "must be at least 670MB" in lake.measure(ANY_ROWS, name="t.parquet").error


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("condition", "status"),
    [
        ('col("st") != "paid"', "ok"),
        ('~(col("ST") == "paid")', "ok"),
        ('col("day") >= date("2026-03-03")', "ok"),
        ('col("day") >= date("2026-03-02")', "critical"),
        ('col("st") == "gone"', "skipped"),
        ('col("gone") == 1', "error"),
        ('col("st") > 1', "error"),
    ],
)
def test_both_engines_judge_the_same_rows_and_columns(lake, kind, condition, status):
    days = [date(2026, 3, day) for day in (1, 2, 3)]
    lake.save(f"t.{kind}", st=["paid", None, "failed"], ref=["a", "??", "b"], day=days)
    in_sql, in_pandas = (
        expect("column_values_to_match_regex", "REF", regex=regex, row_condition=condition)
        for regex in ("^[a-z]$", r"^\w$")
    )
    found = lake.verdicts(in_sql, in_pandas, name=f"t.{kind}")
    assert [(f.status, f.column, f.value) for f in found] == [(status, "REF", found[0].value)] * 2


@pytest.mark.filterwarnings("ignore:Possible nested set")
def test_what_is_for_pandas_is_never_screened(lake):
    lake.save("t.parquet", name=["ab", "cd"])
    regex = r"^[[:alpha:]]+\s?$"  # DuckDB knows the class, and Python does not
    for is_screened in (False, True):
        lake.configure(lake.base.as_uri(), screen_suites=is_screened)
        entries = (
            expect("column_values_to_match_regex", "name", regex=given)
            for given in (regex, {"$PARAMETER": "regex"})
        )
        request = lake.request(*entries, name="t.parquet")
        lake.suites[request.suite.path]["suite_parameters"] = {"regex": regex}
        [taken] = lake.measurer.measure(request)
        assert [found.status for found in taken.verdicts] == ["critical"] * 2
