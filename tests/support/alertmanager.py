"""The real Alertmanager on a loopback port, with no cluster, and a webhook that it notifies."""

import json
import shutil
import subprocess
from contextlib import suppress

import httpx
import pytest

from tests.support.server import free_port
from tests.support.standins import StandIn
from tests.support.waiting import wait_until


class _Hook(StandIn):
    def _judge(self, request, size):
        return 200, "", {}


class Alertmanager:
    """Use it in a `with`. `stop`, then `start`, restarts it on the same port with no alerts."""

    def __init__(self, folder):
        self._program = shutil.which("alertmanager") or shutil.which("prometheus-alertmanager")
        if not self._program:
            pytest.skip("needs Alertmanager: `alertmanager` or `prometheus-alertmanager` on PATH")
        self._folder = folder
        self._address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self._address}"

    def __enter__(self):
        self._hook = _Hook().__enter__()
        self._http = httpx.Client(base_url=self.url, trust_env=False)
        route = {"receiver": "hook", "group_by": ["key"]}
        route |= {"group_wait": "0s", "group_interval": "100ms"}
        receivers = [{"name": "hook", "webhook_configs": [{"url": self._hook.url}]}]
        self._folder.mkdir()
        (self._folder / "config.yml").write_text(
            json.dumps({"route": route, "receivers": receivers})
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._http.close()
        self._hook.__exit__()

    def start(self):
        log = self._folder / "log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [
                    self._program,
                    f"--config.file={self._folder / 'config.yml'}",
                    f"--storage.path={self._folder}",
                    f"--web.listen-address={self._address}",
                    "--cluster.listen-address=",
                ],
                stdout=output,
                stderr=output,
            )
        try:
            wait_until(self._is_ready, "Alertmanager to start", log=log.read_text)
        except BaseException:
            self.stop()
            raise

    def stop(self):
        self._process.kill()
        self._process.wait()

    @property
    def firing(self):
        """By the label `key`."""
        alerts = self._http.get("/api/v2/alerts").raise_for_status().json()
        keys = [alert["labels"]["key"] for alert in alerts]
        assert len(keys) == len(set(keys)), "one key fires under two sets of labels"
        return dict(zip(keys, alerts, strict=True))

    @property
    def notified(self):
        """What it has passed on, as (status, key)."""
        alerts = (alert for request in self._hook.requests for alert in request.body["alerts"])
        return [(alert["status"], alert["labels"]["key"]) for alert in alerts]

    def _is_ready(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        with suppress(httpx.TransportError):
            return self._http.get("/-/ready").is_success
