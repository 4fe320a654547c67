"""A warning that comes back within two days is critical, for the first six checks alone."""

import pytest

from tests.checks.rig import PAYMENTS, first
from tests.support.world import at

MILDLY_OFF = {
    "volume": ("{expected: 1000}", {"rows": 800}),
    "null_rate": ("{columns: {currency: 5%}}", {"currency": first(120, "null", "'EUR'")}),
    "duplicates": ("id", {"id": first(5, "999", "i")}),
    "references": ("{column: invoice_id, to: invoices}", {"invoice_id": first(5, "404", "0")}),
    "distribution": ("amount", {"amount": first(200, "0", "i % 100")}),
    "rules": ("{name: low, expression: min(amount), warn_min: 0}", {"amount": "-1"}),
}


def verdicts(rig, check, *days):
    settings, fault = MILDLY_OFF[check]
    table = rig(f"{check}: {settings}", stored=True)
    table.load(0)
    table.sql("create table invoices as select invoice_id from payments")
    found = []
    for number in days:
        table.load(number, **fault)
        found.append(table.status(check))
    return table, found


@pytest.mark.parametrize("check", [one for one in MILDLY_OFF if one != "rules"])
def test_a_warning_repeated_within_two_days_is_critical(rig, check):
    table, found = verdicts(rig, check, 1, 3, 4, 7)
    assert found == ["warn", "critical", "critical", "warn"]
    assert table.held == [3, 4]


def test_a_page_says_that_it_is_a_repeat(rig):
    table, _ = verdicts(rig, "volume", 1, 2)
    assert table.words("volume").endswith("critical since it also warned in the last two days")


def test_a_second_warning_on_the_same_day_is_no_repeat(rig):
    assert verdicts(rig, "volume", 1, 1)[1] == ["warn", "warn"]


def test_a_rule_s_warning_stays_a_warning(rig):
    assert verdicts(rig, "rules", 1, 2)[1] == ["warn", "warn"]


def test_drift_and_schema_warnings_stay_warnings(rig):
    table = rig("{drift: amount, schema: true}", stored=True)
    for number in range(5):
        table.load(number, 10)
    for number in (5, 6):
        table.sql(f"alter table payments add column note_{number} text")
        table.load(number, 10, amount=str(10**number))
        assert (table.status("drift"), table.status("schema")) == ("warn", "warn")


@pytest.mark.parametrize(
    ("again", "pages"), [(1, [at(2, "07:00")]), (2, [at(3, "07:00")]), (3, [])]
)
def test_missing_warn_by_again_pages_at_warn_by(rig, again, pages):
    table = rig("freshness: {warn_by: '07:00', by: '09:00'}")
    table.report(-1)
    for number in range(5):
        table.report(number, clock="08:00" if number in (0, again) else "06:00")
    assert [page.at for page in table.world.pages] == pages
    assert table.held == []


def test_missing_warn_by_counts_towards_a_repeat_though_it_was_forecast(rig):
    table = rig("freshness: {warn_by: '07:00', by: '09:00'}")
    for number in range(-1, 10):
        table.report(number)
    table.report(10, clock="08:00")
    table.world.until(at(12, "07:30"))
    (breach,) = table.world.snapshot.state.breaches.on(PAYMENTS)
    assert breach.finding.repeated
