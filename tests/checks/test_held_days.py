"""A held day is judged by itself, however much more a later write covers."""

import pytest

from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.findings import Status
from lineage_sentinel.model.names import Name
from tests.support.warehouses import expect
from tests.support.world import at, day, project
from tests.warehouse.files.lake import Lake

IN_WINDOW = "from payments where day >= :start and day < :end"
MOSTLY_SMALL = expect("column_values_to_be_between", "amount", max_value=100, mostly=0.9)
SOME_LARGE = {"amount": "case when i < 200 then 500 else 1 end"}
CONTRACTS = [
    ("duplicates: {key: [id, day], critical: 2%}", {"id": "case when i < 50 then 0 else i end"}),
    ("rules: [{name: mean, expression: avg(amount), max: 60}]", {"amount": "70"}),
    (
        f"rules: [{{name: mean, query: 'select avg(amount) {IN_WINDOW}', max: 60}}]",
        {"amount": "70"},
    ),
    ("suite: small.json", SOME_LARGE),
]


def holding_day_4(rig, contract, fault):
    table = rig(contract, stored=True)
    table.shop.suites["small.json"] = {"name": "small", "expectations": [MOSTLY_SMALL]}
    for number in range(5):
        table.load(number, **fault if number == 4 else {})
    assert table.held == [4]
    return table


@pytest.mark.parametrize(("contract", "fault"), CONTRACTS)
def test_a_wider_write_does_not_dilute_a_held_day(rig, contract, fault):
    table = holding_day_4(rig, contract, fault)
    table.report(0, days=5, clock="03:00")
    assert (table.held, table.last.breaches[0].status) == ([4], Status.CRITICAL)
    assert (table.gate(3).is_open, table.gate(4).is_open) == (True, False)
    table.store(4)
    table.report(0, days=5, clock="04:00")
    assert table.held == []


@pytest.mark.parametrize(("contract", "fault"), CONTRACTS)
def test_a_held_day_that_cannot_be_measured_stays_held(rig, monkeypatch, contract, fault):
    table = holding_day_4(rig, contract, fault)
    measure = table.shop.measurer._in_table

    def times_out_on_one_day(settings, request):
        if request.window.start == at(4):
            raise UnavailableError("too slow")
        return measure(settings, request)

    monkeypatch.setattr(table.shop.measurer, "_in_table", times_out_on_one_day)
    table.report(0, days=5, clock="03:00")
    assert table.held == [4]
    [error] = table.last.errors
    assert table.words(error.check) == "in a window that was held before, too slow"
    assert [one.kind for one in table.world.notifications if one.kind == "resolve"] == []


@pytest.mark.parametrize(
    "contract",
    [
        {"rules": [{"name": "mean", "expression": "avg(amount)", "max": 60}]},
        {"rules": [{"name": "mean", "query": "select avg(amount) from dataset", "max": 60}]},
        {"suite": "small.json"},
    ],
)
def test_nor_is_one_of_a_lakes_dated_folders_diluted(world, tmp_path, contract):
    lake, sales = Lake(tmp_path), Name("file", "sales")
    lake.suites["small.json"] = {"name": "small", "expectations": [MOSTLY_SMALL]}
    lake.project.warehouses["file"] = next(iter(lake.project.warehouses.values()))
    w = world(project({"name": "sales", **contract}, warehouses=["file"]), live=True)

    def held_after_writing(first, days):
        w.run(sales, start=max(w.now, at(5)), window=day(first, days))
        while w.requests:
            w.answer(w.requests[0], *lake.measurer.measure(w.requests[0]))
        holds = w.snapshot.catalog.state.holds.get(sales, ())
        return [window.start for hold in holds for window in hold.windows]

    def save(number, large):
        amounts = [500] * large + [1] * (10 - large)
        lake.save(f"sales/day={at(number).date()}/0.csv", amount=amounts)

    for number in range(5):
        save(number, large=2 if number == 4 else 0)
    assert held_after_writing(4, days=1) == [at(4)]
    assert held_after_writing(0, days=5) == [at(4)]
    save(4, large=0)
    assert held_after_writing(0, days=5) == []
