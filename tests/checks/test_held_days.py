"""A held day is judged by itself, however much more a later write covers."""

import pytest

from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.findings import Status
from lineage_sentinel.model.measurements import ProfileTask
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import Window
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


def time_out_on_day_4(table, monkeypatch):
    measure = table.shop.measurer._in_table

    def in_table(settings, request):
        if request.window.start == at(4):
            raise UnavailableError("too slow")
        return measure(settings, request)

    monkeypatch.setattr(table.shop.measurer, "_in_table", in_table)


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
    time_out_on_day_4(table, monkeypatch)
    table.report(0, days=5, clock="03:00")
    assert table.held == [4]
    [error] = table.last.errors
    assert table.words(error.check) == "in a window that was held before, too slow"
    assert [one.kind for one in table.world.notifications if one.kind == "resolve"] == []


@pytest.mark.parametrize(("contract", "fault"), CONTRACTS)
def test_so_does_it_while_another_held_day_still_fails(rig, monkeypatch, contract, fault):
    table = holding_day_4(rig, contract, fault)
    for number in range(5, 10):
        table.load(number, **fault if number == 5 else {})
    time_out_on_day_4(table, monkeypatch)
    table.report(0, days=10, clock="03:00")
    assert table.held == [4, 5]


@pytest.mark.parametrize(("contract", "fault"), CONTRACTS)
def test_a_write_that_covers_part_of_a_hold_does_not_dilute_that_part(rig, contract, fault):
    table = holding_day_4(rig, contract, fault)
    table.store(5, **fault)
    table.report(4, days=2)
    table.report(0, days=5, clock="03:00")
    assert [table.gate(number).is_open for number in (3, 4, 5)] == [True, False, False]


def test_a_rule_that_needs_a_window_still_holds_its_day_through_a_full_refresh(rig):
    contract, fault = CONTRACTS[2]
    table = holding_day_4(rig, contract, fault)
    table.report(5, window=None)
    assert (table.held, len(table.last.breaches), len(table.last.errors)) == ([4], 1, 1)
    assert not table.gate(3).is_open
    table.load(4)
    assert table.held == []


def test_a_day_that_a_warning_holds_is_the_only_one_that_stays_held(rig):
    contract = "hold_on: warn\nrules: [{name: mean, expression: avg(amount), warn_max: 60}]"
    table = holding_day_4(rig, contract, {"amount": "70"})
    for clock in ("03:00", "04:00"):
        table.report(0, days=5, clock=clock)
        assert table.held == [4]


def test_a_held_day_that_has_been_deleted_is_let_go(rig):
    table = holding_day_4(rig, "suite: small.json", SOME_LARGE)
    mean = expect("column_mean_to_be_between", "amount", max_value=60)
    table.shop.suites["small.json"]["expectations"] = [MOSTLY_SMALL, mean]
    table.store(4, rows=0)
    table.report(0, days=5, clock="03:00")
    assert (table.held, table.last.breaches) == ([], [])


def test_a_held_day_of_nothing_but_nulls_is_not_repaired(rig):
    table = holding_day_4(rig, "suite: small.json", SOME_LARGE)
    table.store(4, amount="null")
    table.report(0, days=5, clock="03:00")
    assert table.held == [4]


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


def test_files_with_no_dates_are_not_judged_as_a_held_day(tmp_path):
    lake = Lake(tmp_path)
    lake.save("sales/a.csv", amount=range(700))
    [taken] = lake.measurer.measure(
        lake.ask("sales", window=Window(*day(0, 7)), profile=ProfileTask(parts=[Window(*day(4))]))
    )
    assert (taken.rows, taken.parts) == (700, [])
