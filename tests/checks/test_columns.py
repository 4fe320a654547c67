"""Null rates, duplicates, references and rules."""

import pytest

from lineage_sentinel.model.errors import UsageError
from tests.checks.rig import first, rules_for

REFERENCES = "references: {column: invoice_id, to: invoices, key: id}"


@pytest.mark.parametrize(
    ("usual", "nulls", "status"),
    [
        ("10%", 149, "ok"),
        ("10%", 150, "warn"),
        ("10%", 249, "warn"),
        ("10%", 250, "critical"),
        ("10%", 0, "ok"),
        ("0.1%", 50, "ok"),  # fifty times the usual, but not over 5%
        ("0.1%", 51, "critical"),
        ("2%", 100, "warn"),  # five times, and no more
        ("2%", 101, "critical"),
    ],
)
def test_null_rate_thresholds(rig, usual, nulls, status):
    table = rig(f"null_rate: {{columns: {{email: {usual}}}}}")
    table.report(0, 1000, nulls={"email": nulls})
    assert table.status("null_rate") == status


def test_every_null_rate_threshold_can_be_set(rig):
    limits = "warn: 20pp, critical: 50pp, critical_times: 30, critical_above: 40%"
    table = rig(f"null_rate: {{columns: {{a: 1%, b: 1%, c: 1%}}, {limits}}}")
    table.report(0, 1000, nulls={"a": 200, "b": 400, "c": 401})
    assert [table.status("null_rate", one) for one in "abc"] == ["ok", "warn", "critical"]
    assert table.words("null_rate", "b") == (
        "40% null, against the usual 1% (warns at +20 pp, critical at +39 pp). Band up to 40%: "
        "the usual is as the contract states; the upper edge is as the contract states"
    )


def test_usual_rates_are_learned_and_the_worst_column_decides(rig):
    table = rig("null_rate: true", stored=True)
    table.load(0, currency=first(300, "null", "'EUR'"))
    assert table.status("null_rate", "currency") == "learning"
    table.load(1, currency=first(310, "null", "'EUR'"), invoice_id="null")
    assert table.status("null_rate", "currency") == "ok"
    assert [one.column for one in table.last.breaches] == ["invoice_id"]
    assert table.held == [1]


def test_a_column_that_the_contract_leaves_out_breaches_nothing(rig):
    table = rig("null_rate: email")
    table.report(0, 1000, nulls={"email": 0, "note": 0})
    table.report(1, 1000, nulls={"email": 0, "note": 1000})
    assert (table.status("null_rate"), table.held) == ("ok", [])


def test_an_accepted_rate_stands_until_the_contract_states_another(rig):
    table = rig("null_rate: {columns: {email: 1%}}")
    table.report(0, 1000, nulls={"email": 300})
    table.accept()
    table.report(1, 1000, nulls={"email": 300})
    assert table.status("null_rate") == "ok"
    table.world.load(rules_for("null_rate: {columns: {email: 2%}}"))
    table.report(2, 1000, nulls={"email": 300})
    assert table.status("null_rate") == "critical"


def test_a_misspelt_column_is_an_error(rig):
    table = rig("null_rate: curency", stored=True)
    table.load(0)
    assert table.status("null_rate") == "error"
    assert "no column curency" in table.gate(0).reason


@pytest.mark.parametrize(
    ("repeats", "status"), [(1, "ok"), (2, "warn"), (19, "warn"), (20, "critical")]
)
def test_duplicates_thresholds(rig, repeats, status):
    table = rig("duplicates: id", stored=True)
    table.load(0, 2000, id=first(repeats, "1999", "i"))
    assert table.status("duplicates") == status
    assert f"{repeats} of 2,000 rows" in table.words("duplicates")


def test_a_key_may_have_several_columns_and_come_back_in_another_window(rig):
    table = rig("duplicates: {key: [id, invoice_id]}", stored=True)
    for number in (0, 1):
        table.load(number, id="i / 10")
        assert table.status("duplicates") == "ok"


@pytest.mark.parametrize(
    ("orphans", "status"), [(1, "ok"), (2, "warn"), (19, "warn"), (20, "critical")]
)
def test_references_thresholds_where_a_null_is_no_orphan(rig, orphans, status):
    table = rig(REFERENCES, stored=True)
    table.sql("create table invoices as select 1 as id")
    table.load(0, invoice_id=first(orphans, "404", first(500, "null", "1")))
    assert table.status("references") == status


def test_a_missing_parent_is_an_error_that_spares_the_other_checks(rig):
    table = rig(f"{REFERENCES}\nduplicates: id", stored=True)
    table.load(0)
    assert (table.status("references"), table.status("duplicates")) == ("error", "ok")


@pytest.mark.parametrize(
    ("amount", "status"),
    [(9, "critical"), (10, "warn"), (20, "ok"), (30, "ok"), (40, "warn"), (41, "critical")],
)
def test_a_rule_s_bounds_are_inclusive(rig, amount, status):
    bounds = "min: 10, warn_min: 20, warn_max: 30, max: 40"
    table = rig(f"rules: {{name: basket, expression: avg(amount), {bounds}}}", stored=True)
    table.load(0, amount=str(amount))
    assert table.status("rules") == status


def test_a_rule_ties_out_to_another_table_and_prints_its_number_in_full(rig):
    total = "(select sum(amount) from {} where day >= :start and day < :end)"
    query = f"select {total.format('payments')} - {total.format('ledger')}"
    table = rig(f"rules: [{{name: tie-out, query: '{query}', min: 0, max: 0}}]", stored=True)
    table.store(0)
    table.sql("create table ledger as select * from payments")
    table.report(0)
    assert table.status("rules") == "ok"
    table.load(0, amount=first(1, "1234567.25", "i % 100"))
    assert table.words("rules") == "1,234,567.25 (critical below 0, critical above 0)"


@pytest.mark.parametrize("expression", ["avg(nothing)", "max(null)", "amount"])
def test_a_rule_that_gives_no_number_is_an_error(rig, expression):
    table = rig(f"rules: {{name: odd, expression: '{expression}', min: 0}}", stored=True)
    table.load(0)
    assert table.status("rules") == "error"


def test_a_rule_s_bounds_must_be_in_order(rig):
    with pytest.raises(UsageError, match="must rise in that order"):
        rig("rules: {name: rate, expression: avg(ok), min: 0.95, warn_min: 0.9}")
