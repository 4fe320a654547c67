import itertools
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from msgspec.structs import replace

from lineage_sentinel.config.connections import WarehouseSettings
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.model.measurements import TRUSTED, MeasureRequest, ProfileTask, TrustedTask
from lineage_sentinel.model.time import Window
from lineage_sentinel.warehouse.measure import Measurer
from lineage_sentinel.warehouse.tables import find_column, find_table
from lineage_sentinel.warehouse.trusted import TrustedCopies
from lineage_sentinel.warehouse.trusted.view import TrustedView
from tests.support.world import NAMESPACE, at, day, name
from tests.warehouse.sites import marked
from tests.warehouse.sites.served import Snowflake


class Site:
    """A table of payments, and its view `good`."""

    def __init__(self, folder, url, **arguments):
        self.folder, self.url, self.view = folder, url, "good"
        options = {"isolation_level": "AUTOCOMMIT", "poolclass": sa.NullPool}
        self.engine = sa.create_engine(url, connect_args=arguments, **options)
        self.ids = itertools.count(1)
        self.configure(url=url, writer=url, connect_args=arguments, writer_connect_args=arguments)
        self.sql("create table payments (id integer not null, amount integer, paid_on date)")

    def configure(self, **settings):
        self.project = Project(self.folder, warehouses={NAMESPACE: WarehouseSettings(**settings)})
        self.copies = TrustedCopies(self.project)

    def sql(self, *statements):
        with self.engine.connect() as connection:
            for statement in statements:
                result = connection.execute(sa.text(statement))
            return [tuple(row) for row in result] if result.returns_rows else None

    def load(self, number, *amounts):
        date = at(number).date()
        rows = ", ".join(f"({number}, {amount}, '{date}')" for amount in amounts)
        self.sql(
            f"delete from payments where paid_on = '{date}'",
            f"insert into payments (id, amount, paid_on) values {rows}",
        )

    def request(self, action, write, window=None):
        """Write number N was made on day N."""
        request = MeasureRequest(next(self.ids), write, name("payments"), partition_by="paid_on")
        request.window = window and Window(*window)
        request.trusted = TrustedTask(action, self.view, at(write))
        return request

    def stage(self, write, window=None):
        return self.copies.stage(self.request("stage", write, window))

    def settle(self, action, write):
        return self.copies.settle(self.request(action, write))

    def land(self, write, window=None, action="publish"):
        self.stage(write, window)
        self.settle(action, write)

    def served(self, column="amount"):
        return [value for (value,) in self.sql(f"select {column} from good order by id, amount")]

    def flags(self):
        [(is_stale, as_of)] = self.sql("select distinct is_stale, as_of from good")
        return bool(is_stale), next(n for n in range(99) if str(at(n).date()) in str(as_of))

    def staging(self):
        return sorted(n for n in sa.inspect(self.engine).get_table_names() if "__stage" in n)


@pytest.fixture(params=marked(["sqlite", "postgres", "mariadb", "duckdb", "snowflake"]))
def site(request, tmp_path):
    if request.param == "duckdb":
        return Site(tmp_path, f"duckdb:///{tmp_path}/shop.duckdb")
    if request.param == "snowflake":
        made = Snowflake(tmp_path, *request.getfixturevalue("fakesnow"))
        return Site(tmp_path, made.url, **made.connect_args)
    return Site(tmp_path, request.getfixturevalue(f"{request.param}_url"))


def test_the_copy_that_was_checked_is_served_whatever_the_table_does_next(site):
    site.load(0, 5)
    site.load(1, 10, 20)
    staged = site.stage(1, day(1))
    site.load(1, 666)
    with site.engine.connect() as connection:
        copy = find_table(connection, staged.table)
        assert sorted(connection.scalars(sa.select(find_column(copy, "amount")))) == [10, 20]
        kinds = [[str(c.type) for c in t.c] for t in (copy, find_table(connection, "payments"))]
    assert kinds[0] == kinds[1]
    assert site.settle("publish", 1).source == TRUSTED
    assert (site.served(), site.flags(), site.staging()) == ([10, 20], (False, 1), [])


def test_a_write_with_no_window_brings_in_the_history(site):
    site.load(0, 5)
    site.load(1, 10)
    site.land(1, day(1))
    request = replace(site.request("stage", 2), partitions={"2026-03-02": 1})
    assert site.copies.stage(request).partitions is None
    site.settle("publish", 2)
    assert site.served() == [5, 10]


def test_a_bad_first_write_leaves_an_empty_view(site):
    site.load(1, 666)
    site.land(1, day(1), "withhold")
    assert site.served() == []
    assert site.sql("select is_stale, as_of from good__status") == [(True, None)]


@pytest.mark.parametrize(("remedy", "amount"), [("rewrite", 20), ("release", 666)])
def test_a_held_day_keeps_the_view_stale_while_later_days_are_served(site, remedy, amount):
    for number, value, action in (1, 10, "publish"), (2, 666, "withhold"), (3, 30, "publish"):
        site.load(number, value)
        site.land(number, day(number), action)
    assert (site.served(), site.flags()) == ([10, 30], (True, 3))
    site.load(2, 20)
    site.land(4, day(2)) if remedy == "rewrite" else site.settle("publish", 2)
    assert (site.served(), site.flags()[0], site.staging()) == ([10, amount, 30], False, [])


def test_a_discarded_day_is_missed_until_it_is_written_again(site):
    site.load(1, 10)
    site.land(1, day(1))
    site.land(2, day(2), "discard")
    assert (site.flags(), site.staging()) == ((True, 1), [])
    site.land(3, day(2))
    assert site.flags() == (False, 3)


@pytest.mark.parametrize("older", [None, day(1, 3)])
def test_an_older_write_fills_in_only_around_a_newer_one(site, older):
    for number in 1, 2, 3:
        site.load(number, number)
    site.stage(1, older)
    site.load(2, 20)
    site.land(2, day(2))
    site.settle("publish", 1)
    assert (site.served(), site.flags()) == ([1, 20, 3], (False, 2))


def test_a_write_that_was_overtaken_changes_nothing(site):
    site.load(1, 1)
    site.stage(1)
    site.load(1, 2)
    site.land(2)
    for action in "withhold", "publish", "discard":
        site.settle(action, 1)
        assert (site.served(), site.flags(), site.staging()) == ([2], (False, 2), [])


def test_steps_may_be_repeated_and_arrive_late(site):
    site.load(1, 10)
    stage, withhold, publish = (
        site.request(action, 1, day(1)) for action in ("stage", "withhold", "publish")
    )
    first = site.copies.stage(stage)
    site.load(1, 666)
    assert site.copies.stage(stage) == first
    for request in withhold, withhold, publish, publish, withhold:
        site.copies.settle(request)
    with pytest.raises(UsageError, match="published already"):
        site.copies.stage(stage)
    assert (site.served(), site.flags(), site.staging()) == ([10], (False, 1), [])


def test_a_verdict_on_an_earlier_copy_does_not_publish_a_later_one(site):
    site.load(1, 10)
    site.land(1, day(1))
    site.stage(2, day(1))
    publish = site.request("publish", 2)
    site.load(1, 666)
    site.stage(2, day(1))
    site.copies.settle(publish)
    assert site.served() == [10]


@pytest.mark.parametrize("step", ["_insert", "record", "sweep"])
def test_a_crash_in_a_step_is_made_good_by_running_it_again(site, monkeypatch, step):
    site.load(1, 10)
    site.land(1)
    site.load(1, 20)
    calls = [(site.copies.stage, site.request("stage", 2))]
    calls += [(site.copies.settle, site.request("publish", 2))]
    crashes = 0
    for call, request in calls:
        with monkeypatch.context() as patch:
            patch.setattr(TrustedView, step, lambda *_: 1 / 0)
            try:
                call(request)
            except ZeroDivisionError:
                crashes += 1
        assert (site.served(), site.flags()) == ([10], (False, 1))
        call(request)
    assert crashes
    assert (site.served(), site.flags(), site.staging()) == ([20], (False, 2), [])


def test_a_write_that_was_never_copied_cannot_be_published(site):
    site.load(1, 10)
    site.land(1)
    with pytest.raises(UsageError, match="no copy of this write"):
        site.settle("publish", 2)
    assert (site.served(), site.flags()) == ([10], (True, 1))


def test_a_write_held_after_it_was_published_flags_the_view(site):
    site.load(1, 10)
    site.land(1)
    site.settle("withhold", 1)
    assert site.flags() == (True, 1)
    site.settle("publish", 1)
    assert (site.served(), site.flags()) == ([10], (False, 1))


def test_a_reader_sees_one_whole_write_and_its_own_as_of(site):
    site.load(1, *[1] * 2000)
    site.land(1)
    seen, done = [], threading.Event()

    def read():
        with site.engine.connect() as connection:
            while not done.wait(0.001):
                query = "select count(*), min(amount), max(amount), max(as_of) from good"
                seen.append(connection.exec_driver_sql(query).one())

    with ThreadPoolExecutor() as pool:
        reader = pool.submit(read)
        try:
            for write in range(2, 10):
                if write % 3 == 0:
                    site.sql(f"alter table payments add extra{write} integer")
                site.sql(f"update payments set amount = {write}")
                site.land(write, day(1) if write % 2 else None)
        finally:
            done.set()
        reader.result()
    states = {(rows, low, high, str(as_of)[:10]) for rows, low, high, as_of in seen}
    assert len(states) > 1
    assert states <= {(2000, n, n, str(at(n).date())) for n in range(1, 10)}


@pytest.mark.parametrize("site", ["sqlite", "postgres", "mariadb", "duckdb"], indirect=True)
def test_workers_that_publish_at_once_leave_the_newest_write(site):
    """Not on fakesnow, which has no locks."""
    for write in range(1, 5):
        site.load(1, write)
        site.stage(write, day(1))
    requests = [site.request("publish", write) for write in (3, 4, 1, 2)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda request: TrustedCopies(site.project).settle(request), requests))
    assert (site.served(), site.flags(), site.staging()) == ([4], (False, 4), [])


def test_columns_are_added_and_a_dropped_one_stays_for_its_readers(site):
    site.load(1, 10)
    site.land(1, day(1))
    site.sql("alter table payments add fee integer default 3")
    site.load(2, 20)
    site.sql("alter table payments drop column amount")
    site.land(2, day(2))
    assert (site.served(), site.served("fee")) == ([10, None], [None, 3])


def test_a_column_takes_its_new_type(site):
    site.load(1, 10)
    site.land(1, day(1))
    site.sql("drop table payments", "create table payments (id int, amount text, paid_on date)")
    site.load(2, "'007'")
    site.land(2, day(2))
    assert site.served() == ["10", "007"]


def test_names_stay_names(site):
    def raw(sql):
        return sql.replace("%%", "%").replace(":", r"\:")

    quote = site.engine.dialect.identifier_preparer.quote_identifier
    site.view, column = "Good; 100% o'k`", 'a "b" %s :c'
    if site.engine.name == "snowflake":  # fakesnow's own SQL breaks on an apostrophe
        site.view = site.view.replace("'", "")
    with site.engine.connect() as connection:
        connection.execute(sa.text(raw(f"alter table payments add {quote(column)} int default 7")))
        site.load(1, 10)
        site.land(1, day(1))
        query = f"select {quote(column)} from {quote(site.view)}"
        assert connection.execute(sa.text(raw(query))).all() == [(7,)]


def test_what_others_made_is_never_replaced(site):
    site.sql("create view good as select 1 as id, 5 as amount")
    with pytest.raises(UsageError, match="the sentinel did not make it"):
        site.stage(1)
    assert site.served() == [5]


def test_two_datasets_cannot_share_a_view(site):
    site.land(1)
    with pytest.raises(UsageError, match="trusted view of payments, so it cannot serve refunds"):
        site.copies.stage(replace(site.request("stage", 2), dataset=name("refunds")))


def test_mistakes_are_named(tmp_path, sqlite_url):
    site = Site(tmp_path, sqlite_url)
    site.sql("alter table payments add As_Of date")
    with pytest.raises(UsageError, match="adds a column As_Of"):
        site.stage(1)
    site.view = "a.b.c"
    with pytest.raises(UsageError, match=r"named like trusted\.payments"):
        site.stage(1)
    for writer, error, words in [
        (None, UsageError, "`writer` URL"),
        ("trino://127.0.0.1/hive", UsageError, "not on trino"),
        (f"sqlite:///{tmp_path}/absent.db", UnavailableError, "no SQLite database"),
    ]:
        site.configure(url=sqlite_url, writer=writer)
        with pytest.raises(error, match=words):
            site.stage(1)


def test_each_postgres_role_needs_only_its_documented_rights_and_keeps_them(tmp_path, postgres_url):
    site = Site(tmp_path, postgres_url)
    site.view = "trusted.payments"
    writer, checker, reader = roles = [f"sentinel_test_{uuid.uuid4().hex[:12]}" for _ in range(3)]
    urls = {
        role: sa.make_url(postgres_url)
        .set(username=role, password=role)
        .render_as_string(hide_password=False)
        for role in roles
    }

    def read(role, table):
        with sa.create_engine(urls[role], poolclass=sa.NullPool).connect() as connection:
            return connection.exec_driver_sql(f"select amount from {table}").all()

    site.sql(*(f"create role {role} login password '{role}'" for role in roles))
    try:
        site.sql(
            f"create schema trusted authorization {writer}",
            f"grant select on payments to {writer}, {checker}",
            f"grant usage on schema trusted to {checker}, {reader}",
        )
        site.configure(url=urls[checker], writer=urls[writer])
        site.load(1, 10)
        staged = site.stage(1)
        assert read(checker, staged.table) == [(10,)]
        with pytest.raises(sa.exc.ProgrammingError, match="permission denied"):
            read(reader, staged.table)
        site.settle("publish", 1)
        site.sql(f"grant select on trusted.payments to {reader}")
        site.sql(f"grant select (amount) on trusted.payments to {checker}")
        for write, change in (2, "add fee integer"), (3, "alter amount type text"):
            site.sql(f"alter table payments {change}")
            site.land(write)
            assert len(read(reader, site.view)) == len(read(checker, site.view)) == 1
    finally:
        site.sql(f"drop owned by {', '.join(roles)} cascade", f"drop role {', '.join(roles)}")


def test_each_mariadb_user_needs_only_its_documented_rights_and_keeps_them(tmp_path, mariadb_url):
    site = Site(tmp_path, mariadb_url)
    url = sa.make_url(mariadb_url)
    writer, reader, schema = (f"sentinel_test_{uuid.uuid4().hex[:12]}" for _ in range(3))
    site.view = f"{schema}.payments"
    site.sql(f"create user {writer}, {reader}", f"create database {schema}")
    try:
        site.sql(f"grant all on {schema}.* to {writer}", f"grant select on payments to {writer}")
        site.configure(url=mariadb_url, writer=str(url.set(username=writer, password=None)))
        site.load(1, 10)
        site.land(1)
        site.sql(f"grant select on {site.view} to {reader}", "alter table payments add fee integer")
        site.land(2)
        as_reader = url.set(username=reader, password=None, database=schema)
        with sa.create_engine(as_reader, poolclass=sa.NullPool).connect() as connection:
            rows = connection.exec_driver_sql("select amount, fee from payments").all()
        assert rows == [(10, None)]
    finally:
        site.sql(f"drop user {writer}, {reader}", f"drop database {schema}")


def test_days_that_are_kept_as_numbers_replace_only_their_own_rows(site):
    site.sql("drop table payments", "create table payments (id int, amount int, paid_on int)")
    for write, number, amount in (1, 1, 10), (2, 2, 20), (3, 1, 11):
        site.sql(f"delete from payments where id = {number}")
        site.sql(f"insert into payments values ({number}, {amount}, {at(number):%Y%m%d})")
        site.copies.stage(
            replace(site.request("stage", write, day(number)), partition_format="%Y%m%d")
        )
        site.settle("publish", write)
    assert site.served() == [11, 20]


@pytest.mark.parametrize("site", marked(["postgres", "duckdb", "snowflake"]), indirect=True)
def test_a_view_in_a_schema_serves_a_table_by_its_full_name(site):
    [place] = site.sql("select current_database(), current_schema()")
    site.sql("create schema trusted")
    site.view, dataset = "trusted.payments", name(".".join((*place, "payments")))
    site.load(1, 10, 20)
    with closing(Measurer(site.project)) as measurer:
        request = replace(site.request("stage", 1, day(1)), dataset=dataset, profile=ProfileTask())
        taken = measurer.measure(request)
        taken += measurer.measure(replace(site.request("publish", 1), dataset=dataset))
    assert [(one.error, one.rows) for one in taken] == [(None, None), (None, 2), (None, None)]
    assert site.sql("select amount from trusted.payments order by 1") == [(10,), (20,)]


@pytest.mark.parametrize("site", ["sqlite", "duckdb"], indirect=True)
def test_a_file_that_has_gone_is_not_made_again(site):
    site.land(1)
    path = Path(site.engine.url.database)
    path.unlink()
    with pytest.raises(UnavailableError, match="there is no"):
        site.stage(2)
    assert not path.exists()


def test_a_journal_from_before_partition_formats_carries_on(sqlite_url, tmp_path):
    site = Site(tmp_path, sqlite_url)
    site.load(1, 10)
    site.stage(1, day(1))
    site.sql("alter table good__writes drop column partition_format")
    site.settle("publish", 1)
    assert site.served() == [10]


def test_a_view_is_kept_in_its_tables_own_database(tmp_path, postgres_url, other_postgres_url):
    usual, other = Site(tmp_path, postgres_url), Site(tmp_path, other_postgres_url)
    other.load(1, 10, 20)
    dataset = name(f"{other.engine.url.database}.public.payments")
    with closing(Measurer(usual.project)) as measurer:
        request = replace(usual.request("stage", 1, day(1)), dataset=dataset, profile=ProfileTask())
        assert [taken.rows for taken in measurer.measure(request)] == [None, 2]
        measurer.measure(replace(usual.request("publish", 1), dataset=dataset))
    assert (other.served(), sa.inspect(usual.engine).get_view_names()) == ([10, 20], [])
