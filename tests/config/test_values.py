from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from pydantic import TypeAdapter, ValidationError

from lineage_sentinel.config import values as v
from lineage_sentinel.model.errors import UsageError

NEW_YORK = ZoneInfo("America/New_York")


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        (v.Duration, "90 min", timedelta(minutes=90)),
        (v.Duration, "1h30m", timedelta(minutes=90)),
        (v.Duration, "1.5 Hours", timedelta(minutes=90)),
        (v.Duration, "6d", timedelta(days=6)),
        (v.Clock, "9:05", time(9, 5)),
        (v.Clock, "12 am", time(0)),
        (v.Clock, "9:30 PM", time(21, 30)),
        (v.Days, "Mon - Fri", {0, 1, 2, 3, 4}),
        (v.Days, "sat-mon", {5, 6, 0}),
        (v.Days, ["tuesday", "thu-fri"], {1, 3, 4}),
        (v.Cron, "@daily", "0 0 * * *"),
        (v.Share, "15 %", 0.15),
        (v.Share, "0,7%", 0.007),
        (v.Share, 0, 0),
        (v.Points, "5pp", 0.05),
        (v.Count, "1,000", 1000),
        (v.Count, "1,00,000", 100000),
        (v.AnyCaseTier, "t0", "T0"),
        (v.AnyCaseSeverity, "p1", "P1"),
        (v.Names, "a", ("a",)),
    ],
)
def test_reads_what_people_type_and_what_it_wrote(kind, given, expected):
    adapter = TypeAdapter(kind)
    value = adapter.validate_python(given)
    assert value == expected
    assert adapter.validate_python(adapter.dump_python(value, mode="json")) == expected


@pytest.mark.parametrize(
    ("kind", "given", "cause"),
    [
        (v.Duration, 15, "no unit"),
        (v.Duration, "1M", "minutes or months"),
        (v.Duration, "-5m", "not a duration"),
        (v.Duration, "1,000s", "not a duration"),
        (v.Duration, "99999999999d", "hundred years"),
        (v.Clock, "9", "time of day"),
        (v.Clock, "24:00", "time of day"),
        (v.Days, "1-5", "not a day"),
        (v.Days, [], "no day"),
        (v.Cron, "61 * * * *", "bad minute"),
        (v.Cron, "0 0 * * * *", "five fields"),
        (v.Share, 15, "ambiguous"),
        (v.Points, "5%", "such as 5pp"),
        (v.Count, "1.000", "whole number"),
        (v.Count, "1,5", "whole number"),
    ],
)
def test_refuses_what_is_unclear_and_says_why(kind, given, cause):
    with pytest.raises(ValidationError, match=cause):
        TypeAdapter(kind).validate_python(given)


@pytest.mark.parametrize(
    "text",
    [
        "2026-01-31",
        "20260131",
        "2026.01.31 5:00 GMT",
        "2026/1/31 0:00",
        "2026-01-31t05:00:00z",
        "2026-01-31T10:30:00.000+05:30",
    ],
)
def test_an_instant_is_local_unless_it_has_an_offset(text):
    assert v.parse_instant(text, NEW_YORK) == datetime(2026, 1, 31, 5, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2026", "day or its month first"),
        ("2026-11-01 01:30", "clock change"),
        ("2026-03-08 02:30", "clock change"),
        ("2026-02-30", "not a date"),
        ("2026131", "not a date"),
        ("2026-01-31 9:30 pm", "24-hour clock"),
        ("2026-01-31 09:00 IST", "as an offset"),
        ("09:00", "has no date"),
        ("soon", "not a date"),
    ],
)
def test_an_unclear_instant_is_refused(text, cause):
    with pytest.raises(UsageError, match=cause):
        v.parse_instant(text, NEW_YORK)


def test_a_duration_on_the_command_line_needs_a_unit():
    with pytest.raises(UsageError, match="no unit"):
        v.parse_duration("15")
