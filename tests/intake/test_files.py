import gzip
import io
import json

import pytest

from lineage_sentinel.intake.files import read_events
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.events import Event
from tests.events.builders import dataset, event

NAMES = ["a", "b}é", "c"]
EVENTS = [event(name=name, outputs=[dataset("t")]) for name in NAMES]
LINES = [json.dumps(each, ensure_ascii=False) for each in EVENTS]
PRETTY = [json.dumps(each, indent=2) for each in EVENTS]
LAYOUTS = {
    "lines": "\n\n".join(LINES) + "\n",
    "lines after a blank one": "\n" + "\n".join(LINES),
    "array": json.dumps(EVENTS),
    "pretty array": json.dumps(EVENTS, indent=2),
    "array of lines": "[\n" + ",\n".join(LINES) + "\n]",
}


def summary(path):
    return [each.job.name if isinstance(each, Event) else each.origin for each in read_events(path)]


@pytest.fixture
def read(tmp_path):
    def read(data, name="e"):
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return [each.removeprefix(f"{tmp_path}/") for each in summary(tmp_path / name)]

    return read


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_every_layout_gives_the_same_events(read, layout, encoding):
    text = LAYOUTS[layout]
    assert read(text.encode(encoding)) == NAMES
    assert read(gzip.compress(text.replace("\n", "\r\n").encode(encoding)), "e.gz") == NAMES


@pytest.mark.parametrize("text", ["", "\n \n", "[]"])
def test_an_empty_file_has_no_events(read, text):
    assert read(text) == []


@pytest.mark.parametrize("broken", [LINES[1][:40], "[INFO] started", "{}", "null", "{"])
def test_a_broken_line_costs_only_itself(read, broken):
    text = "\n".join([broken, LINES[0], broken, broken, LINES[2]])
    assert read(text) == ["e line 1", "a", "e line 3", "e line 4", "c"]


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_a_file_may_be_one_event(read, indent):
    assert read(json.dumps(EVENTS[0], indent=indent)) == ["a"]


def test_a_bad_element_is_named_by_its_index(read):
    assert read(json.dumps([EVENTS[0], {}, EVENTS[2]])) == ["a", "e index 1", "c"]


REFUSED = {
    "events on one line": ("".join(LINES).encode(), "Extra data: line 1 column"),
    "several pretty events": ("\n".join(PRETTY).encode(), "Extra data: line"),
    "a cut array": (LAYOUTS["pretty array"][:-2].encode(), "Expecting ',' delimiter: line"),
    "a cut array of lines": (("[\n" + ",\n".join(LINES)).encode(), "Expecting ',' delimiter"),
    "UTF-16": (LAYOUTS["lines"].encode("utf-16"), "not in UTF-8"),
    "gzip without .gz": (gzip.compress(LAYOUTS["lines"].encode()), "may be compressed"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_any_other_form_is_rejected_whole_with_its_cause(tmp_path, form):
    data, cause = REFUSED[form]
    (tmp_path / "e").write_bytes(data)
    (rejected,) = read_events(tmp_path / "e")
    assert cause in rejected.reason
    assert "Give JSON Lines, one JSON array or one event" in rejected.reason


def test_a_line_in_another_encoding_loses_no_event(read):
    first, second, third = read("\n".join(LINES).encode("cp1252"))
    assert (first, third) == ("a", "c")
    assert "\ufffd" in second


def test_a_truncated_archive_keeps_its_whole_events_and_says_so(read):
    assert read(gzip.compress(LAYOUTS["lines"].encode())[:-4], "e.gz") == [*NAMES, "e.gz"]


def test_a_folder_is_read_in_name_order(tmp_path):
    (tmp_path / "2.ndjson.gz").write_bytes(gzip.compress(LINES[2].encode()))
    (tmp_path / "1.json").write_text(PRETTY[0])
    (tmp_path / "notes.txt").write_text("not an event")
    assert summary(tmp_path) == ["a", "c"]


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(f"{LINES[0]}\nx".encode())))
    assert summary(None) == ["a", "standard input line 2"]


def test_a_missing_path_is_a_usage_error(tmp_path):
    with pytest.raises(UsageError, match=r"cannot read .*absent"):
        read_events(tmp_path / "absent")
