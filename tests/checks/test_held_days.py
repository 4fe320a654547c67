"""A held day is judged by itself, however much more a later write covers."""

import pytest

from lineage_sentinel.model.findings import Status

CONTRACTS = [
    ("duplicates: {key: [id, day], critical: 2%}", {"id": "case when i < 50 then 0 else i end"}),
    ("rules: [{name: mean, expression: avg(amount), max: 60}]", {"amount": "70"}),
]


@pytest.mark.parametrize(("contract", "fault"), CONTRACTS)
def test_a_wider_write_does_not_dilute_a_held_day(rig, contract, fault):
    table = rig(contract, stored=True)
    for number in range(5):
        table.load(number, **fault if number == 4 else {})
    assert table.held == [4]
    table.report(0, days=5, clock="03:00")
    assert (table.held, table.last.breaches[0].status) == ([4], Status.CRITICAL)
    table.store(4)
    table.report(0, days=5, clock="04:00")
    assert table.held == []
