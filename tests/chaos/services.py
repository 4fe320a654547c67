"""Processes that a run owns, and so may kill: its own PostgreSQL cluster and RabbitMQ node too."""

import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import kombu
import psycopg

from lineage_sentinel.intake.amqp_connection import BROKER_ERRORS
from tests.support.waiting import wait_until

PATIENCE = 240
_handed_out = set()


class NotInstalledError(Exception):
    pass


def free_port():
    """Below the ephemeral range, or a client could take it while its owner is down."""
    while True:
        port = random.randrange(20_000, 32_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            if port not in _handed_out:
                _handed_out.add(port)
                return port


def programs_beside(name, debian):
    """Debian's commands on the PATH are wrappers that act on the machine's own service."""
    if found := sorted(Path("/usr/lib").glob(f"{debian}/{name}")):
        return found[-1].parent
    if found := shutil.which(name):
        return Path(found).parent
    raise NotInstalledError(f"{name} is not installed")


class Process:
    """Its output, across restarts, is added to `log`."""

    def __init__(self, command, log, **options):
        self.command, self.log, self.options = list(map(str, command)), log, options
        self._all = []

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        for one in self._all:
            one.kill()
            one.wait()

    def start(self):
        with self.log.open("ab") as log:
            pipes = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.process = subprocess.Popen(self.command, **pipes, **self.options)
        self._all.append(self.process)
        self.started = time.time()

    def send(self, number):
        self.process.send_signal(number)

    def end(self, number=signal.SIGKILL):
        self.send(number)
        return self.process.wait(PATIENCE)

    def watch(self, condition, what):
        """Waits for the condition, for as long as the process runs."""

        def is_there():
            if (status := self.process.poll()) is not None:
                raise ChildProcessError(f"{self.log.stem} ended with {status}:\n{self.output}")
            return condition()

        return wait_until(is_there, what, seconds=PATIENCE, every=0.2)

    @property
    def output(self):
        return self.log.read_text(errors="replace")


class _Service(ExitStack):
    """Entering starts it without waiting, so that several can start side by side."""

    def __init__(self, user="sentinel", password="sentinel"):
        super().__init__()
        self.user, self.password, self.port = user, password, free_port()

    def __enter__(self):
        try:
            self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="sentinel-")))
            self._launch()
        except BaseException:
            self.close()
            raise
        return self

    def wait(self):
        self.server.watch(self._answers, f"{type(self).__name__} to start")

    def restart(self, *, crash):
        self.server.end(self.CRASH if crash else self.STOP)
        self.server.start()
        self.wait()


class Postgres(_Service):
    STOP, CRASH = signal.SIGINT, signal.SIGQUIT  # after SIGQUIT it recovers from its WAL

    def _launch(self):
        self.programs = programs_beside("initdb", "postgresql/*/bin")
        options = {"cwd": self.folder}
        if os.getuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(self.folder, "nobody")
            options |= {"user": "nobody", "extra_groups": []}
        (self.folder / "password").write_text(self.password)
        (self.folder / "password").chmod(0o644)
        make = ["-D", "data", "-U", self.user, "--pwfile=password", "--auth=scram-sha-256"]
        make += ["--no-sync", "--no-locale", "--encoding=UTF8"]
        initdb = [self.programs / "initdb", *make]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **options)
        run = [self.programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", self.port]
        self.server = self.enter_context(Process([*run, "-k", ""], self.folder / "log", **options))
        self.callback(self.server.end, self.CRASH)  # which, unlike SIGKILL, ends its children

    def url(self, database):
        return f"postgresql://{self.user}:{self.password}@127.0.0.1:{self.port}/{database}"

    def create(self, database):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"create database {database}")
        return self.url(database)

    def _answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url("postgres")):
            return True


class RabbitMQ(_Service):
    """It has its own port mapper, cookie and files, and so cannot see another node."""

    STOP, CRASH = signal.SIGTERM, signal.SIGKILL

    def _launch(self):
        self.programs = programs_beside("rabbitmq-server", "rabbitmq/bin")
        folder, mapper = self.folder, free_port()
        self.url = f"amqp://{self.user}:{self.password}@127.0.0.1:{self.port}//"
        (folder / "env.conf").touch()
        (folder / "plugins").write_text("[].")
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = 127.0.0.1:{self.port}\n"
            f"default_user = {self.user}\ndefault_pass = {self.password}\n"
        )
        self.env = {
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "HOME": str(folder),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(mapper),
            "ERL_FLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "RABBITMQ_NODENAME": f"sentinel{self.port}@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONF_ENV_FILE": str(folder / "env.conf"),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(folder / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder / "logs"),
            "RABBITMQ_SCHEDULER_BIND_TYPE": "u",
            # On a busy machine, schedulers that wait for one another make a start take minutes.
            "RABBITMQ_SERVER_START_ARGS": "+S 1:1 +SDcpu 1:1",
            "RABBITMQ_CTL_ERL_ARGS": "+S 1:1 +SDcpu 1:1 +sbwt none +sbwtdcpu none +sbwtdio none",
            # With these two the script becomes the node, so that a signal reaches the node itself.
            "RABBITMQ_ALLOW_INPUT": "true",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-noinput",
        }
        options = {"env": self.env, "cwd": folder}
        self.enter_context(Process(["epmd", "-port", mapper], folder / "epmd.log", **options))
        node = Process([self.programs / "rabbitmq-server"], folder / "rabbitmq.log", **options)
        self.server = self.enter_context(node)

    def _answers(self):
        with suppress(*BROKER_ERRORS), kombu.Connection(self.url) as connection:
            return connection.ensure_connection(max_retries=0)
