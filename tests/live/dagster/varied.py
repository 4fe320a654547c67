"""Assets of the kinds that `import dagster` tells apart. None is ever run."""

import dagster as dg

DAYS = dg.DailyPartitionsDefinition(start_date="2025-01-01")
HOURS = dg.HourlyPartitionsDefinition(start_date="2025-01-01-00:00")
WEEK = dg.TimeWindowPartitionMapping(start_offset=-6)
DAY_BEFORE = dg.TimeWindowPartitionMapping(start_offset=-1, end_offset=-1)


@dg.asset(partitions_def=HOURS, deps=[["vendor", "feed"]], owners=["ann@example.com"])
def clicks(): ...


@dg.asset(partitions_def=DAYS)
def daily(clicks): ...


@dg.asset(partitions_def=DAYS, deps=[dg.AssetDep(daily, partition_mapping=WEEK)])
def rolling(): ...


@dg.asset(partitions_def=DAYS, deps=[daily, dg.AssetDep("total", partition_mapping=DAY_BEFORE)])
def total(): ...


@dg.multi_asset(specs=[dg.AssetSpec("left", deps=[total]), dg.AssetSpec("right", deps=["left"])])
def pair(): ...


@dg.definitions
def defs():
    return dg.Definitions(assets=[clicks, daily, rolling, total, pair])
