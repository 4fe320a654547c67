"""The incident, the notices and the retro agree on whether bad data reached a customer."""

import pytest

from lineage_sentinel.model.measurements import TRUSTED, WAREHOUSE, ColumnStats, Measurement
from tests.store.aging import retro_of
from tests.support.world import NAMESPACE, at, day, project

CHECKED = {"name": "payments", "partition_by": "day", "null_rate": {"columns": {"amount": "0%"}}}
TRUSTED_VIEW = {"trusted": {"view": "good"}}


def platform_with(world, *contracts, reads="payments", live=True):
    return world(project(*contracts, reads=[reads], warehouses=[NAMESPACE]), live=live)


def night(platform, number, nulls=0, readers=()):
    platform.until(at(number + 1, "02:00"))
    platform.run("payments", window=day(number), rows=100, nulls={"amount": nulls})
    answer_all(platform, nulls)
    for table in readers:
        platform.run(table, ["payments"], window=day(number))
        answer_all(platform, 0)
    platform.wait(minutes=3)


def answer_all(platform, nulls):
    while waiting := [request for request in platform.requests if request.write]:
        request, now = waiting[0], platform.now
        profile = Measurement(WAREHOUSE, now, 100, {"amount": ColumnStats(nulls)})
        answers = [profile] if request.profile else []
        platform.answer(
            request, *answers, *([Measurement(TRUSTED, now)] if request.trusted else [])
        )


def reached(platform):
    """By the incident's account, by the notices' and by the retro's."""
    platform.wait(hours=1)
    return (
        platform.incident()["customer_impacting"],
        bool(platform.plan()["notices"]),
        bool(retro_of(platform, "INC-1")["consumers"]),
    )


@pytest.mark.parametrize("live", [True, False], ids=["served", "replayed"])
@pytest.mark.parametrize(("view", "expected"), [({}, True), (TRUSTED_VIEW, False)])
def test_a_bad_write_reaches_a_customer_unless_a_trusted_view_withholds_it(
    world, view, expected, live
):
    platform = platform_with(world, CHECKED | view, live=live)
    night(platform, 0)
    night(platform, 1, nulls=50)
    assert reached(platform) == (expected,) * 3

    night(platform, 1)  # putting it right changes nothing about what they were given
    assert reached(platform) == (expected,) * 3


@pytest.mark.parametrize("live", [True, False], ids=["served", "replayed"])
def test_a_write_that_fails_a_test_after_it_was_published_has_reached_them(world, live):
    platform = platform_with(world, CHECKED | TRUSTED_VIEW, live=live)
    night(platform, 0)
    platform.test("payments", window=day(0), unique=False)
    answer_all(platform, 0)
    assert reached(platform) == (True, True, True)


def test_one_whose_failed_test_was_awaited_has_not_unless_an_old_store_cannot_tell(world):
    platform = platform_with(world, CHECKED | TRUSTED_VIEW)
    for number, passes in enumerate((True, False)):
        night(platform, number)
        platform.test("payments", window=day(number), unique=passes)
        answer_all(platform, 0)
    assert reached(platform) == (False, False, False)

    withheld = platform.writes("payments")[-1]
    withheld.was_published = None  # as 0.1.0 stored it
    platform.snapshot.state.writes.save(withheld)
    assert reached(platform)[1:] == (True, True)


def test_a_trusted_view_does_not_shield_them_from_taint_that_passes_its_checks(world):
    mart = {"name": "mart", "partition_by": "day"} | TRUSTED_VIEW
    platform = platform_with(world, CHECKED, mart, reads="mart")
    night(platform, 0, readers=["mart"])
    night(platform, 1, nulls=50, readers=["mart"])
    assert reached(platform) == (True, True, True)


def test_a_view_that_was_declared_after_the_bad_write_has_withheld_nothing(world):
    platform = platform_with(world, CHECKED)
    night(platform, 0)
    night(platform, 1, nulls=50)
    platform.load(project(CHECKED | TRUSTED_VIEW, reads=["payments"], warehouses=[NAMESPACE]))
    assert reached(platform) == (True, True, True)
