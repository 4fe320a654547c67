"""`monitor: auto` on a table that is loaded a day at a time."""

import pytest

from lineage_sentinel.checks.learning import expect
from lineage_sentinel.checks.wording import describe
from lineage_sentinel.model.commands import AcceptBaseline
from lineage_sentinel.model.measurements import Acceptance
from lineage_sentinel.model.time import HOUR
from lineage_sentinel.queries.baselines import show_baseline
from lineage_sentinel.store.view import View
from tests.checks.monitored import ROWS, Monitored
from tests.checks.rig import PAYMENTS, first
from tests.support.world import at, day

FULL_REFRESH = {"lifecycleStateChange": "OVERWRITE"}
FAULTS = {
    "nulls": ({"currency": first(100, "null", "'EUR'")}, "nulls", "currency", "P1"),
    "blanks": ({"currency": first(100, "' '", "'EUR'")}, "blanks", "currency", "P1"),
    "zeros": ({"amount": first(100, "0", "1 + i % 90")}, "zeros", "amount", "P2"),
    "cents": ({"amount": "100 * (1 + i % 90)"}, "size", "amount", "P1"),
    "some cents": (
        {"amount": f"{first(40, '100', '1')} * (1 + i % 90)"},
        "scatter",
        "amount",
        "P2",
    ),
    "respelled": ({"currency": "'eur'"}, "new values", "currency", "P2"),
    "one is lost": ({"currency": "'EUR'"}, "vanished values", "currency", "P2"),
    "1970": ({"paid_at": "'1970-01-21 10:00:00'"}, "1970", "paid_at", "P1"),
    "another day": ({"paid_at": "'2026-01-21 10:00:00'"}, "outside", "paid_at", "P1"),
    "keys twice": ({"id": "i / 2"}, "repeats", "id", "P1"),
}


@pytest.fixture
def monitored(rig):
    return lambda *args, **more: Monitored(rig, *args, **more)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_very_first_write_is_held(monitored, fault):
    columns, metric, column, severity = FAULTS[fault]
    table = monitored()
    table.load(0, **columns)
    assert (metric, column) in table.breached
    assert table.held == [0]
    assert table.world.incident()["severity"] == severity


def test_healthy_days_are_quiet_and_a_repair_lifts_the_hold(monitored, database_url):
    table = monitored(url=database_url)
    for number in range(3):
        table.load(number)
    assert table.world.notifications == []
    table.load(3, currency="null")
    table.load(3)
    assert table.held == []
    assert table.world.told("page", "resolve") == [("page", "payments"), ("resolve", "payments")]


def test_rows_loaded_twice_page(monitored):
    table = monitored()
    table.store(0)
    table.sql(f"insert into payments select * from payments where day = '{at(0).date()}'")
    table.report(0)
    assert ("repeats", None) in table.breached
    assert table.world.paged == ["payments"]


def test_a_load_that_stops_early_is_seen_by_its_times_though_its_count_is_usual(monitored):
    table = monitored()
    table.load(0, minutes_apart=2)
    assert table.breached == [("early end", "paid_at")]


def test_ids_and_the_calendar_are_not_amounts(monitored):
    table = monitored()
    table.load(0, invoice_id="1000000 + i")
    assert table.breached == []


def test_a_number_that_passes_through_zero_may_be_zero(monitored):
    summer, winter = {"amount": "15 + i % 10"}, {"amount": "-15 - i % 10"}
    table = monitored(past=dict.fromkeys(range(-56, 0), summer) | {-56: winter})
    table.load(0, amount="i % 5 - 1")
    assert table.breached == []
    table.load(1, **summer)
    table.load(2, amount=first(100, "0", summer["amount"]))
    assert table.breached == [("zeros", "amount")]
    table.load(3, amount="-1")
    assert table.breached == [("size", "amount")]


@pytest.mark.parametrize(
    "amount",
    ["1 + i % 3", "(i % 90 - 45.5) * 7", "i % 41 - 20", "2 * (i % 2) - 1"],
    ids=["count", "ledger", "delay", "votes"],
)
def test_zeros_that_stand_out_from_their_neighbours_are_a_breach(monitored, amount):
    table = monitored(past={number: {"amount": amount} for number in range(-56, 0)})
    table.load(0, amount=first(100, "0", amount))
    assert ("zeros", "amount") in table.breached


def test_a_finding_prints_its_value_its_band_and_where_that_is_from(monitored):
    table = monitored()
    table.load(0)
    table.load(1, amount="100 * (1 + i % 90)")
    assert describe(table.last.breaches[0]) == (
        "monitor size on amount: its typical size is 3,090, against the usual 30.9. "
        "Band 12.3 to 77.2: the usual is the median of the last 7 good writes; "
        "both edges are at the default"
    )


def test_one_stray_null_warns_at_the_most(monitored):
    table = monitored()
    table.load(0, invoice_id=first(2, "null", "i % 10"))
    assert (table.status("monitor", "invoice_id", "nulls"), table.held) == ("warn", [])


def test_a_fault_in_the_past_does_not_widen_the_band(monitored):
    broken = {"currency": first(150, "null", "'EUR'")}
    table = monitored(past=dict.fromkeys(range(-20, -12), broken))
    table.load(0, **broken)
    assert ("nulls", "currency") in table.breached


def test_what_a_weekday_always_does_is_usual_on_that_day_alone(monitored):
    sundays = {"invoice_id": first(200, "null", "i % 10"), "currency": "'EUR'"}
    table = monitored(past=dict.fromkeys(range(-50, 0, 7), sundays))
    table.load(0, **sundays)
    assert {"nulls", "vanished values"} <= {metric for metric, _ in table.breached}
    table.load(6, **sundays)
    assert table.breached == []


def test_with_no_past_it_says_that_it_is_learning_and_until_when(monitored):
    table = monitored(weeks=0)
    table.load(0)
    assert "not judged by monitor" in table.gate(0).reason
    details = {finding.detail for finding in table.last.findings if finding.check != "schema"}
    assert "learning for 7 more writes, until about 2026-03-09" in details
    assert any(detail.endswith("Learning until 2026-03-09") for detail in details)
    for number in range(1, 7):
        table.load(number)
    table.load(7, currency="null")
    assert table.held == [7]


def test_the_past_is_read_once(monitored):
    table = monitored(weeks=0)
    table.load(0)
    table.store(1)
    table.report(1, answer=False)
    assert not table.world.requests[0].profile.past


def test_a_fault_that_stays_is_never_learned(monitored):
    table = monitored()
    for number in range(12):
        table.load(number, currency="null")
    assert table.held == list(range(12))
    assert table.world.paged == ["payments"]


def test_a_lasting_shift_is_one_incident_and_is_not_held_for_ever(monitored):
    table = monitored()
    for number in range(9):
        table.load(number, amount="5 * (1 + i % 90)")
    assert table.held == list(range(5))
    assert [incident["status"] for incident in table.world.incidents] == ["open"]
    assert "it is not held, though it is in breach" in table.gate(8).reason
    assert table.world.command(AcceptBaseline("on-call", PAYMENTS, "new prices")).done
    table.load(9, amount="5 * (1 + i % 90)")
    assert (table.held, table.breached) == ([], [])
    table.load(10)
    assert table.breached == [("size", "amount")]


def test_accepting_new_spellings_replaces_the_old_ones(monitored):
    table = monitored()
    lower = {"currency": "case when i % 3 = 0 then 'usd' else 'eur' end"}
    table.load(0, **lower)
    assert table.accept().done
    table.load(1, **lower)
    assert (table.held, table.breached) == ([], [])


def test_a_shift_that_only_warns_is_a_breach_on_its_third_day(monitored):
    table = monitored()
    verdicts = []
    for number in range(3):
        table.load(number, amount="2 * (1 + i % 90)")
        verdicts.append(table.status("monitor", "amount", "size"))
    assert verdicts == ["warn", "warn", "critical"]
    assert table.world.told("page", "ticket") == [("ticket", "payments")]


def test_on_a_holiday_what_is_only_unusual_only_warns(monitored):
    table = monitored(holidays=[str(at(n).date()) for n in (0, 1)])
    table.load(0, ROWS // 5, currency="'EUR'")
    table.load(1, currency="null")
    assert table.held == [1]


def test_hold_on_never_tells_without_holding(monitored):
    table = monitored("{monitor: auto, hold_on: never}")
    table.load(0, currency="null")
    assert (table.world.paged, table.held) == (["payments"], [])
    assert table.gate(0).is_open
    assert "in breach: monitor nulls on currency" in table.gate(0).reason


def test_a_stated_check_wins_and_false_removes(monitored):
    stated = "null_rate: {columns: [currency], warn: 50pp, critical: 60pp, critical_above: 60%}"
    table = monitored(f"{{monitor: auto, volume: false, {stated}}}")
    table.load(0, 3 * ROWS, minutes_apart=1.6, currency=first(200, "null", Monitored.CURRENCY))
    assert table.breached == []
    table.load(1, invoice_id="null")
    assert table.breached == [("nulls", "invoice_id")]


def test_taking_the_monitor_away_ends_its_hold(monitored):
    table = monitored()
    table.load(0, currency="null")
    table.change_contract("monitor: light")
    assert table.held == []


@pytest.mark.parametrize("show_values", [False, True])
def test_values_are_stored_and_shown_only_with_show_values(monitored, show_values):
    table = monitored(f"{{monitor: auto, show_values: {show_values}}}")
    table.load(0)
    table.load(1, currency="'EUR'")
    assert ("USD" in describe(table.last.breaches[0])) is show_values
    assert (b"USD" in table.everything_stored()) is show_values


def test_a_new_key_for_digests_is_no_change_of_values(monitored):
    table = monitored()
    table.load(0)
    table.shop.configure(table.shop.url, digest_key="another key altogether")
    table.load(1)
    assert table.status("monitor", "currency", "vanished values") == "learning"
    assert table.held == []


def test_a_healthy_write_has_a_few_findings_and_in_the_end_no_numbers(monitored):
    table = monitored()
    write = table.load(0)
    assert len(write.findings) <= 16 < len(write.each_finding)
    assert write.passes("monitor:nulls:currency")
    for number in range(1, 5):
        table.load(number)
    stored = table.world.snapshot.state.history.write(write.id)
    assert stored.measurements["warehouse"].columns == {}
    assert stored.passes("monitor:nulls:currency")


def test_what_it_has_learned_outlives_a_restart(monitored):
    table = monitored()
    table.load(0)
    table.world.restart()
    table.load(1, amount="100 * (1 + i % 90)")
    assert table.breached == [("size", "amount")]


def test_baseline_show_lists_each_number_s_level(monitored):
    table = monitored()
    table.load(0)
    view = View.load(table.world.project, table.world.database, scratch=True)
    [learned] = show_baseline(view, "payments", None)["baselines"]
    levels = {(level["name"], level["column"]): level for level in learned["monitor"]}
    assert levels["size", "amount"]["median"] == pytest.approx(30.9, abs=0.1)
    assert (levels["nulls", "currency"]["median"], levels["nulls", "id"]["writes"]) == (0, 56)


def test_an_expected_new_value_is_known_from_then_on_beside_the_old_ones(monitored):
    table = monitored()
    pounds = {"currency": first(150, "'GBP'", Monitored.CURRENCY)}
    write = table.load(0, **pounds)
    acceptance = Acceptance(table.world.now, "on-call", "a new market", [])
    assert expect(PAYMENTS, write, table.world.snapshot.catalog, acceptance) == ["monitor"]
    table.load(1, **pounds)
    assert table.breached == []
    table.load(2, currency="'GBP'")
    assert table.breached == [("vanished values", "currency")]


def test_a_fault_that_a_holiday_excused_does_not_widen_the_band(monitored):
    table = monitored(holidays=[str(at(0).date())])
    table.load(0, amount="20 * (1 + i % 90)")
    table.load(5, amount="20 * (1 + i % 90)")
    assert table.held == [5]


@pytest.mark.parametrize("column", ["loaded_at", "written"])
def test_a_column_that_is_stamped_on_load_may_be_stamped_late(monitored, column):
    table = monitored()
    table.sql(f"alter table payments add column {column} timestamp")
    table.sql(f"update payments set {column} = datetime(day, '25 hours')")
    table.load(0, **{column: f"'{at(3).date()} 09:00:00'"})
    assert table.breached == []


def test_rows_that_are_completed_over_days_are_learned_as_they_land(monitored):
    unsettled = {-2: 60, -1: 180}
    past = {n: {"invoice_id": first(rows, "null", "1")} for n, rows in unsettled.items()}
    table = monitored(past=past)
    table.load(0, invoice_id="null")
    assert table.status("monitor", "invoice_id", "nulls") == "learning"


def test_values_respelled_in_the_last_days_of_the_past_are_not_taken_for_usual(monitored):
    lower = {"currency": f"lower({Monitored.CURRENCY})"}
    table = monitored(past={-2: lower, -1: lower})
    table.load(0, **lower)
    assert ("new values", "currency") in table.breached


def test_turning_on_show_values_names_a_fault_and_does_not_end_it(monitored):
    table = monitored()
    table.load(0, currency="'eur'")
    table.change_contract("{monitor: auto, show_values: true}")
    assert table.load(0, currency="'eur'").breaches[0].categories == ("eur",)
    table.load(0)
    assert table.held == []


def test_a_new_key_for_digests_does_not_end_a_fault_in_the_values(monitored):
    table = monitored()
    table.load(0, currency=first(200, "'eur'", Monitored.CURRENCY))
    table.shop.configure(table.shop.url, digest_key="another key altogether")
    for number in range(10):
        table.load(number, currency=first(200, "'eur'", Monitored.CURRENCY))
    assert (table.held, table.world.incident()["status"]) == ([0], "open")


def test_junk_that_the_first_rows_hide_does_not_outlast_its_repair(monitored, monkeypatch):
    monkeypatch.setattr("lineage_sentinel.warehouse.monitored.SAMPLE_ROWS", 90)
    table = monitored()
    table.load(0, currency=first(100, Monitored.CURRENCY, "'junk ' || i"))
    assert table.held == [0]
    table.load(0)
    assert table.held == []


@pytest.mark.parametrize("rerun", [{"days": 7}, {"lifecycleStateChange": FULL_REFRESH}])
@pytest.mark.parametrize(
    "fault", [{"amount": "100 * (1 + i % 90)"}, {"rows": 100, "minutes_apart": 14}]
)
def test_a_wider_write_repairs_a_held_day_only_if_that_day_is_good(monitored, rerun, fault):
    table = monitored()
    table.load(0, **fault)
    table.rerun(-6, **rerun)
    assert (table.held, table.world.incident()["status"]) == ([0], "open")
    table.store(0)
    table.rerun(-6, **rerun)
    assert table.held == []
    table.load(1)
    assert table.world.incident()["status"] == "resolved"


def test_a_window_that_fills_through_the_day_is_not_held_for_what_comes_later(monitored):
    shifts = {"currency": "case when i < 100 then 'night' when i < 200 then 'day' else 'eve' end"}
    table = monitored("{monitor: auto, volume: false}", past=dict.fromkeys(range(-56, 0), shifts))
    for number in range(4):
        for hour in (6, 12, 18, 24):
            table.store(number, ROWS * hour // 24, **shifts)
            table.world.run("payments", start=at(number) + hour * HOUR, window=day(number))
            table.answer()
    assert table.world.told("page", "ticket") == []


def test_accepted_values_are_watched_at_once(monitored):
    table = monitored()
    table.load(0, currency="'GBP'")
    assert table.accept().done
    table.load(1, currency="'???'")
    assert ("new values", "currency") in table.breached


def test_a_backfill_that_comes_first_does_not_use_up_the_past(monitored):
    table = monitored()
    table.report(-56)
    table.load(0, amount="100 * (1 + i % 90)")
    assert table.breached == [("size", "amount")]
