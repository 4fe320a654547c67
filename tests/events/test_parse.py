import json
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lineage_sentinel.events.parse import UnusableEvent, parse_event, read_batch, read_event
from lineage_sentinel.intake.files import read_events
from lineage_sentinel.model.events import Event, Role
from tests.captured import TRUTH, captured_events
from tests.events.builders import dataset, encode, event, parse, rich_event, slots


@pytest.mark.parametrize(
    "time",
    [
        "2026-01-05T02:00:00",
        "2026-01-05 02:00:00z",
        "2026-01-05T02:00:00.000000001Z",
        "2026-01-05T03:00:00+01:00[Europe/Paris]",
        "2026-01-05T03:00:00[Europe/Paris]",
        "2026-01-04T21:00:00-0500",
    ],
)
def test_every_spelling_of_a_time_is_the_same_instant(time):
    assert parse(eventTime=time).time == datetime(2026, 1, 5, 2, tzinfo=UTC)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "not JSON"),
        (json.dumps(event()).encode("utf-16"), "not JSON"),
        (b"[]", "not an OpenLineage event"),
        (b'{"a":' * 100_000, "nested too deeply"),
        (encode(event(eventTime=None)), "no eventTime"),
        (encode(event(eventTime="9999-12-31T23:00:00Z")), "between 1970 and 9000"),
        (encode(event("DONE")), "'DONE' is not one of"),
        (encode(event() | {"run": {}}), "no runId"),
        (encode(event() | {"job": {"name": "x"}}), "lacks a namespace"),
        (encode(event() | {"job": None}), "neither a job nor a dataset"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_event_is_refused_with_its_cause(data, reason):
    with pytest.raises(UnusableEvent, match=reason):
        parse_event(data)


def test_a_bad_dataset_or_facet_costs_only_itself():
    good = dataset("t", schema=7, outputStatistics={"rowCount": "12"})
    parsed = parse(outputs=[None, {"name": 3}, good], run={"nominalTime": []}, inputs="none")
    assert [(m.name.name, m.rows, m.schema) for m in parsed.outputs] == [("t", 12, None)]


def test_job_and_dataset_events_are_told_apart_by_their_keys():
    assert parse_event(encode(event() | {"run": None})).run_id is None
    parsed = parse_event(encode({"eventTime": "2026-01-05T00:00:00Z", "dataset": dataset("t")}))
    assert (parsed.job, [m.name.name for m in parsed.outputs]) == (None, ["t"])


def test_a_streaming_job_is_a_stream():
    assert parse(job={"jobType": {"processingType": "STREAMING"}}).role is Role.STREAM


def test_a_zero_width_nominal_time_has_no_end():
    day = "2026-01-04T00:00:00Z"
    parsed = parse(run={"nominalTime": {"nominalStartTime": day, "nominalEndTime": day}})
    assert (parsed.nominal_start.day, parsed.nominal_end) == (4, None)


def test_what_cannot_be_stored_is_replaced_alone_and_in_a_batch():
    names = [rb"a\u0000", b"b\x00", rb"d\ud800", rb"e\\u0000", rb"f\ud83d\ude00"]
    template = encode(event(name="NAME", extra=float("nan")))
    elements = [template.replace(b"NAME", name) for name in names]
    parsed = [parse_event(element) for element in elements]
    assert read_batch(b"[ " + b" ,\n".join(elements) + b"]") == parsed
    stored = [each.job.name for each in parsed]
    assert stored == ["a\ufffd", "b\ufffd", "d\ufffd", r"e\u0000", "f\U0001f600"]


@pytest.mark.parametrize("producer", [("DBT", "MODEL"), ("DBT", "TEST"), ("SPARK", "JOB")])
def test_no_text_in_an_event_keeps_it_from_being_stored(producer):
    document = rich_event(*producer)
    for parent, key in list(slots(document)):
        value = parent[key]
        if isinstance(value, str):
            parent[key] = f"{value}\0\ud800"
        elif isinstance(value, dict):
            parent[key] = value | {f"{name}\0\ud800": inner for name, inner in value.items()}
        stored = msgspec.json.encode(read_event(encode(document), "test"))
        assert rb"\u0000" not in stored.replace(rb"\\", b"")
        parent[key] = value


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"{}", "not a JSON array"), (b"[{}", "not JSON"), (b"", "not JSON")],
)
def test_a_batch_must_be_a_json_array(data, cause):
    with pytest.raises(UnusableEvent, match=cause):
        read_batch(data)


def test_a_byte_that_is_not_utf_8_loses_no_event_of_a_batch():
    batch = [event(name=name) for name in ("a", "café", "c")]
    taken = read_batch(json.dumps(batch, ensure_ascii=False).encode("latin-1"))
    assert [found.job.name for found in taken] == ["a", "caf\ufffd", "c"]


def test_huge_names_are_cut_and_stay_distinct():
    fields = [{"name": "x" * 250_000 + end} for end in "ab"]
    (output,) = parse(outputs=[dataset("t", schema={"fields": fields})]).outputs
    assert [len(name) for name in output.schema] == [1000, 1000]


def test_a_rejection_is_scrubbed_and_capped():
    rejected = read_event(b'{"password": "hunter2", \x00' + "é".encode() * 100_000, "line 3")
    assert rejected.origin == "line 3"
    assert "hunter2" not in rejected.text
    assert "\0" not in rejected.text
    assert len(rejected.text.encode()) <= 64_000


def test_code_changes_with_the_query_but_not_with_its_dates():
    def code(query):
        return parse(job={"sql": {"query": query}}).code

    monday = code("select a where day = '2026-01-05 00:00:00+00:00'")
    assert monday == code("select a\n where day = '2026-01-06 00:00:00+00:00'")
    assert monday != code("select b where day = '2026-01-05 00:00:00+00:00'")


ODD = [None, True, -1, 2**70, 10**400, float("nan"), 1e308, "", "\0\ud800", "9" * 5000, [[]], [{}]]
ODD += [{}, {"a": 1}, "nan", "0001-01-01T00:00:00+09:00", "2026-01-05T00:00[../x]", "/t/year=0"]


@pytest.mark.parametrize("producer", [("DBT", "MODEL"), ("DBT", "TEST"), ("SPARK", "JOB")])
@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 999), st.sampled_from(ODD) | st.text()), max_size=12))
def test_a_mutated_event_is_refused_or_can_be_stored(producer, changes):
    document = rich_event(*producer)
    places = list(slots(document))
    for index, value in changes:
        parent, key = places[index % len(places)]
        parent[key] = value
    result = read_event(encode(document), "test")
    stored = msgspec.json.encode(result)
    assert msgspec.json.decode(stored, type=type(result)) == result
    assert rb"\u0000" not in stored.replace(rb"\\", b"")


def rejected_among(results):
    """Also checks that each of the others is the same once it is stored and read back."""
    rejected = set()
    for result in results:
        if isinstance(result, Event):
            assert msgspec.json.decode(msgspec.json.encode(result), type=Event) == result
        else:
            rejected.add(Path(result.origin).name)
    return rejected


def test_no_captured_event_is_rejected():
    results = captured_events(*(file for story in TRUTH["scenarios"] for file in story["files"]))
    assert len(results) == 820
    assert rejected_among(results) == set()


def test_only_the_unusable_among_other_projects_events_are_rejected(shared):
    assert rejected_among(read_events(shared / "events" / "public")) == {
        "correlator-mixed.jsonl line 9",
        "correlator-mixed.jsonl line 10",
        "openlineage-fluentd.jsonl line 7",
    }
