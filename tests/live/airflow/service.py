"""A real Airflow on a free loopback port."""

import json
import os
import secrets
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import sqlalchemy as sa

from tests.support.waiting import wait_until

HERE = Path(__file__).parent


class Airflow:
    """Use it in a `with`. Every DAG starts paused."""

    def __init__(self, programs, home, database):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self._port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        self.password = secrets.token_hex(8)
        self.env = {}
        self._programs, self._home = programs, home
        self._database = sa.make_url(database).set(drivername="postgresql+psycopg2")
        self._processes = []

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for sign in (signal.SIGTERM, signal.SIGKILL):
            for process in self._processes:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, sign)
            for process in self._processes:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(15)

    def call(self, method, path, **request):
        return self._send(method, f"/api/v2/dags/{path}", headers=self._headers, **request)

    def tries(self, dag):
        """How many times each task has been tried, by task and logical day."""
        instances = self.call("GET", f"{dag}/dagRuns/~/taskInstances")["task_instances"]
        return {(one["task_id"], one["logical_date"][:10]): one["try_number"] for one in instances}

    def run_states(self, dag):
        return [run["state"] for run in self.call("GET", f"{dag}/dagRuns")["dag_runs"]]

    def watch(self, condition):
        """Waits for the condition, through failed calls, for as long as Airflow runs."""

        def is_met():
            is_running = all(process.poll() is None for process in self._processes)
            assert is_running, f"Airflow has ended: see {log}"
            with suppress(httpx.HTTPError):
                return condition()
            return None

        log = self._home / "output.log"
        return wait_until(is_met, f"Airflow: see {log}", seconds=400, every=1)

    def _send(self, method, path, **request):
        response = httpx.request(method, self.url + path, timeout=60, trust_env=False, **request)
        return response.raise_for_status().json()

    def _start(self):
        (self._home / "passwords.json").write_text(json.dumps({"admin": self.password}))
        with (self._home / "output.log").open("ab") as log:
            options = {"env": self._environment(), "cwd": self._home, "stdout": log, "stderr": log}
            for command in ("db migrate", "dags reserialize"):
                subprocess.run(["airflow", *command.split()], check=True, **options)
            # The log server would listen on every interface.
            for command in ("api-server", "scheduler --skip-serve-logs"):
                arguments = ["airflow", *command.split()]
                self._processes.append(
                    subprocess.Popen(arguments, start_new_session=True, **options)
                )
        login = {"username": "admin", "password": self.password}
        token = self.watch(lambda: self._send("POST", "/auth/token", json=login))
        self._headers = {"Authorization": f"Bearer {token['access_token']}"}

    def _environment(self):
        settings = {
            "api__host": "127.0.0.1",
            "api__port": self._port,
            "api__base_url": self.url,
            "api_auth__jwt_secret": secrets.token_hex(40),
            "core__dags_folder": HERE / "dags",
            "core__execution_api_server_url": f"{self.url}/execution/",
            "core__load_examples": "false",
            "core__parallelism": 2,
            "core__simple_auth_manager_users": "admin:admin",
            "core__simple_auth_manager_passwords_file": self._home / "passwords.json",
            "database__sql_alchemy_conn": self._database.render_as_string(hide_password=False),
            "openlineage__execution_timeout": 120,  # a busy machine would lose events
        }
        return {
            **{k: v for k, v in os.environ.items() if not k.startswith(("AIRFLOW", "OPENLINEAGE"))},
            **{f"AIRFLOW__{key.upper()}": str(value) for key, value in settings.items()},
            "AIRFLOW_HOME": str(self._home),
            "DO_NOT_TRACK": "1",
            "SCARF_ANALYTICS": "false",
            "PATH": f"{self._programs}{os.pathsep}{os.environ['PATH']}",
            **self.env,
        }
