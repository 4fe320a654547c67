"""A real Trino, and Snowflake's real driver against fakesnow. `make test-live` installs both."""

import json
import os
import subprocess
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from tests.support.server import free_port
from tests.support.waiting import wait_until
from tests.warehouse.sites.base import TYPES, Site

ROOT = Path(__file__).parents[3]


class Trino(Site):
    catalogs = ("dev", "prod")
    struct = tuple(
        f"cast(row({city}, 1) as row(city varchar, pin integer))" for city in ("'Pune'", "null")
    )

    def __init__(self, folder, port):
        self.port, self.schema = port, f"sales_{uuid.uuid4().hex[:8]}"
        super().__init__(folder, f"trino://tester@127.0.0.1:{port}/dev")
        self.sql(*(f"create schema {catalog}.{self.schema}" for catalog in self.catalogs))

    def json(self, quoted):
        return f"json {quoted}"


class Snowflake(Site):
    types = TYPES | {"timestamp": "timestamp_ntz", "zoned": "timestamp_tz", "json": "variant"}

    def __init__(self, folder, port, record):
        self.record = record
        self.catalogs = [f"{name}_{uuid.uuid4().hex[:8]}".upper() for name in ("dev", "prod")]
        self.connect_args = {"host": "127.0.0.1", "port": port, "protocol": "http"}
        super().__init__(folder, f"snowflake://tester:secret@acme/{self.catalogs[0]}/SALES")
        self.sql(f"create database {self.catalogs[1]}", f"create schema {self.catalogs[1]}.sales")

    def name(self, table, catalog=0):
        return super().name(table, catalog).upper()

    def json(self, quoted):
        return f"parse_json({quoted})"

    def received(self):
        return list(map(json.loads, self.record.read_text().splitlines()))


@contextmanager
def trino_server(folder):
    prefix = _installed("TRINO_PREFIX", ".venv-trino", "bin/java")
    home, port = prefix / "opt/trino-server", free_port()
    (folder / "plugin").mkdir()
    (folder / "plugin/memory").symlink_to(home / "plugin/memory")
    (folder / "etc/catalog").mkdir(parents=True)
    for catalog in Trino.catalogs:
        (folder / f"etc/catalog/{catalog}.properties").write_text("connector.name=memory\n")
    settings = {
        "coordinator": "true",
        "node-scheduler.include-coordinator": "true",
        "http-server.http.port": port,
        "discovery.uri": f"http://127.0.0.1:{port}",
    }
    (folder / "etc/config.properties").write_text(
        "".join(f"{k}={v}\n" for k, v in settings.items())
    )
    properties = {
        "jdk.attach.allowAttachSelf": "true",
        "node.environment": "test",
        "node.id": "only",
        "node.bind-ip": "127.0.0.1",
        "node.internal-address": "127.0.0.1",
        "plugin.dir": folder / "plugin",
        "config": folder / "etc/config.properties",
    }
    command = [prefix / "bin/java", "-Xmx1G", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    command += [f"-D{name}={value}" for name, value in properties.items()]
    command += ["-cp", home / "lib/*", "io.trino.server.TrinoServer"]

    def has_a_node():
        with suppress(httpx.TransportError):
            return not httpx.get(f"http://127.0.0.1:{port}/v1/info").json()["starting"]

    with _running(command, folder, has_a_node):
        yield port


@contextmanager
def fakesnow_server(folder):
    programs = _installed("FAKESNOW_BIN", ".venv-fakesnow/bin", "fakesnow")
    port, record = free_port(), folder / "received.jsonl"
    command = [programs / "python", ROOT / "tests/live/snowflake/serve.py", str(port), record]

    def answers():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/")

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true")
        with _running(command, folder, answers):
            yield port, record


def _installed(variable, usual, program):
    folder = Path(os.environ.get(variable, ROOT / usual)).absolute()
    if not (folder / program).exists():
        pytest.fail(f"there is no {program} in {folder}: `make test-live` installs it", False)
    return folder


@contextmanager
def _running(command, folder, is_ready):
    log = folder / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
    try:
        wait_until(lambda: process.poll() or is_ready(), seconds=300, every=0.5, log=log.read_text)
        assert process.poll() is None, log.read_text()
        yield
    finally:
        process.kill()
        process.wait()
