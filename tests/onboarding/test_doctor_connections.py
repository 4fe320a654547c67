"""`doctor` against real databases and brokers, and the stand-ins for hosted services."""

import socket
import sqlite3
from contextlib import closing

import duckdb
import pytest
import sqlalchemy as sa
from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Sink

from lineage_sentinel.config.connections import BrokerSettings
from lineage_sentinel.onboarding.doctor import brokers, connections
from lineage_sentinel.store.database import Database
from lineage_sentinel.workers.broker import queue_name
from tests.cli.conftest import cli as cli
from tests.cli.conftest import write as write
from tests.support.broker import broker as broker
from tests.support.standins import ROUTING_KEY, PagerDutyStandIn, SlackStandIn
from tests.support.standins_api import TOKEN, JiraStandIn, SlackBotStandIn, WebhookStandIn

SECRET = "hunter2hunter2"


@pytest.fixture
def doctor(cli, write):
    """Gives the exit status, and each finding as `STATUS CHECK: SUMMARY`."""

    def run(*options, receivers=None, **settings):
        write("sentinel.yml", settings)
        write("routing/routing.yml", {"receivers": receivers or {}})
        ran = cli("doctor", "--json", *options)
        assert not any(one in ran.out + ran.err for one in (SECRET, TOKEN, ROUTING_KEY))
        findings = ran.json["findings"]
        lines = ("{status} {check}: {summary} {details}".format(**one) for one in findings)
        return ran.status, "\n".join(lines)

    return run


@pytest.fixture
def closed():
    """An address of ours that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def pager(stand_in, key=ROUTING_KEY):
    return {"type": "pagerduty", "routing_key": key, "url": stand_in.url}


def tracker(jira):
    return {"type": "jira", "url": jira.url, "user": jira.user, "token": TOKEN, "project": "DATA"}


def test_an_empty_folder_is_sound_and_stays_empty(cli, tmp_path):
    assert cli("doctor").status == 0
    assert list(tmp_path.iterdir()) == []


def test_an_empty_database_gets_no_tables(doctor, postgres_url):
    status, said = doctor(database=postgres_url)
    assert (status, "holds no store yet" in said) == (0, True)
    assert sa.inspect(sa.create_engine(postgres_url, poolclass=sa.NullPool)).get_table_names() == []
    Database(postgres_url).close()
    assert "warn events: no event has named" in doctor(database=postgres_url)[1]


def test_an_sqlite_file_is_left_as_it_was(doctor, tmp_path):
    path = tmp_path / "sentinel.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("create table sentinel_version as select '9999' as version_num")
    before = path.read_bytes()
    status, said = doctor()
    assert (status, "written by a newer" in said) == (2, True)
    assert path.read_bytes() == before


def test_each_kind_of_warehouse_is_queried(doctor, postgres_url, mariadb_url, tmp_path):
    (tmp_path / "junk.db").write_text("this is not a database, whatever its name says")
    files = {f"sqlite://{name}": f"sqlite:///{name}.db" for name in ("junk", "absent")}
    status, said = doctor(warehouses={"pg://a": postgres_url, "my://b": mariadb_url, **files})
    assert status == 3
    assert "ok warehouse: pg://a" in said
    assert "ok warehouse: my://b" in said
    assert "error warehouse: sqlite://junk: file is not a database" in said
    assert "error warehouse: sqlite://absent: there is no SQLite database" in said
    assert not (tmp_path / "absent.db").exists()


def test_a_dataset_is_measured_in_each_warehouse(doctor, write, tmp_path, monkeypatch):
    with duckdb.connect(tmp_path / "shop.duckdb") as connection:
        connection.execute(
            "create table orders as select 1 as id, timezone('UTC', now())::date - 1 as day"
            " union all select 2, '2020-01-01'"
        )
    entry = {"name": "orders", "partition_by": "day", "volume": {"expected": 1}}

    def said_of(**more):
        write("expectations/orders.yml", {"datasets": [entry | more]})
        return doctor(
            timezone="UTC", warehouses={"duckdb://shop": f"duckdb:///{tmp_path}/shop.duckdb"}
        )

    status, said = said_of()
    assert (status, "orders was measured, and has 2 columns, and 1 rows" in said) == (0, True)
    rule = {"name": "total", "expression": "sum(amount)", "min": 0}
    assert "measured only in part ['rule total: " in said_of(rules=[rule])[1]
    assert "warn measuring: duckdb://shop: orders could not be" in said_of(table="later")[1]

    monkeypatch.setattr("duckdb_sqlalchemy.Dialect.get_columns", None)
    status, said = said_of()
    assert (status, "a fault in the library sqlalchemy: TypeError" in said) == (1, True)


def test_a_warehouse_with_no_dataset_is_said_not_to_have_been_measured(doctor, postgres_url):
    assert "skipped measuring: pg://a" in doctor(warehouses={"pg://a": postgres_url})[1]


def test_everything_out_of_reach_is_reported_without_its_secret(doctor, closed):
    status, said = doctor(
        database=f"postgresql://me:{SECRET}@{closed}/store",
        broker=f"amqp://me:{SECRET}@{closed}//",
        warehouses={"my://b": f"mysql://me:{SECRET}@{closed}/shop"},
        receivers={"chat": {"type": "slack", "url": f"http://{closed}/services/{SECRET}"}},
    )
    assert status == 3
    checks = [line.partition(":")[0] for line in said.splitlines()]
    assert checks == ["error store", "error broker", "error warehouse", "error receiver"]


def test_no_piece_of_a_mistyped_password_is_repeated():
    secrets = connections.passwords_in(f"postgresql://me:pass@{SECRET}@db/shop")

    def attempt():
        raise OSError(f"failed to resolve host '{SECRET}@db'")

    (found,) = connections.ConnectionTest("store", "the store", attempt, "", secrets).run()
    assert found.summary == "the store: failed to resolve host '***@db'"


def test_one_that_hangs_keeps_no_other_waiting(doctor, monkeypatch):
    monkeypatch.setattr(connections, "ANSWER_SECONDS", 0.5)
    with PagerDutyStandIn() as hung:
        hung.hang()
        status, said = doctor(receivers={"a": pager(hung), "b": {"type": "console"}})
    assert status == 3
    assert "error receiver: a: no answer within 0.5 s" in said
    assert "ok receiver: b" in said


@pytest.mark.parametrize("value", [None, ""])
def test_an_unset_variable_and_a_missing_driver_stop_nothing_else(doctor, monkeypatch, value):
    monkeypatch.delenv("STORE", raising=False)
    if value is not None:
        monkeypatch.setenv("STORE", value)
    status, said = doctor(
        database="${STORE}",
        warehouses={"x://a": "nosuchdb://127.0.0.1/shop"},
        receivers={"console": {"type": "console"}},
    )
    assert status == 2
    assert "lack a variable were not tried ['sentinel.yml:1: " in said
    assert "the driver for nosuchdb is not installed" in said
    assert "ok receiver: console" in said
    assert " store: " not in said  # the default store is not the one that was meant


def test_a_project_that_does_not_load_lists_its_mistakes(doctor):
    status, said = doctor(timezon="UTC")
    assert (status, "did you mean 'timezone'" in said) == (2, True)


def test_rabbitmq_gets_no_queue_and_shows_its_workers(doctor, broker, tmp_path):
    sqlite3.connect(tmp_path / "shop.db").close()
    given = {"url": broker.url, "queue": broker.queue}
    settings = {"broker": given, "warehouses": {"sqlite://shop": "sqlite:///shop.db"}}
    measuring = queue_name(BrokerSettings(**given), "sqlite://shop")
    status, said = doctor(**settings)
    assert (status, "no worker is listening" in said) == (0, True)
    assert broker.waiting() is broker.waiting(measuring) is None

    broker.declare()
    broker.declare(measuring)
    broker.connection.Producer().publish("{}", routing_key=broker.queue)
    with broker.connection.channel() as channel:
        channel.basic_consume(measuring, callback=print)
        said = doctor(**settings)[1]
    assert "ok workers: workers are listening ['sqlite://shop: 1']" in said
    assert f"warn broker: RabbitMQ answers; queue {broker.queue}: 1 waiting, 0 reading" in said
    assert broker.waiting() == 1


def test_kafka_gets_no_topic(doctor, closed, monkeypatch):
    kafka = pytest.importorskip("confluent_kafka")
    owner = kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (node,) = owner.list_topics("lineage", timeout=10).brokers.values()
    servers = f"{node.host}:{node.port}"
    assert "ok broker: Kafka" in doctor(kafka={"servers": servers, "topic": "lineage"})[1]
    assert "did you mean 'lineage'" in doctor(kafka={"servers": servers, "topic": "linage"})[1]
    assert list(owner.list_topics(timeout=10).topics) == ["lineage"]
    monkeypatch.setattr(brokers, "ANSWER_WITHIN", 0.3)
    assert doctor(kafka={"servers": closed, "topic": "lineage"})[0] == 3


def test_unasked_it_sends_nothing_and_says_what_is_untried(doctor):
    with PagerDutyStandIn() as paged, SlackStandIn() as slack, WebhookStandIn() as hook:
        status, said = doctor(
            receivers={
                "pager": pager(paged),
                "chat": {"type": "slack", "url": slack.url},
                "hook": {"type": "webhook", "url": hook.url, "secret": TOKEN},
            }
        )
    assert (status, said.count("skipped receiver"), said.count("untried")) == (0, 3, 3)
    for stand_in in (paged, slack, hook):
        assert [(one.method, one.path) for one in stand_in.requests] == [("GET", "/")]


def test_logins_are_tried_where_that_sends_nothing(doctor):
    with SlackBotStandIn() as slack, JiraStandIn() as jira:
        both = {
            "bot": {"type": "slack", "url": slack.url, "token": TOKEN, "channel": "#incidents"},
            "jira": tracker(jira),
        }
        status, said = doctor(receivers=both)
        assert (status, "token is accepted" in said, "sees the project" in said) == (0, True, True)
        status, said = doctor(receivers={k: one | {"token": SECRET} for k, one in both.items()})
        assert (status, "invalid_auth" in said, "HTTP 401" in said) == (2, True, True)
    assert slack.messages == jira.issues == []


def test_a_mail_server_is_greeted(doctor):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = Controller(Sink(), hostname="127.0.0.1", port=port, ready_timeout=30)
    server.start()
    mail = {"type": "email", "host": "127.0.0.1", "port": port, "sender": "a@b.c", "to": "d@b.c"}
    try:
        said = doctor(receivers={"plain": mail | {"security": "none"}, "strict": mail})[1]
    finally:
        server.stop()
    assert "plain: its server answers" in said
    assert "error receiver: strict: SMTPNotSupportedError" in said


def test_a_test_page_goes_only_where_asked_and_is_resolved(doctor):
    with PagerDutyStandIn() as asked, PagerDutyStandIn() as other, JiraStandIn() as jira:
        three = {
            "a": pager(asked),
            "b": pager(other),
            "j": tracker(jira),
        }
        status, _ = doctor("--test-page", "a", "--test-page", "j", receivers=three)
    assert (status, len(asked.pages), asked.open_alerts, other.triggers) == (0, 1, {}, [])
    assert [one["status"] for one in jira.issues] == ["Done"]


def test_a_test_page_shows_a_wrong_key(doctor):
    with PagerDutyStandIn() as paged:
        status, said = doctor("--test-page", "a", receivers={"a": pager(paged, SECRET)})
    assert (status, "routing_key is invalid" in said) == (2, True)


@pytest.mark.parametrize(("failures", "status"), [(1, 0), (2, 3)])
def test_a_resolve_is_retried_and_a_page_left_open_is_owned_up_to(
    doctor, monkeypatch, failures, status
):
    class Faltering(PagerDutyStandIn):
        def _judge(self, request, size):
            self.fail(503, failures * (not self.triggers))
            return super()._judge(request, size)

    monkeypatch.setattr(connections, "RESOLVE_AFTER", (0, 0))
    with Faltering() as paged:
        ended, said = doctor("--test-page", "a", receivers={"a": pager(paged)})
    assert ended == status
    assert bool(paged.open_alerts) == ("but not its resolve" in said) == bool(status)


def test_a_test_page_needs_a_known_receiver(cli, write):
    write("routing/routing.yml", {"receivers": {"pager": {"type": "console"}}})
    ran = cli("doctor", "--test-page", "pagr")
    assert (ran.status, "did you mean 'pager'" in ran.err) == (2, True)
