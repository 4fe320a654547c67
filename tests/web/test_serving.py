"""A real `serve` process, from its start to its end."""

import json
import socket
import sqlite3
import uuid
from contextlib import closing
from datetime import UTC, datetime, timedelta

import httpx
import pytest
import yaml

from tests.support.server import Server
from tests.support.standins import PagerDutyStandIn
from tests.support.waiting import wait_until
from tests.support.warehouses import expect
from tests.support.world import NAMESPACE, dataset, event


@pytest.fixture
def pagerduty():
    with PagerDutyStandIn() as stand_in:
        yield stand_in


@pytest.fixture
def project(tmp_path, pagerduty):
    """Writes a project in which every dataset is at T0, and returns its server, not yet started."""

    def make(*datasets):
        pager = {"type": "pagerduty", "routing_key": "${PD_KEY}", "url": pagerduty.url}
        files = {
            "sentinel.yml": {"warehouses": {NAMESPACE: "sqlite:///shop.db"}},
            "expectations/all.yml": {"datasets": [{"name": "*", "owner": "data"}, *datasets]},
            "routing/routing.yml": {
                "receivers": {"pager": pager, "console": {"type": "console"}},
                "teams": {"data": {"page": ["pager", "console"], "ticket": "console"}},
                "consumers": [{"name": "dashboard", "tier": "T0", "reads": ["*"]}],
            },
        }
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(yaml.safe_dump(content))
        return Server(tmp_path, env={"PD_KEY": pagerduty.routing_key})

    return make


def wrote(table, ago=0, **facets):
    time = datetime.now(UTC) - timedelta(minutes=ago)
    return event("COMPLETE", f"load.{table}", str(uuid.uuid4()), time, [], [table], **facets)


def built(table, *, good, ago=0):
    verdict = {"assertions": [{"assertion": "not_null", "column": "id", "success": good}]}
    write, tested = wrote(table, ago), [dataset(table, dataQualityAssertions=verdict)]
    time = datetime.now(UTC) - timedelta(minutes=ago)
    return [write, event("COMPLETE", f"test.{table}", str(uuid.uuid4()), time, tested)]


def send(server, *events):
    httpx.post(
        f"{server.url}/api/v1/lineage/batch", json=events, trust_env=False
    ).raise_for_status()


def test_an_acknowledged_event_survives_a_kill_and_a_deadline_pages_with_none(project, pagerduty):
    promise = {"name": "payments", "namespace": NAMESPACE, "freshness": {"max_age": "2s"}}
    with project(promise) as server:
        send(server, wrote("orders"))
        server.kill()
        server.start()
        server.wait_until_idle()
        lineage = httpx.get(f"{server.url}/api/v1/datasets/lineage?name=orders", trust_env=False)
        assert lineage.status_code == 200
        wait_until(lambda: pagerduty.pages)
    [page] = pagerduty.pages
    assert "payments" in page["payload"]["summary"]


def test_a_suite_pages_once_for_a_bad_window_and_a_good_one_resolves(project, pagerduty, tmp_path):
    server = project({"name": "payments", "partition_by": "paid_on", "suite": "suite.json"})
    suite = {"name": "s", "expectations": [expect("column_values_to_not_be_null", "email")]}
    (tmp_path / "expectations/suite.json").write_text(json.dumps(suite))
    with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
        shop.executescript(
            "create table payments (paid_on date, email text); insert into payments values"
            "('2026-03-01', 'a'), ('2026-03-02', null), ('2026-03-03', 'c')"
        )

    def load(day):
        window = [datetime(2026, 3, edge, tzinfo=UTC) for edge in (day, day + 1)]
        send(server, wrote("payments", window=window))
        server.wait_until_idle()

    with server:
        load(1)
        assert not pagerduty.requests
        load(2)
        wait_until(lambda: pagerduty.pages)
        load(3)
        wait_until(lambda: pagerduty.resolves)
        assert pagerduty.routing_key not in server.output
    assert (len(pagerduty.alerts), pagerduty.open_alerts) == (1, {})


def test_on_call_commands_work_with_the_server_up_and_down(project, pagerduty, tmp_path):
    with project() as server:
        send(server, *(one for table in "abc" for one in built(table, good=False)))
        wait_until(lambda: len(pagerduty.pages) == 3)
        assert server.run("incidents", "ack", "INC-1").stdout == "INC-1 acknowledged\n"
        assert server.stop() == 0
    alone = server.run("incidents", "ack", "INC-2", "--by", "on-call", "--json")
    assert json.loads(alone.stdout) == {"id": "INC-2", "message": "INC-2 acknowledged"}
    assert "Acknowledged by on-call" in alone.stderr  # from the console receiver
    assert json.loads(server.run("incidents", "resolve", "2", "--json").stdout)["id"] == "INC-2"
    assert len(pagerduty.open_alerts) == 2

    without_key = Server(tmp_path).run("incidents", "resolve", "INC-3")
    assert (without_key.returncode, len(pagerduty.open_alerts)) == (0, 2)
    assert "no server is up" in without_key.stderr
    with server:
        wait_until(lambda: len(pagerduty.open_alerts) == 1)


def test_carrying_on_a_replay_announces_only_what_is_open(project, pagerduty, tmp_path):
    server = project()
    events = [
        *built("mended", good=False, ago=90),
        *built("broken", good=False, ago=80),
        *built("mended", good=True, ago=70),
    ]
    (tmp_path / "past.json").write_text(json.dumps(events))
    replay = ("replay", "past.json", "--db", "sqlite:///sentinel.db")
    assert server.run(*replay).returncode == 0
    assert not pagerduty.requests
    with server:
        wait_until(lambda: pagerduty.pages)
        server.wait_until_idle()
    [request] = pagerduty.requests
    assert request.body["payload"]["summary"].count("broken")
    assert server.run(*replay).returncode == 2


def test_a_stalled_client_does_not_hold_up_a_stop(tmp_path):
    with Server(tmp_path) as server, socket.create_connection(("127.0.0.1", server.port)) as client:
        client.sendall(
            b"POST /api/v1/lineage HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"
        )
        server.wait_until_idle()
        assert server.stop() == 0
        assert "Traceback" not in server.output
        assert b" 503 " in client.recv(100)  # which producers retry


def test_a_port_in_use_and_a_store_out_of_reach_exit_3(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ran = Server(tmp_path).run("serve", "--port", str(taken.getsockname()[1]), "--json")
    assert (ran.returncode, "in use" in json.loads(ran.stdout)["error"]) == (3, True)
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        db = f"postgresql://me:hunter22@127.0.0.1:{refusing.getsockname()[1]}/sentinel"
        ran = Server(tmp_path, db=db).run("serve", "--port", "0")
    assert (ran.returncode, "cannot be used" in ran.stderr) == (3, True)
    assert "hunter22" not in ran.stderr
