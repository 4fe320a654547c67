"""A warehouse that keeps failing is in the log."""

import logging
from datetime import UTC, datetime

from lineage_sentinel.model.measurements import WAREHOUSE, Measurement, MeasureRequest
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import MINUTE
from lineage_sentinel.workers.failing import FailingWarehouses

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)


def test_failures_in_a_row_are_logged_each_half_hour_until_they_end(caplog):
    caplog.set_level(logging.INFO)
    minutes = [0]
    failing = FailingWarehouses(lambda: NOON + minutes[0] * MINUTE)

    def note(minute, error, namespace="pg://a"):
        minutes[0] = minute
        request = MeasureRequest(1, 1, Name(namespace, "orders"))
        failing.note(request, [Measurement(WAREHOUSE, NOON, error=error)])

    for error in ("no table", "no table", None, "refused", "refused"):
        note(0, error)
    note(0, "refused", "pg://b")
    assert (caplog.messages, failing.reasons()) == ([], {})
    for minute in (1, 2, 30, 31):
        note(minute, "refused")
    assert list(failing.reasons()) == ["pg://a"]
    note(32, None)
    assert failing.reasons() == {}
    assert caplog.messages == [
        "pg://a keeps failing: 3 measurements in a row have failed, last orders: refused",
        "pg://a keeps failing: 6 measurements in a row have failed, last orders: refused",
        "pg://a can be measured again",
    ]


def test_one_database_that_answers_does_not_hide_another():
    failing = FailingWarehouses(lambda: NOON)
    for table, error in [("gone.main.t", "no file"), ("shop.main.t", None)] * 3:
        request = MeasureRequest(1, 1, Name("duckdb://shop", table))
        failing.note(request, [Measurement(WAREHOUSE, NOON, error=error)])
    assert list(failing.reasons()) == ["duckdb://shop (gone)"]
