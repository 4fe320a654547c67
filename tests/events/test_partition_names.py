"""The window and the share that a name gives, and what several partitions in one run cover."""

from datetime import UTC, datetime

import pytest

from lineage_sentinel.model.partitions import Share, together
from lineage_sentinel.model.time import DAY, Window
from lineage_sentinel.model.writes import WriteMode
from tests.events.builders import dataset, fed_by, job_type, parse

FOURTH = Window(datetime(2026, 1, 4, tzinfo=UTC), datetime(2026, 1, 5, tzinfo=UTC))


def written(*names, rows=(), **event):
    counts = [{"outputStatistics": {"rowCount": count}} for count in rows] or [{}] * len(names)
    outputs = [dataset(name, **facets) for name, facets in zip(names, counts, strict=True)]
    (output,) = parse(outputs=outputs, **event).outputs
    return output


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("/drop/2026/01/sales_20260104.csv", "/drop/{date}/sales_{date}.csv"),
        ("/t/month=2026-01/sales_2026-01-04.csv", "/t"),
        ("/t/2026/1/4", "/t"),
        ("sales_2026_1_4", "sales_{date}"),
        ("sales_y2026m01d04", "sales_{date}"),
        ("sales_260104", "sales_{date}"),
        ("/drop/sales_04-01-2026.csv", "/drop/sales_{date}.csv"),
        ("/drop/sales_01.04.2026.csv", "/drop/sales_{date}.csv"),
        ("/t/04-01-2026/part-0001.parquet", "/t"),
        ("/t/04-01-2026/country=us", "/t"),
        ("shard_01_02_2026_01_04", "shard_01_02_{date}"),
    ],
)
def test_spellings_of_a_day(spelling, name):
    output = written(spelling)
    assert (output.name.name, output.window) == (name, FOURTH)


@pytest.mark.parametrize("name", ["customer_250104", "customer_261104", "/lib/2026.1.4/t", "t_1_4"])
def test_numbers_that_are_no_date_of_the_run_stay_in_the_name(name):
    output = written(name)
    assert (output.name.name, output.window) == (name, None)


def test_a_day_that_cannot_be_told_from_its_month_replaces_no_other_day():
    output = written("/drop/sales_06-07-2025.csv")
    assert (output.window, output.mode) == (None, WriteMode.PARTITION)


def test_a_short_date_is_the_same_dataset_in_column_lineage_and_in_a_rename():
    moved = {"lifecycleStateChange": "RENAME", "previousIdentifier": dataset("t_260104_new")}
    output = dataset("t_260104", lifecycleStateChange=moved, **fed_by("s.a_260104"))
    parsed = parse(inputs=[dataset("d.s.a_260104")], outputs=[output])
    assert [one.name.name for one in parsed.inputs] == ["d.s.a_{date}"]
    assert parsed.outputs[0].renamed_from.name == "t_{date}_new"


def test_dropping_one_day_s_table_drops_no_other():
    dropped = dataset("t_251220", lifecycleStateChange={"lifecycleStateChange": "DROP"})
    (output,) = parse(outputs=[dropped]).outputs
    assert (output.dropped, output.emptied, output.deleted_from) == (False, False, True)


@pytest.mark.parametrize(
    ("leaf", "kept"),
    [
        ("eu-west-1", "eu-west-1"),
        ("store_12.csv", "store_12.csv"),
        ("07", "07"),
        ("20260104_north.csv", "{date}_north.csv"),
        ("north-1767492000.json", "north-{id}.json"),
        ("north_9f3a1c.json", "north_{id}.json"),
        ("part-00003-c000.snappy.parquet", None),
        ("part.3.parquet", None),
        ("data_0_1_0.csv.gz", None),
        ("000002_0", None),
        ("0001_part_00", None),
        ("20260105_020000_00007_k3xqz_0b9f1c2e-7d3a-4c55-9e10-aa12bb34cc56", None),
        ("1767492000.json", None),
        ("*.parquet", None),
    ],
)
def test_a_file_is_a_share_by_the_part_of_its_name_that_comes_again(leaf, kept):
    output = written(f"/t/day=2026-01-04/{leaf}")
    assert (output.window, output.keys) == (FOURTH, (f"_file={kept}",) if kept else ())


def test_sqlmesh_names_lose_their_backticks():
    assert written("`p`.`shop`.`t`", job=job_type("SQLMESH", "MODEL")).name.name == "p.shop.t"


def share(*partitions, **more):
    """Each is a day of January, a country and a channel, as in "4 us web"."""
    paths = []
    for day, *values in map(str.split, partitions):
        folders = [f"{key}={value}" for key, value in zip(("c", "k"), values, strict=False)]
        paths.append("/".join([f"/t/day=2026-01-0{day}", *folders]))
    return Share(written(*paths, **more).keys)


@pytest.mark.parametrize(
    ("later", "earlier", "covers"),
    [
        (["4 us app", "4 de web"], ["4 us web"], False),
        (["4 us app", "4 de web"], ["4 us app"], True),
        (["4 us app", "4 de web"], ["4 de web", "4 us app"], True),
        (["4 us app", "4 de web"], ["4 us web", "4 de app"], False),
        (["4 us app", "4 de web", "4 nz web"], ["4 us app", "4 de web"], True),
        (["4 us app", "4 us web", "4 de app", "4 de web"], ["4 us app", "4 de web"], True),
        (["3 de", "4 us"], ["3 us"], False),
        (["3 de", "4 us"], ["3 us", "4 de"], False),
        (["3 de", "4 us"], ["3 de", "4 us"], True),
        (["3 de", "4 de", "4 us"], ["3 de"], True),
        (["3", "4 us"], ["4 de"], False),
        (["4 us", "4 de web"], ["4 de app"], False),
        (["4", "4 us"], ["4 de"], True),
    ],
)
def test_a_run_covers_only_the_partitions_that_it_lists(later, earlier, covers):
    assert share(*later).covers(share(*earlier)) is covers


def test_listed_partitions_are_its_parts_and_are_not_shown_twice():
    sparse = share("4 us app", "4 de web")
    assert [str(part) for part in sparse.parts()] == ["c=de, k=web", "c=us, k=app"]
    assert (str(sparse), sparse.steady) == ("c=de, c=us, k=app, k=web", Share())
    assert sparse.meets(share("4 us app", "4 nz web").keys)


def test_an_empty_partition_is_not_one_that_came_whatever_the_start_of_its_run_listed():
    paths = [f"/t/day=2026-01-04/c={country}" for country in ("de", "nz", "us")]
    run = together([written(*paths).partitions, written(*paths, rows=[5, 0, 5]).partitions])
    assert [str(part) for part in Share(run.keys).parts()] == ["c=de", "c=us"]


def test_an_empty_file_does_not_make_its_partition_empty():
    paths = [f"/t/day=2026-01-04/c=us/part-{number}" for number in range(2)]
    assert written(*paths, rows=[5, 0]).keys == ("c=us",)


def test_a_partition_that_a_run_only_drops_is_not_one_that_it_wrote():
    old = dataset("/t/day=2025-12-01", lifecycleStateChange={"lifecycleStateChange": "DROP"})
    (output,) = parse(outputs=[old, dataset("/t/day=2026-01-04")]).outputs
    assert (output.window.width, output.deleted_from) == (DAY, False)
