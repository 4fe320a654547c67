"""A real `lineage-sentinel serve` process on a free loopback port."""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx

from tests.support.forking import Forked
from tests.support.waiting import TIMEOUT, wait_until


class Server:
    """Use it in a `with`. `kill` or `stop`, then `start`, restarts it on the same port.

    It is forked, unless `afresh`: ask for that if `env` must be there before Python starts.
    """

    def __init__(self, project, *, db=None, env=None, afresh=False):
        self._afresh = afresh
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._project = project
        self._options = ["--project", str(project), *(["--db", db] if db else [])]
        self._env = {**os.environ, **(env or {})}

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="sentinel-serve-")
        self._log = Path(self._folder.name) / "serve.log"
        self.start()
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        finally:
            print(self.output)  # pytest shows it if the test failed
            self._folder.cleanup()

    @property
    def output(self):
        """All that the server has printed, across restarts."""
        return self._log.read_text(errors="replace")

    def start(self):
        with self._log.open("ab") as log:
            self.process = self._serve(log)
        try:
            self._watch_health(lambda _: True, "serve to start")
        except BaseException:
            self.kill()
            raise

    def stop(self):
        """Sends SIGTERM and returns the exit status."""
        self.process.terminate()
        try:
            return self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.kill()
            raise AssertionError(f"serve did not stop on SIGTERM:\n{self.output}") from None

    def kill(self):
        self.process.kill()
        self.process.wait()

    def wait_until_idle(self, timeout=TIMEOUT):
        """Waits until the engine has caught up with the log and no measurement is owed."""
        self._watch_health(lambda health: health["idle"], "serve to become idle", timeout)

    def run(self, *arguments):
        """Runs another command on the same project and store, and returns the ended process."""
        return subprocess.run(
            self._command(*arguments),
            cwd=self._project,
            env=self._env,
            capture_output=True,
            text=True,
            timeout=120,
        )

    def _serve(self, log):
        command = self._command("serve", "--port", str(self.port))
        place = {"cwd": self._project, "env": {**self._env, "PYTHONUNBUFFERED": "1"}}
        if self._afresh:
            return subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **place
            )
        return Forked(command[2], command[3:], files=dict.fromkeys((1, 2), log.fileno()), **place)

    def _command(self, *arguments):
        return [sys.executable, "-m", "lineage_sentinel", *arguments, *self._options]

    def _watch_health(self, condition, what, seconds=TIMEOUT):
        def is_met():
            status = self.process.poll()
            assert status is None, f"serve exited with {status}:\n{self.output}"
            try:
                response = client.get("/readyz")
            except httpx.TransportError:
                return False  # not listening yet
            return response.is_success and condition(response.json())

        with httpx.Client(base_url=self.url, trust_env=False) as client:
            wait_until(is_met, what, seconds=seconds, every=0.05, log=lambda: self.output)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def intake_of(process):
    """The id of a server's intake process, or None while it has none. It reads Linux's /proc."""
    for listed in Path(f"/proc/{process.pid}/task").glob("*/children"):
        with suppress(OSError):
            for pid in listed.read_text().split():
                if b"web.front" in Path(f"/proc/{pid}/cmdline").read_bytes():
                    return int(pid)
    return None


def has_ended(pid):
    """An orphan may be left unreaped."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True
