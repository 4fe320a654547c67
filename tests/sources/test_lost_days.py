"""A monitored source with `partition_by` may expire its old days, but not lose most of them."""

import pytest

from tests.support.world import at

DAYS = {"name": "days", "monitor": "auto", "partition_by": "day"}
LOSSES = {
    "emptied": "delete from days",
    "history": "delete from days where day < '2026-03-01'",
}


def load(p, *numbers):
    for number in numbers:
        p.sql(f"insert into days select id, '{at(number).date()}' from raw limit 200")


def read(p):
    p.run("mart", ["days"], minutes=0)
    p.pass_time(minutes=3)


@pytest.fixture
def p(platform):
    p = platform(DAYS)
    p.sql("create table days (id integer, day date)")
    load(p, *range(-21, 0))
    read(p)
    p.sql("create table copy as select * from days")
    return p


@pytest.mark.parametrize("new_days", [[], [0]], ids=["alone", "with a new day"])
@pytest.mark.parametrize("loss", LOSSES)
def test_it_pages_once_and_is_held_until_the_days_are_back(p, loss, new_days):
    p.sql(LOSSES[loss])
    read(p)
    p.pass_time(hours=1)
    read(p)
    assert p.told("page", "ticket", "resolve") == [("page", "days")]
    assert not p.gate("days").is_open
    p.until(at(1, "03:00"))
    p.sql("delete from days", "insert into days select * from copy")
    load(p, *new_days)
    read(p)
    read(p)
    assert p.told("page", "ticket", "resolve") == [("page", "days"), ("resolve", "days")]
    assert p.gate("days").is_open


def test_a_week_that_expires_is_no_fault(p):
    p.until(at(1, "03:00"))
    p.sql(f"delete from days where day < '{at(-14).date()}'")
    load(p, 0)
    read(p)
    assert p.told() == []
    assert p.writes("days")[-1].window.start == at(0)


def test_a_table_whose_days_are_replaced_by_as_many_new_ones_has_lost_none(p):
    p.until(at(21, "03:00"))
    p.sql("delete from days")
    load(p, *range(21))
    read(p)
    assert p.told() == []
