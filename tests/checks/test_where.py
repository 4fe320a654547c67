"""After a breach at a root, the warehouse is asked which rows it lies in."""

import pytest
import sqlalchemy as sa

from lineage_sentinel.model.commands import AddSilence, Open
from lineage_sentinel.model.measurements import SEGMENTS, Measurement
from lineage_sentinel.model.notifications import Action
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.notify.text import plain_text
from lineage_sentinel.queries.check import check
from lineage_sentinel.store import tables
from lineage_sentinel.store.view import View
from tests.checks.rig import PAYMENTS
from tests.support.world import at

NULLS = "{null_rate: {columns: {amount: 0%}}, show_values: true}"
CURRENCY = "case when i % 4 = 0 then 'NOK' else 'EUR' end"
IN_NOK = [{"column": "currency", "value": "NOK"}]


def in_nok(then, otherwise):
    return f"case when i % 4 = 0 then {then} else {otherwise} end"


def shop_with(rig, contract, nights=3):
    shop = rig(contract, stored=True)
    for number in range(nights):
        load(shop, number)
    return shop


def load(shop, number, **columns):
    shop.store(number, **{"currency": CURRENCY, "invoice_id": "i"} | columns)
    shop.report(number)


def breaks(shop, number=3):
    """Up to the point where only the search for the segment is owed."""
    load(shop, number, amount=in_nok("null", "i % 100"))
    (request,) = shop.world.searches
    return request


def search(shop):
    for request in list(shop.world.searches):
        shop.world.answer(request, *shop.shop.measurer.measure(request))


def checked(shop, number):
    project = shop.shop.project
    project = type(project)(project.folder, shop.world.project.rules, warehouses=project.warehouses)
    view = View.load(project, shop.world.database, scratch=True)
    return check(view, "payments", None, str(at(number).date()))


def test_the_page_does_not_wait_and_an_update_follows_that_wakes_nobody(rig):
    shop = shop_with(rig, NULLS)
    request = breaks(shop)
    assert (shop.world.told(), request.urgent) == ([("page", "payments")], False)
    search(shop)
    assert shop.world.told() == [("page", "payments"), ("update", "payments")]
    assert [sent.action for sent in shop.world.deliveries[-2:]] == [Action.TRIGGER, Action.UPDATE]
    update = shop.world.notifications[-1]
    assert update.summary.startswith(
        "payments has missing values in amount: all in currency = NOK;"
    )
    assert '"currency" = \'NOK\' AND "amount" IS NULL\n' in plain_text(update)
    assert shop.world.incident()["where"] == IN_NOK


def test_more_bad_writes_of_the_same_kind_cost_no_query_and_no_update(rig):
    shop = shop_with(rig, NULLS)
    breaks(shop)
    search(shop)
    load(shop, 4, amount=in_nok("null", "1"))
    assert shop.world.searches == []
    assert len(shop.world.told("update")) == 1


def test_a_second_fault_in_the_same_segment_is_no_news_of_where(rig):
    shop = shop_with(rig, NULLS.replace("0%", "0%, id: 0%"))
    breaks(shop)
    search(shop)
    load(shop, 4, amount=in_nok("null", "1"), id=in_nok("null", "i"))
    assert len(shop.world.searches) == 1
    search(shop)
    assert len(shop.world.told("update")) == 1
    assert shop.world.incident()["where"] == IN_NOK


def test_without_show_values_no_value_is_stored_or_sent(rig):
    shop = shop_with(rig, "{null_rate: {columns: {amount: 0%}}}")
    breaks(shop)
    search(shop)
    incident = shop.world.incident()
    assert incident["where"] == [{"column": "currency", "value": None}]
    assert shop.shop.sql(incident["query"]) == "NOK"
    everything = [shop.world.database.rows(sa.select(t)) for t in tables.metadata.sorted_tables]
    assert "NOK" not in repr([[tuple(row) for row in rows] for rows in everything])
    assert "NOK" not in repr(checked(shop, 3))


def test_a_failure_is_said_and_harms_nothing(rig):
    shop = shop_with(rig, NULLS)
    shop.world.answer(breaks(shop), Measurement(SEGMENTS, shop.world.now, error="timed out"))
    incident = shop.world.incident()
    assert (incident["where"], incident["where_detail"]) == ([], "not known: timed out")
    assert (shop.world.told(), shop.held, shop.last.errors) == ([("page", "payments")], [3], [])
    assert shop.world.searches == []
    breaks(shop, 4)
    search(shop)
    assert shop.world.incident()["where"] == IN_NOK


def test_rows_that_were_loaded_again_first_give_no_answer(rig):
    shop = shop_with(rig, NULLS)
    breaks(shop)
    load(shop, 3)
    search(shop)
    assert "written again" in shop.world.incident()["where_detail"]
    assert shop.world.told("update") == []


def test_a_silenced_incident_has_its_segment_and_sends_nothing(rig):
    shop = shop_with(rig, NULLS)
    shop.world.command(AddSilence("on-call", "payments", "moving", at(30)))
    breaks(shop)
    search(shop)
    assert (shop.world.told(), shop.world.incident()["where"]) == ([], IN_NOK)


def test_a_restart_loses_no_search(rig):
    shop = shop_with(rig, NULLS)
    breaks(shop)
    shop.world.restart()
    search(shop)
    assert shop.world.incident()["where"] == IN_NOK


def test_a_window_that_is_held_is_no_reference(rig):
    shop = shop_with(rig, "{volume: {expected: 1000}}")
    load(shop, 3, rows=100)
    search(shop)
    load(shop, 4)
    load(shop, 5, rows=100)
    starts = [window.start for window in shop.world.searches[-1].segments.references]
    assert (at(4) in starts, at(3) in starts, at(2) in starts) == (True, False, True)


STATED = {
    "volume: {expected: 1000, critical: 20%}": None,
    "null_rate: [amount]": {"amount": in_nok("null", "i % 100")},
    "schema: {required: [amount]}": {"amount": in_nok("null", "i % 100")},
    "duplicates: id": {"id": in_nok("0", "i")},
    "references: {column: invoice_id, to: invoices}": {"invoice_id": in_nok("-1 - i", "i")},
    "distribution: amount": {"amount": in_nok("i + 5000", "i % 100")},
    "drift: {columns: amount, critical: 4}": {"amount": in_nok("i + 5000", "i % 100")},
    "drift: {columns: amount, of: max, critical: 4}": {"amount": in_nok("i + 5000", "i % 100")},
    "drift: {columns: id, of: distinct, critical: 4}": {"id": in_nok("0", "i")},
    "schema: {values: {amount: [1, 2]}}": {"amount": in_nok("i + 3", "1")},
}


@pytest.mark.parametrize("stated", STATED)
def test_each_stated_check_is_placed_in_the_incident_and_by_check(rig, stated):
    shop = rig(f"{{{stated}, show_values: true}}", stored=True)
    shop.store(-9, invoice_id="i")
    shop.sql("create table invoices as select invoice_id from payments", "delete from payments")
    usual = {"amount": "1"} if "values" in stated else {}
    for number in range(7):
        load(shop, number, **usual)
    shop.store(7, **{"currency": CURRENCY, "invoice_id": "i"} | (STATED[stated] or {}))
    if STATED[stated] is None:
        shop.sql(f"delete from payments where currency = 'NOK' and day = '{at(7).date()}'")
    shop.report(7)
    search(shop)
    assert shop.world.incident()["where"][:1] == IN_NOK
    assert checked(shop, 7)["where"][:1] == IN_NOK
    assert checked(shop, 6)["where"] == []


def test_a_failed_not_null_test_is_placed(rig):
    shop = shop_with(rig, "{show_values: true}")
    load(shop, 3, amount=in_nok("null", "1"))
    shop.world.test("payments", amount=False)
    shop.world.wait(minutes=5)
    search(shop)
    assert shop.world.incident()["where"] == IN_NOK


def test_a_held_day_is_checked_against_a_baseline_without_it(rig):
    shop = shop_with(rig, "{null_rate: [amount], show_values: true}")
    breaks(shop)
    load(shop, 4)
    load(shop, 5)
    document = checked(shop, 3)
    (finding,) = document["findings"]
    assert (finding["status"], finding["baseline"], document["where"]) == ("critical", 0, IN_NOK)


MONITORED = {
    "nulls": {"amount": in_nok("null", "1 + i % 100")},
    "size": {"amount": in_nok("100 + i % 100 * 100", "1 + i % 100")},
    "zeros": {"amount": in_nok("0", "1 + i % 100")},
    "1970": {"paid_at": in_nok("'1970-01-01 00:00:00'", f"'{at(15).date()}'")},
    "repeats": {"id": in_nok("0", "i")},
}


@pytest.mark.parametrize("fault", MONITORED)
def test_what_a_monitor_finds_is_placed(rig, fault):
    shop = rig("{monitor: auto, show_values: true}", stored=True)
    for number in range(15):
        shop.store(number, 400, currency=CURRENCY, invoice_id="i", amount="1 + i % 100")
    load(shop, 15, **{"rows": 400, "amount": "1 + i % 100"} | MONITORED[fault])
    shop.world.wait(minutes=5)
    search(shop)
    assert shop.world.incident()["where"][:1] == checked(shop, 15)["where"][:1] == IN_NOK


@pytest.mark.parametrize("stays_open", [False, True])
def test_a_relapse_is_not_given_the_segment_of_the_fault_before_it(rig, stays_open):
    shop = shop_with(rig, NULLS)
    if stays_open:
        shop.world.command(Open("on-call", PAYMENTS, "no fees", "audit", Severity.P2))
    breaks(shop)
    search(shop)
    load(shop, 3)
    load(shop, 3, amount=in_nok("1", "null"))
    assert (len(shop.world.incidents), shop.world.incident()["where"]) == (1, [])
    search(shop)
    assert shop.world.incident()["where"] == [{"column": "currency", "value": "EUR"}]
