"""From events, through the engine and a real warehouse, to what the view's readers get."""

import pytest
import sqlalchemy as sa

from lineage_sentinel.config.connections import WarehouseSettings
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.commands import Release
from lineage_sentinel.warehouse.measure import Measurer
from tests.support.world import NAMESPACE, at, day, name, project

CONTRACT = {
    "name": "payments",
    "partition_by": "paid_on",
    "null_rate": {"columns": {"amount": "0%"}},
    "trusted": {"view": "good"},
}


class Story:
    def __init__(self, world, url, contract):
        rules = project(CONTRACT | contract, warehouses=[NAMESPACE])
        self.world, self.url = world(rules, live=True), url
        self.engine = sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
        self.sql("create table payments (amount integer, paid_on date)")

    def sql(self, statement):
        with self.engine.connect() as connection:
            result = connection.exec_driver_sql(statement)
            return result.all() if result.returns_rows else None

    def put(self, number, amount):
        date = at(number).date()
        self.sql(f"delete from payments where paid_on = '{date}'")
        self.sql(f"insert into payments values ({amount}, '{date}')")

    def land(self, number, amount, **reported):
        self.put(number, amount)
        self.world.until(at(number + 1))
        self.world.run("payments", window=day(number), **reported)

    def write(self, number, amount):
        self.land(number, amount)
        self.work()

    def step(self, can_write=True):
        settings = WarehouseSettings(url=self.url, writer=self.url if can_write else None)
        measurer = Measurer(Project(self.world.folder, warehouses={NAMESPACE: settings}))
        request = self.world.requests[0]
        self.world.answer(request, *measurer.measure(request))
        measurer.close()

    def work(self):
        while self.world.requests:
            self.step()

    def release(self):
        self.world.command(Release("on-call", name("payments"), "expected"))
        self.work()

    @property
    def served(self):
        rows = self.sql("select amount, is_stale from good order by paid_on")
        return [row.amount for row in rows], "stale" if rows[0].is_stale else "current"

    @property
    def staging(self):
        return [one for one in sa.inspect(self.engine).get_table_names() if "__stage" in one]


@pytest.fixture
def story(world, sqlite_url):
    return lambda **contract: Story(world, sqlite_url, contract)


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "mariadb"])
def test_a_good_day_a_bad_day_a_rewrite_and_a_release(world, request, kind):
    story = Story(world, request.getfixturevalue(f"{kind}_url"), {})
    story.write(0, 10)
    assert story.served == ([10], "current")
    story.write(1, "null")
    assert story.served == ([10], "stale")
    story.write(1, 20)
    assert story.served == ([10, 20], "current")
    story.write(2, "null")
    assert story.served == ([10, 20], "stale")
    story.put(2, 666)
    story.release()
    assert story.served == ([10, 20, None], "current")
    assert story.staging == []


def test_a_day_can_be_released_a_week_and_a_restart_later(story):
    story = story()
    story.write(0, "null")
    for number in range(1, 8):
        story.write(number, number)
    assert story.served == ([*range(1, 8)], "stale")
    story.world.restart()
    story.release()
    assert story.served == ([None, *range(1, 8)], "current")


def test_a_whole_copy_stays_out_while_it_has_a_held_days_rows(story):
    story = story(partition_by=None)
    story.write(0, 10)
    story.write(1, "null")
    story.put(1, 666)  # no run reports this, so the hold stands
    story.write(2, 30)
    story.write(3, 40)
    assert story.served == ([10], "stale")
    assert len(story.staging) == 2
    story.write(1, 20)
    assert (story.served, story.staging) == (([10, 20, 30, 40], "current"), [])


def test_a_write_that_is_overtaken_is_never_served(story):
    story = story()
    story.write(0, 10)
    story.land(1, 666)
    story.land(1, "null")
    story.put(1, 666)
    story.step()
    story.put(1, "null")
    story.work()
    assert story.served == ([10], "stale")
    assert len(story.staging) == 1


def test_a_publication_that_failed_is_tried_again_at_the_next_write(story):
    story = story()
    story.write(0, 10)
    story.land(1, 20)
    story.step()
    story.step(can_write=False)
    assert (story.world.requests, story.served[0]) == ([], [10])
    story.write(2, 30)
    assert story.served == ([10, 20, 30], "current")


def test_a_write_that_could_not_be_copied_makes_the_view_stale(story):
    story = story()
    story.write(0, 10)
    story.land(1, 20)
    story.step(can_write=False)
    story.work()
    assert story.served == ([10], "stale")


def test_the_copy_is_checked_even_where_the_events_say_that_all_is_well(story):
    story = story()
    story.write(0, 10)
    story.land(1, "null", rows=1, nulls={"amount": 0})
    story.work()
    assert story.served == ([10], "stale")


def test_a_contract_with_no_checks_is_still_served(story):
    story = story(null_rate=None)
    story.write(0, 10)
    assert story.served == ([10], "current")


def test_a_test_that_fails_after_publication_flags_the_view(story):
    story = story()
    story.write(0, 10)
    story.world.test("payments", email=False)
    story.work()
    assert story.served == ([10], "stale")
