"""Starts what docker-compose.yml describes as plain processes, all on loopback.

Only addresses and paths are changed: each container's become a free port and a folder.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import yaml

from tests.chaos.services import Postgres, Process, RabbitMQ, free_port

ROOT = Path(__file__).resolve().parents[2]
_VARIABLE = re.compile(r"\$\$|\$\{(\w+):\?[^}]*\}")


def read_compose(secrets):
    text = (ROOT / "docker-compose.yml").read_text("utf-8")
    return yaml.safe_load(_VARIABLE.sub(lambda found: secrets[found[1]] if found[1] else "$", text))


def instruction(name):
    """The Dockerfile's last one of that name."""
    return re.findall(rf"^{name} (.*)", (ROOT / "Dockerfile").read_text("utf-8"), re.MULTILINE)[-1]


class Container(Process):
    def __init__(self, service, folder, addresses):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.project = folder / "project"
        self._changes = addresses | {
            "0.0.0.0": "127.0.0.1",
            "5000": str(self.port),
            "/tmp/": f"{folder}/",
        }
        env = {name: self.local(value) for name, value in service["environment"].items()}
        env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
        env["PYTHONPATH"] = str(ROOT)
        command = [*json.loads(instruction("ENTRYPOINT")), *map(self.local, service["command"])]
        super().__init__(command, folder / f"{folder.name}.log", cwd=self.project, env=env)

    def local(self, text):
        pattern = "|".join(rf"(?<!\w){re.escape(one)}" for one in self._changes)
        return re.sub(pattern, lambda found: self._changes[found[0]], text)

    @property
    def role(self):
        try:
            return httpx.get(f"{self.url}/healthz", trust_env=False, timeout=30).json().get("role")
        except httpx.TransportError:
            return None


class Arrangement:
    def __init__(self, stack, secrets, project, folder):
        """`project` stands for the folder that holds the Compose file."""
        compose = read_compose(secrets)
        self.services = compose["services"]
        store, broker = (self.services[name]["environment"] for name in ("store", "broker"))
        self.broker = stack.enter_context(
            RabbitMQ(broker["RABBITMQ_DEFAULT_USER"], broker["RABBITMQ_DEFAULT_PASS"])
        )
        self.store = stack.enter_context(
            Postgres(store["POSTGRES_USER"], store["POSTGRES_PASSWORD"])
        )
        self.store.wait()
        self.store_url = self.store.create(store["POSTGRES_DB"])
        self.broker.wait()
        addresses = {
            "store:5432": f"127.0.0.1:{self.store.port}",
            "broker:5672": urlsplit(self.broker.url).netloc.partition("@")[2],
        }
        self.containers = {}
        for name, service in self.services.items():
            if "build" in service:
                container = Container(service, folder / name, addresses)
                _mount(container.project, service, project, compose["configs"])
                self.containers[name] = stack.enter_context(container)

    def is_healthy(self, name):
        """Runs the service's own health check."""
        kind, *test = self.services[name]["healthcheck"]["test"]
        if container := self.containers.get(name):
            test, env = list(map(container.local, test)), container.options["env"]
        elif name == "store":
            test = [one.replace("5432", str(self.store.port)) for one in test]
            env = {"PATH": str(self.store.programs)}
        else:
            env = self.broker.env | {"PATH": f"{self.broker.programs}:{self.broker.env['PATH']}"}
        shell = kind == "CMD-SHELL"
        return not subprocess.run(test, shell=shell, env=env, capture_output=True).returncode


def _mount(workdir, service, project, configs):
    def inside(target):
        return workdir / Path(target).relative_to(instruction("WORKDIR"))

    workdir.mkdir(parents=True)
    for source, target, _ in (one.split(":") for one in service["volumes"]):
        copy = shutil.copytree if (project / source).is_dir() else shutil.copy
        copy(project / source, inside(target))
    for config in service["configs"]:
        inside(config["target"]).write_text(configs[config["source"]]["content"])
