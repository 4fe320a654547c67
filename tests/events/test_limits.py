import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lineage_sentinel.events import limits
from lineage_sentinel.events.limits import OverLimit, UnusableEvent
from lineage_sentinel.events.parse import read_batch, read_event
from lineage_sentinel.intake.files import read_events
from lineage_sentinel.model.events import Event
from tests.events.builders import assertions, dataset, encode, event


def tables(count, prefix="t"):
    return [dataset(f"d.s.{prefix}{number}") for number in range(count)]


def wide(columns, name="t"):
    return dataset(name, schema={"fields": [{"name": f"c{n}"} for n in range(columns)]})


def nested(depth):
    return event(extra=json.loads("[" * (depth - 1) + "]" * (depth - 1)))


def checked(count):
    results = ({"assertion": f"test_{n}", "success": True} for n in range(count))
    return event(inputs=[dataset("t", **assertions(*results))])


def declared(count):
    return event(job={"lineage": {"entries": [{"type": "JOB", "inputs": tables(count)}]}})


def detailed(count):
    whole, rest = divmod(count, limits.MOST_COLUMNS)
    return event(inputs=[wide(limits.MOST_COLUMNS, f"t{n}") for n in range(whole)] + [wide(rest)])


LIMITS = {
    "256 levels": (256, nested),
    "10,000 datasets": (10_000, lambda n: event(inputs=tables(n))),
    "than 10,000 datasets": (10_000, declared),
    "2,000 outputs": (2_000, lambda n: event(outputs=tables(n))),
    "250,000 pairs": (500, lambda n: event(inputs=tables(n), outputs=tables(500, "o"))),
    "20,000 columns": (20_000, lambda n: event(outputs=[wide(n)])),
    "200,000 columns": (200_000, detailed),
    "2,000 test results": (2_000, checked),
    "100 symlinks": (
        100,
        lambda n: event(outputs=[dataset("t", symlinks={"identifiers": tables(n)})]),
    ),
}


@pytest.mark.parametrize("cause", LIMITS)
def test_an_event_at_a_limit_is_taken_and_one_past_it_is_told_which(cause):
    most, make = LIMITS[cause]
    assert isinstance(read_event(encode(make(most)), "test"), Event)
    assert cause in read_event(encode(make(most + 1)), "test").reason


def test_matching_column_lineage_is_bounded(monkeypatch):
    monkeypatch.setattr(limits, "MOST_COMPARISONS", 1000)

    def read(listed):
        sources = [one | {"field": "x"} for one in tables(100)]
        output = dataset("d.s.o", columnLineage={"fields": {"y": {"inputFields": sources}}})
        return read_event(encode(event(inputs=tables(listed), outputs=[output])), "test")

    assert len(read(listed=100).outputs[0].lineage["y"]) == 100
    assert "comparisons" in read(listed=0).reason


def test_too_many_values_are_refused_but_text_that_looks_like_them_is_not():
    many = "[" + "0," * limits.MOST_VALUES + "0]"
    assert isinstance(read_event(encode(event(extra=many)), "test"), Event)
    said = encode(event(extra="@")).replace(b'"@"', many.encode())
    assert "2,000,000 JSON values" in read_event(said, "test").reason


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text('"\\[]{},a', max_size=6), max_size=4), st.integers(1, 9))
def test_no_string_upsets_the_count_of_levels(strings, piece):
    def document(depth):
        return json.dumps([strings, json.loads("[" * depth + "]" * depth), strings]).encode()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "_PIECE", piece)
        limits.check_shape(document(255))
        with pytest.raises(UnusableEvent, match="too deeply"):
            limits.check_shape(document(256))


def test_a_batch_has_a_length_and_an_event_past_a_limit_costs_only_itself():
    good, deep = read_batch(encode([event(), nested(300)]))
    assert isinstance(good, Event)
    assert "too deeply" in deep.reason
    with pytest.raises(OverLimit, match="10,000 events"):
        read_batch(encode([{}] * 10_001))


def test_a_batch_keeps_the_text_of_only_its_first_large_rejections():
    *refused, good = read_batch(encode([*[{"padding": "x " * 50_000}] * 5, event()]))
    assert [bool(one.text) for one in refused] == [True, True, False, False, False]
    assert (refused[-1].origin, refused[-1].reason) == ("batch index 4", "it has no eventTime")
    assert isinstance(good, Event)


def test_a_file_may_be_longer_than_a_batch_but_its_events_have_the_same_limits(tmp_path):
    path = tmp_path / "events.json"
    path.write_bytes(encode([*[event()] * 10_001, event(outputs=tables(2_001))]))
    *taken, refused = read_events(path)
    assert [type(one) for one in taken] == [Event] * 10_001
    assert "2,000 outputs" in refused.reason


def test_an_event_over_the_size_is_refused_unread():
    assert read_event(b" " * (limits.MOST_BYTES + 1), "test").reason == "it is over 64 MiB"


def test_gzip_that_is_hardly_smaller_than_the_limit_is_unpacked():
    text = bytes(limits.MOST_BYTES - 2**16)
    assert limits.gunzipped(gzip.compress(text, 0)) == text


def test_gzip_is_unpacked_up_to_the_limit_across_its_members():
    text = bytes(range(256)) * 200
    packed = gzip.compress(text, 0) + b"\0\0" + gzip.compress(text)
    assert limits.gunzipped(packed, 2 * len(text)) == 2 * text
    with pytest.raises(OverLimit, match="unpacked"):
        limits.gunzipped(packed, 2 * len(text) - 1)
    for endless in (gzip.compress(b"") * 3_000_000, packed + bytes(60_000_000)):
        with pytest.raises(OverLimit, match="too many gzip members, or too much padding"):
            limits.gunzipped(endless)
    for broken in (packed[:-1], packed + b"more", text):
        with pytest.raises(UnusableEvent, match="not valid gzip"):
            limits.gunzipped(broken)
