"""Three daily assets in PostgreSQL, joined by plain `deps`. With FAULT set, the export is bad."""

import os

import dagster as dg
import psycopg
from from_init import sensor  # the test writes it, as `init` prints it

DAYS = dg.DailyPartitionsDefinition(start_date="2025-01-01")
QUERIES = {
    "raw_orders": """
        select n as id, n * 10 as cents, %(day)s::date as day,
        case when %(is_faulty)s and mod(n, 3) = 0 then null else 'USD' end as currency
        from generate_series(1, 900) n""",
    "stg_orders": "select * from raw_orders where day = %(day)s::date",
    "revenue": """
        select currency, sum(cents) as cents, day from stg_orders
        where day = %(day)s::date group by currency, day""",
}


def connect():
    return psycopg.connect(os.environ["SHOP_URL"], cursor_factory=psycopg.ClientCursor)


def rewrite(table, day):
    values = {"day": day, "is_faulty": "FAULT" in os.environ}
    with connect() as db:
        db.execute(f"create table if not exists {table} as {QUERIES[table]} with no data", values)
        db.execute(f"delete from {table} where day = %(day)s::date", values)
        db.execute(f"insert into {table} {QUERIES[table]}", values)


@dg.asset(partitions_def=DAYS, owners=["team:ingestion"])
def raw_orders(context):
    if "CRASH" in os.environ:
        raise RuntimeError("the export is missing")
    rewrite("raw_orders", context.partition_key)


@dg.asset(partitions_def=DAYS, deps=[raw_orders])
def stg_orders(context):
    rewrite("stg_orders", context.partition_key)


@dg.asset(partitions_def=DAYS, deps=[stg_orders], key_prefix="finance")
def revenue(context):
    rewrite("revenue", context.partition_key)


def has_currency(asset):
    @dg.asset_check(asset=asset, name="currency_not_null")
    def check(context):
        query = f"select count(*) from {asset.key.path[-1]} where currency is null and day = %s"
        with connect() as db:
            (nulls,) = db.execute(query, [context.run.tags["dagster/partition"]]).fetchone()
        return dg.AssetCheckResult(passed=not nulls, metadata={"column": "currency"})

    return check


ASSETS = [raw_orders, stg_orders, revenue]
defs = dg.Definitions(
    assets=ASSETS,
    asset_checks=list(map(has_currency, ASSETS)),
    sensors=[sensor],
    executor=dg.in_process_executor,
)
