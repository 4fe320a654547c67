"""Warehouses in which letter case does not tell two tables apart."""

import pytest

from lineage_sentinel.model.names import Name
from tests.support.world import at, project

FOLDING = ["databricks://h", "trino://h:8080", "awsathena://h", "hive://h", "redshift://c.r:5439"]


@pytest.mark.parametrize("namespace", [*FOLDING, "postgres://h", "s3://bucket"])
@pytest.mark.parametrize("step", [1, -1])
def test_two_spellings_are_one_table_only_where_the_warehouse_says_so(world, namespace, step):
    platform = world(project({"name": "SHOP.orders", "freshness": {"by": "09:00"}}))
    written, read = Name(namespace, "Shop.Orders"), Name(namespace, "shop.orders")
    for table, reads in [(written, ["source"]), ("mart", [read])][::step]:
        platform.run(table, reads)
    upstream = {one["name"] for one in platform.lineage("mart")["upstream"]}
    assert upstream == {"shop.orders"} | ({"source"} if namespace in FOLDING else set())
    platform.until(at(1, "09:30"))
    late = [one["root"]["name"] for one in platform.incidents]
    assert late == (["shop.orders"] if namespace in FOLDING else [])


def test_a_table_with_one_spelling_keeps_it(world):
    platform, table = world(), Name("databricks://h", "Main.Sales.Orders")
    platform.run(table)
    platform.restart()
    assert platform.snapshot.graph.canonical(Name(table.namespace, "main.sales.orders")) == table
