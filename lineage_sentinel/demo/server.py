"""`lineage-sentinel serve` as a child process, and the questions that the demo asks of it."""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from lineage_sentinel.model.errors import UnavailableError

LOG = "server.log"
_PATIENCE_SECONDS = 90  # a first run compiles Great Expectations, which is slow on a small machine
_STOP_SECONDS = 10
_POLL_SECONDS = 0.1
_LOG_LINES = 60


@dataclass
class Server:
    url: str
    process: subprocess.Popen[bytes]
    http: httpx.Client

    def get(self, path: str) -> Any:
        return self.http.get(f"/api/v1/{path}").raise_for_status().json()

    def wait_until_stopped(self) -> None:
        if status := self.process.wait():
            raise UnavailableError(f"the server stopped with status {status}")

    def wait_until_idle(self) -> None:
        """Until every event has been judged. A write that comes sooner supersedes a measurement."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            if (status := self.process.poll()) is not None:
                raise UnavailableError(f"the server stopped with status {status}")
            with suppress(httpx.ConnectError):
                health = self.http.get("/readyz")
                if health.status_code == httpx.codes.OK and health.json().get("idle"):
                    return
            time.sleep(_POLL_SECONDS)
        raise UnavailableError(f"the server did not catch up in {_PATIENCE_SECONDS} s")


@contextmanager
def serving(folder: Path, port: int = 0) -> Iterator[Server]:
    """Whatever goes wrong meanwhile is raised with the end of the server's log."""
    command = [sys.executable, "-m", "lineage_sentinel", "serve", "--json"]
    command += ["--project", str(folder), "--port", str(port)]
    with (folder / LOG).open("wb") as log:
        process = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log
        )
    try:
        url = _address_of(process)
        with httpx.Client(base_url=url, trust_env=False, timeout=30) as http:
            server = Server(url, process, http)
            server.wait_until_idle()
            yield server
    except BrokenPipeError:
        raise  # whoever read the story has left: no fault of the server's
    except (UnavailableError, httpx.HTTPError, OSError) as error:
        lines = (folder / LOG).read_text(encoding="utf-8", errors="replace").splitlines()
        ending = "\n".join(lines[-_LOG_LINES:]) or "(empty)"
        raise UnavailableError(f"the demo failed: {error}\n\nServer log:\n{ending}") from error
    finally:
        _stop(process)


def check_port(port: int) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise UnavailableError(f"cannot listen on port {port}: {error.strerror}") from None


def _address_of(process: subprocess.Popen[bytes]) -> str:
    """It says so once it has the port. Before that, whatever answers there is somebody else."""
    assert process.stdout is not None
    with process.stdout as printed:
        said = json.loads(printed.readline() or "{}")
    if "url" not in said:
        cause = said.get("error", "")
        raise UnavailableError(f"the server stopped with status {process.wait()}. {cause}")
    return str(said["url"])


def _stop(process: subprocess.Popen[bytes]) -> None:
    try:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_STOP_SECONDS)
    finally:  # a second Ctrl-C ends up here too
        process.kill()
        process.wait()
