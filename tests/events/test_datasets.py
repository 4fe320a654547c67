from datetime import UTC, datetime

import pytest

from lineage_sentinel.model.names import Column, Name
from lineage_sentinel.model.time import DAY, HOUR, Window
from lineage_sentinel.model.writes import WriteMode
from tests.events.builders import DB, dataset, fed_by, parse

MONDAY = datetime(2026, 1, 5, tzinfo=UTC)


def names(refs):
    return [ref.name.name for ref in refs]


@pytest.mark.parametrize(
    ("path", "start", "width"),
    [
        ("/t/day=2026-01-05", MONDAY, DAY),
        ("/t/region=eu/dt=20260105/part-0.parquet", MONDAY, DAY),
        ("/t/date=2026-01-05/hour=03/region=eu/", MONDAY + 3 * HOUR, HOUR),
        ("/t/year=2026/month=1/day=5", MONDAY, DAY),
        ("/t/year=2026/month=01", MONDAY - 4 * DAY, 31 * DAY),
    ],
)
def test_a_dated_partition_is_a_window_of_its_dataset(path, start, width):
    (output,) = parse(outputs=[dataset(path)]).outputs
    assert (output.name.name, output.window) == ("/t", Window(start, start + width))


@pytest.mark.parametrize("path", ["/t/region=eu", "/t/day=2026-13-45", "/t/day=5"])
def test_a_path_with_no_date_stays_whole(path):
    assert names(parse(outputs=[dataset(path)]).outputs) == [path]


def test_partitions_of_one_dataset_are_one_mention():
    days = [
        dataset(f"/t/day=2026-01-0{day}", outputStatistics={"rowCount": 5}) for day in (5, 6, 6)
    ]
    (output,) = parse(outputs=days).outputs
    assert (output.window, output.rows) == (Window(MONDAY, MONDAY + 2 * DAY), 10)


def test_a_subset_facet_gives_a_window():
    def bound(comparison, value):
        return {"left": {"field": "at"}, "comparison": comparison, "right": {"value": value}}

    condition = {
        "operator": "AND",
        "left": bound("GREATER_EQUAL_THAN", "2026-01-05"),
        "right": bound("LESS_THAN", "2026-01-06"),
    }
    (output,) = parse(outputs=[dataset("t", subset={"outputCondition": condition})]).outputs
    assert output.window == Window(MONDAY, MONDAY + DAY)


@pytest.mark.parametrize("unique", ["0b9f1c2e-7d3a-4c55-9e10-aa12bb34cc56", "0b9f1c2e7d3a4c55"])
def test_ids_in_names_do_not_grow_the_graph(unique):
    parsed = parse(name=f"job_{unique}", outputs=[dataset(f"tmp_{unique}")])
    assert (parsed.job.name, names(parsed.outputs)) == ("job_{id}", ["tmp_{id}"])


@pytest.mark.parametrize(
    ("name", "change", "expected"),
    [
        ("/t", "DROP", (True, True, None)),
        ("/t/day=2026-01-05", "DROP", (True, False, None)),
        ("/t", "TRUNCATE", (True, False, None)),
        ("/t", "OVERWRITE", (False, False, None)),
        ("/t/day=2026-01-05", "OVERWRITE", (False, False, WriteMode.PARTITION)),
    ],
)
def test_lifecycle_changes(name, change, expected):
    facet = {"lifecycleStateChange": change}
    (output,) = parse(outputs=[dataset(name, lifecycleStateChange=facet)]).outputs
    assert (output.untouched, output.dropped, output.mode) == expected


def test_rows_read_are_no_measurement_but_quality_metrics_are():
    metrics = {"rowCount": 9, "columnMetrics": {"c": {"nullCount": 2}}}
    inputs = [
        dataset("a", inputStatistics={"rowCount": 1}),
        dataset("b", dataQualityMetrics=metrics),
    ]
    read, measured = parse(inputs=inputs).inputs
    assert (read.rows, measured.rows, measured.columns["c"].nulls) == (None, 9, 2)


@pytest.mark.parametrize("spelling", ["public.t", "D.PUBLIC.T", "t"])
def test_column_lineage_resolves_onto_the_events_own_input(spelling):
    parsed = parse(inputs=[dataset("d.public.t")], outputs=[dataset("d.s.o", **fed_by(spelling))])
    assert names(parsed.inputs) == ["d.public.t"]
    assert parsed.outputs[0].lineage == {"y": (Column(Name(DB, "d.public.t"), "x"),)}


def test_a_dataset_seen_only_in_column_lineage_is_an_input():
    assert names(parse(outputs=[dataset("d.s.o", **fed_by("RAW.T"))]).inputs) == ["d.raw.t"]


def test_paths_that_differ_in_case_stay_apart():
    output = dataset("/o", "s3://b", **fed_by("/Data", "s3://b"))
    parsed = parse(inputs=[dataset("/data", "s3://b")], outputs=[output])
    assert names(parsed.inputs) == ["/data", "/Data"]


@pytest.mark.parametrize(
    ("query", "inputs"),
    [("with t as (select 1) select * from t", []), ("with t as (table d.s.t) table t", ["d.s.t"])],
)
def test_a_cte_is_no_input(query, inputs):
    parsed = parse(outputs=[dataset("d.s.o", **fed_by("d.s.t"))], job={"sql": {"query": query}})
    assert names(parsed.inputs) == inputs


def test_an_ephemeral_model_gets_the_sources_that_were_inlined():
    model = dataset("d.s.e", datasetType={"datasetType": "JOB_OUTPUT", "subType": "TEMPORARY"})
    (ephemeral,) = parse(inputs=[model], outputs=[dataset("d.s.o", **fed_by("d.raw.t"))]).inputs
    assert ephemeral.inputs == (Name(DB, "d.raw.t"),)


def test_indirect_columns_shape_the_output():
    output = dataset("d.s.o", **fed_by("d.s.t", transformations=[{"type": "INDIRECT"}]))
    assert parse(outputs=[output]).outputs[0].shaped_by == (Column(Name(DB, "d.s.t"), "x"),)


def test_the_lineage_facet_gives_each_output_its_own_inputs():
    entries = [dataset("x") | {"inputs": [dataset("a")]}, dataset("y") | {"inputs": []}]
    parsed = parse(inputs=[dataset("b")], job={"lineage": {"entries": entries}})
    assert names(parsed.inputs) == ["b", "a"]
    assert [output.inputs for output in parsed.outputs] == [(Name(DB, "a"),), ()]


def test_nested_fields_are_columns_too():
    address = {"name": "address", "type": "struct", "fields": [{"name": "city", "type": "string"}]}
    (output,) = parse(outputs=[dataset("t", schema={"fields": [address]})]).outputs
    assert output.schema == {"address": "struct", "address.city": "string"}


def test_a_team_owns_a_dataset_before_a_person_does():
    listed = {"owners": [{"name": "user:someone"}, {"name": "finance"}, {"name": "team:data"}]}
    (output,) = parse(outputs=[dataset("t", ownership=listed)]).outputs
    assert output.owner == "data"


@pytest.mark.parametrize(("operation", "rows"), [("append", 40), ("overwrite", None)])
def test_an_iceberg_commit_counts_the_rows_that_it_appended(operation, rows):
    report = {"operation": operation, "commitMetrics": {"addedRecords": 40, "totalRecords": 900}}
    (output,) = parse(outputs=[dataset("t", icebergCommitReport=report)]).outputs
    assert output.rows == rows
