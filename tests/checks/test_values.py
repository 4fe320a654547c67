"""Distribution, drift, schema and precision."""

import math

import pytest

from lineage_sentinel.checks.check import is_same_family
from tests.checks.rig import first

SHAPE = {"id": "bigint", "amount": "numeric(18,2)"}


def crowded(count):
    """Moves the first rows into the lowest tenth."""
    return first(count, "0", "i % 100")


@pytest.mark.parametrize(("moved", "status"), [(100, "ok"), (200, "warn"), (300, "critical")])
def test_distribution_is_psi_over_ten_buckets(rig, moved, status):
    table = rig("distribution: amount", stored=True)
    table.load(0)
    assert table.status("distribution") == "learning"
    table.load(1, amount=crowded(moved))
    finding, other = table.finding("distribution"), 0.1 * (1 - moved / 1000)
    seen = [1 - 9 * other] + [other] * 9
    assert [one.seen for one in finding.buckets] == pytest.approx(seen)
    assert finding.value == pytest.approx(sum((s - 0.1) * math.log(s / 0.1) for s in seen))
    assert finding.status == status


def test_distribution_freezes_after_thirty_days(rig):
    table = rig("distribution: amount", stored=True)
    usual = []
    for number, moved in ((0, 0), (29, 100), (30, 100), (31, 100)):
        table.load(number, amount=crowded(moved))
        usual += [one.usual for one in table.finding("distribution").buckets[:1]]
    assert usual == pytest.approx([0.1, 0.145, 0.145])


def test_a_handful_of_values_has_no_distribution(rig):
    table = rig("distribution: amount", stored=True)
    table.load(0)
    table.load(1, 20, amount="0")
    assert table.status("distribution") == "skipped"


def test_distribution_still_sees_after_a_large_shift_is_accepted(rig):
    table = rig("distribution: amount", stored=True)
    table.load(0)
    table.load(1, amount="1000 + i % 100")
    assert table.accept().done
    verdicts = []
    for number, level in ((2, 1000), (3, 1000), (4, 2000)):
        table.load(number, amount=f"{level} + i % 100")
        verdicts.append(table.status("distribution"))
    assert verdicts == ["learning", "ok", "critical"]


def steady(table):
    """A mean of 100 and a standard deviation of 1."""
    for number, amount in enumerate((99, 101, 99, 101, 100)):
        table.load(number, 10, amount=str(amount))
        assert {one.status for one in table.last.findings if one.in_contract} == {"learning"}


@pytest.mark.parametrize(
    ("limit", "amount", "status"),
    [("", 101.9, "ok"), ("", 98, "warn"), ("", 900, "warn"), (", critical: 4", 104, "critical")],
)
def test_drift_warns_at_two_sigma_and_is_critical_only_if_asked(rig, limit, amount, status):
    table = rig(f"drift: {{columns: amount{limit}}}", stored=True)
    steady(table)
    table.load(5, 10, amount=str(amount))
    assert table.status("drift") == status


def test_drift_of_extremes_quotes_no_cell(rig):
    table = rig("drift: {columns: amount, of: [min, max, distinct]}", stored=True)
    steady(table)
    table.load(5, 10, amount=first(1, "7777", "100"))
    verdicts = [table.status("drift", one) for one in ("min", "max", "distinct")]
    assert verdicts == ["ok", "warn", "warn"]
    assert "777" not in repr(table.finding("drift", "max"))


def test_an_accepted_drift_keeps_its_spread(rig):
    table = rig("drift: {columns: amount, critical: 4}", stored=True)
    steady(table)
    table.load(5, 10, amount="200")
    table.accept()
    table.load(6, 10, amount="201")
    assert table.finding("drift").off == pytest.approx(1)


@pytest.mark.parametrize(
    ("columns", "status", "words"),
    [
        ({"ID": "INT8", "Amount": "decimal(20,2)"}, "ok", "as expected"),
        (SHAPE | {"note": "text"}, "warn", "note is new"),
        ({"id": "bigint"}, "critical", "amount is gone"),
        (SHAPE | {"id": "varchar"}, "critical", "id is varchar, not bigint"),
    ],
)
@pytest.mark.parametrize("promise", ["true", "{columns: {id: bigint, amount: decimal}}"])
def test_schema_against_the_declared_or_the_last(rig, promise, columns, status, words):
    table = rig(f"schema: {promise}")
    table.report(0, schema=SHAPE)
    table.report(1, schema=columns)
    assert table.status("schema") == status
    assert words in table.words("schema")


def test_a_new_column_warns_once_and_a_dropped_one_breaches_until_accepted(rig):
    table = rig("schema: true")
    verdicts = []
    for number, columns in enumerate([SHAPE] + [SHAPE | {"note": "text"}] * 2 + [SHAPE] * 2):
        table.report(number, schema=columns)
        verdicts.append(table.status("schema"))
    assert verdicts == ["learning", "warn", "ok", "critical", "critical"]
    assert table.accept().done
    assert table.held == []


def test_required_columns_and_enumerations_allow_no_exception(rig):
    table = rig("schema: {required: id, values: {currency: [EUR, USD]}}", stored=True)
    table.load(0, currency=first(1, "null", "'USD'"))
    assert table.last.breaches == []
    table.load(1, id=first(1, "null", "i"), currency=first(1, "'private'", "'EUR'"))
    assert [one.name for one in table.last.breaches] == ["required", "values"]
    assert "private" not in repr((table.last, table.world.notifications))


@pytest.mark.parametrize("contract", ["schema: {columns: {id: bigint}}", "precision: id"])
def test_a_broken_promise_is_no_level_to_accept(rig, contract):
    table = rig(contract)
    table.report(0, schema={"id": "double"})
    assert not table.accept().done
    assert table.held == [0]


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("integer", "NUMBER", True),
        ("bigint", "NUMBER(38,0)", True),
        ("bigint", "NUMBER(38,2)", False),
        ("string", "character varying(20)", True),
        ("timestamp", "TIMESTAMP_NTZ(9)", True),
        ("timestamp", "date", False),
        ("integer", "interval", False),
    ],
)
def test_types_are_compared_by_family(one, other, same):
    assert is_same_family(one, other) is same


def test_an_id_that_turns_float_is_held_until_its_type_is_back(rig):
    table = rig("precision: id")
    table.report(0, schema={"id": "double"})
    assert table.held == [0]
    table.report(0, schema={"id": "bigint"})
    assert (table.held, table.world.told()[-1]) == ([], ("resolve", "payments"))


@pytest.mark.parametrize(
    ("ids", "status"),
    [("i * 1024", "ok"), (f"{2**62} + i", "ok"), (f"{2**62} + i * 1024", "critical")],
)
def test_large_ids_that_all_fit_a_float_were_rounded(rig, ids, status):
    table = rig("precision: id", stored=True)
    table.load(0, id=ids)
    assert table.status("precision") == status
