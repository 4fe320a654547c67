"""What only a real `serve` process shows: its log, its signals and its disk."""

import json
import resource
from contextlib import closing
from datetime import UTC, datetime

import httpx
import pytest

from lineage_sentinel.store.database import Database
from lineage_sentinel.store.lease import Lease
from lineage_sentinel.store.log import Log
from tests.operating.site import broke, samples, write, wrote
from tests.support.server import Server, intake_of
from tests.support.waiting import wait_until

TOKEN = "a-token-that-may-send"
FILE_SIZE = resource.RLIMIT_FSIZE


def now():
    return datetime.now(UTC)


class Exposed(Server):
    """`127.1` is loopback to the system, but to the server a name that might stand for anything."""

    def _command(self, *arguments):
        return super()._command(*arguments, "--host", "127.1", "--log-format", "json")

    def entries(self):
        return [json.loads(line) for line in self.output.splitlines()]


def send(server, *events, token=TOKEN):
    url, headers = f"{server.url}/api/v1/lineage/batch", {"Authorization": f"Bearer {token}"}
    return httpx.post(url, json=events, headers=headers, trust_env=False, timeout=30)


def test_it_beats_keeps_its_tokens_drains_on_sigterm_and_logs_it_all_as_json(
    folder, pagerduty, switch
):
    tokens = {"airflow": {"token": TOKEN, "may": "send"}}
    write(folder, "sentinel.yml", {"heartbeat": switch.url, "tokens": tokens})
    write(folder, "expectations/unused.yml", {"name": "s", "expectations": []})
    with Exposed(folder) as server:
        write(folder, "sentinel.yml", {"heartbeat": switch.url})
        wait_until(lambda: "the old one stays" in server.output)
        assert send(server, wrote("orders", now()), token="none").status_code == 401
        assert switch.requests

        healthy = [wrote(f"table_{number}", now()) for number in range(200)]
        assert send(server, *healthy, *broke("line\nbreak", now())).status_code == 200
        assert server.stop() == 0
        entries, output = server.entries(), server.output

    assert len(pagerduty.pages) == 1
    with closing(Database(f"sqlite:///{folder}/sentinel.db")) as store:
        assert Log(store).lag().entries == 0
        assert Lease(store, now).take()
    assert all(entry.keys() >= {"at", "level", "logger", "message"} for entry in entries)
    [page] = (entry for entry in entries if entry.get("kind") == "page")
    assert [page[key] for key in ("incident", "severity", "team")] == ["INC-1", "P1", "data"]
    assert any("INC-1" in one["message"] for one in entries if one["logger"] == "stderr")
    assert "never runs" in entries[0]["message"] and entries[-1]["message"] == "stopped"
    assert not [one for one in (TOKEN, switch.path, pagerduty.routing_key) if one in output]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux has prlimit")
def test_a_full_disk_acknowledges_nothing_and_recovers(folder, pagerduty):
    with (
        Server(folder, afresh=True) as server,
        httpx.Client(base_url=server.url, trust_env=False) as http,
    ):
        assert send(server, wrote("orders", now())).status_code == 200
        pids, usual = (server.process.pid, intake_of(server.process)), resource.getrlimit(FILE_SIZE)
        for pid in pids:
            resource.prlimit(pid, FILE_SIZE, (0, usual[1]))
        events = broke("payments", now())
        for refusal in (send(server, *events), send(server, *events), http.get("/readyz")):
            assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "1")
        assert http.get("/healthz").status_code == 200
        assert samples(http.get("/metrics").text)["sentinel_store_up"] == 0

        for pid in pids:
            resource.prlimit(pid, FILE_SIZE, usual)
        server.wait_until_idle()
        assert http.get("/api/v1/datasets/lineage?name=orders").status_code == 200
        assert http.get("/api/v1/datasets/lineage?name=payments").status_code == 404
        assert send(server, *events).status_code == 200
        wait_until(lambda: pagerduty.pages)
        assert "Traceback" not in server.output
