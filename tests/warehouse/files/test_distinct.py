import random

import msgspec
import sqlalchemy as sa

from lineage_sentinel.model.measurements import ProfileTask, ReferenceTask
from lineage_sentinel.model.names import Name
from lineage_sentinel.warehouse.files import table
from tests.support.warehouses import MARCH_2, NAMESPACE, expect


def test_distinct_values_counted_in_slices_add_up_to_the_same(lake, monkeypatch):
    chance = random.Random(14)
    ids = [chance.choice([None, *range(60)]) for _ in range(300)]
    days = [f"2026-03-0{chance.randint(1, 2)}" for _ in ids]
    lake.save("t.parquet", id=ids, day=days, shop=[chance.choice(["a", "b", None]) for _ in ids])
    lake.save("known.csv", id=range(30))
    parent = ReferenceTask("id", "id", Name(NAMESPACE, "known.csv"), None, "id")
    task = ProfileTask(key=("id", "shop"), distinct=["id"], references=[parent], monitored=True)
    task.past = True
    few = expect("column_unique_value_count_to_be_between", "id", max_value=1)
    request = lake.request(few, name="t.parquet", profile=task, partition_by="day", window=MARCH_2)

    def numbers():
        profile, suite = lake.measurer.measure(request)
        assert (profile.problems, profile.duplicates > 0, profile.repeats > 0) == ({}, True, True)
        counts = profile.duplicates, profile.repeats, profile.orphans, profile.past[0].repeats
        return counts, msgspec.to_builtins(profile.columns), suite.verdicts

    at_once, sent = numbers(), []
    monkeypatch.setattr(table, "_BYTES_A_DISTINCT_VALUE", 3 * 10**7)  # some 50 rows to a slice

    def note(_connection, _cursor, statement, *_):
        sent.append(statement)

    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    try:
        assert numbers() == at_once
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", note)
    assert sum("hash(hash(" in statement for statement in sent) >= 9
