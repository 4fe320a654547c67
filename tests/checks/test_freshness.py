from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from lineage_sentinel.checks.freshness import Calendar
from lineage_sentinel.config.checks import Freshness
from tests.checks.rig import rules_for
from tests.support.world import NAMESPACE, at

NEW_YORK = ZoneInfo("America/New_York")
POLLED = f"namespace: {NAMESPACE}\nfreshness: {{column: paid_at, check_every: 30m, max_age: 2h}}"


def page_times(table):
    return [page.at for page in table.world.pages]


def test_weekends_and_holidays_are_quiet_and_a_missed_monday_is_not(rig):
    table = rig("freshness: {by: '09:00', days: mon-fri}", holidays=[str(at(2).date())])
    for morning in (0, 1, 3, 4):
        table.report(morning - 1)
    table.world.until(at(7))
    assert table.world.told("page", "ticket") == []
    table.world.until(at(7, "09:05"))
    assert table.world.paged == ["payments"]


@pytest.mark.parametrize("month_and_day", [(3, 6), (10, 30)])
def test_a_clock_change_gives_one_deadline_a_day(month_and_day):
    calendar = Calendar(Freshness(by="02:00"), NEW_YORK)
    now = start = datetime(2026, *month_and_day, tzinfo=NEW_YORK)
    days = []
    for _ in range(5):
        now = calendar.next_deadline(now, None).due
        days.append((now.astimezone(NEW_YORK).date() - start.date()).days)
    assert days == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("month_and_day", [(3, 6), (10, 30)])
def test_a_clock_change_gives_no_false_breach(world, month_and_day):
    first = datetime(2026, *month_and_day, 1, 30, tzinfo=NEW_YORK)
    rules = rules_for("freshness: {by: '02:00'}", timezone="America/New_York")
    platform = world(rules, start=first.astimezone(UTC))
    for number in range(5):
        platform.run("payments", start=(first + timedelta(days=number)).astimezone(UTC))
    platform.wait(hours=12)
    assert platform.told("page", "ticket") == []


def test_rewriting_an_old_partition_is_neither_fresh_nor_today_s_volume(rig):
    table = rig("{freshness: {by: '09:00'}, volume: true}")
    table.report(-30, 400)
    table.report(-1, 1000)
    table.world.until(at(1, "02:00"))
    table.report(-30, 400)
    assert (table.status("volume"), table.finding("volume").baseline) == ("ok", 400)
    table.world.until(at(1, "09:05"))
    assert table.world.paged == ["payments"]


@pytest.mark.parametrize(
    ("promise", "due"), [("max_age: 3h", "05:05"), ("schedule: '0 */2 * * *', grace: 20m", "04:20")]
)
def test_age_and_schedule_page_when_they_run_out(rig, promise, due):
    table = rig(f"freshness: {{{promise}}}")
    table.report(-1)
    table.world.until(at(0, "12:00"))
    assert page_times(table) == [at(0, due)]


def poll(table, until, latest=None):
    if latest:
        table.store(0, 1, paid_at=f"'{latest:%Y-%m-%d %H:%M:%S}'")
    table.answer()
    while table.world.now < until:
        table.world.wait(minutes=30)
        table.answer()


def test_a_table_with_no_events_is_polled_until_stale_and_again_until_fresh(rig):
    table = rig(POLLED, stored=True)
    poll(table, at(0, "01:00"), latest=at(0))
    poll(table, at(0, "02:30"), latest=at(0, "01:00"))
    assert table.world.told("page", "ticket") == []
    poll(table, at(0, "04:00"))
    assert page_times(table) == [at(0, "03:00")]
    poll(table, at(0, "04:30"), latest=at(0, "04:00"))
    assert table.world.told()[-1] == ("resolve", "payments")


def test_the_warehouse_is_asked_once_more_before_a_page(rig):
    table = rig(POLLED.replace("30m", "1d"), stored=True)
    poll(table, at(0, "01:30"), latest=at(0))
    poll(table, at(0, "03:00"), latest=at(0, "01:30"))
    assert table.world.told("page", "ticket") == []


def test_polls_do_not_pile_up_and_an_unanswered_one_does_not_lose_the_page(rig):
    table = rig(POLLED, stored=True)
    poll(table, at(0), latest=at(0))
    table.world.until(at(0, "06:00"))
    assert (len(table.world.requests), page_times(table)) == (1, [at(0, "02:02")])


def test_a_row_dated_next_year_does_not_blind_later_polls(rig):
    table = rig(POLLED, stored=True)
    poll(table, at(0), latest=at(365))
    (digest_item,) = table.world.driver.engine.state.digest_items.values()
    assert "over a day ahead" in digest_item.finding.detail
    for hour in range(6):
        poll(table, at(0, f"{hour + 1}:00"), latest=at(0, f"{hour}:00"))
    assert table.world.told("page", "ticket") == []


def test_polling_starts_when_a_warehouse_is_added(rig):
    table = rig(POLLED)
    table.world.wait(minutes=10)
    table.world.load(rules_for(POLLED, stored=True))
    table.world.wait(minutes=30)
    assert [request.latest.column for request in table.world.requests] == ["paid_at"]


def test_new_rows_that_a_poll_finds_get_the_other_checks(rig):
    table = rig(f"{POLLED}\nduplicates: id", stored=True)
    table.store(0, id="1")
    table.answer()
    assert table.status("duplicates") == "critical"
    assert not table.gate().is_open
