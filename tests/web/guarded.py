"""A server in this process, on a virtual clock, whose tokens a test can change."""

import socket
import threading
from contextlib import contextmanager
from dataclasses import replace

import httpx
import uvicorn
from fastapi import FastAPI
from fastapi.routing import iter_route_contexts

from lineage_sentinel.config.access import Token
from lineage_sentinel.server.service import Service
from lineage_sentinel.web.connections import BoundedConnection
from lineage_sentinel.web.server import create_app

SECRETS = {may: f"a-token-that-may-{may}" for may in ("send", "read", "operate")}
NAMES = {"send": "airflow", "read": "viewer", "operate": "night-shift"}
HTML = {"Accept": "text/html"}


def tokens():
    return {NAMES[may]: Token(token=secret, may=may) for may, secret in SECRETS.items()}


def bearer(may):
    return {"Authorization": f"Bearer {SECRETS[may]}"}


class Site:
    def __init__(self, world):
        self.world = world
        self.service = Service(world.project, world.database, lambda: world.now)
        self.app = create_app(self.service)

    def use(self, tokens):
        self.service.project = replace(self.service.project, tokens=tokens)

    def description(self):
        """OpenAPI for every route, also the pages that the served one leaves out."""
        shown = FastAPI()
        for route in iter_route_contexts(self.app.routes):
            if route.path != "/openapi.json":
                shown.add_api_route(
                    route.path, route.endpoint, methods=route.methods, response_model=None
                )
        return shown.openapi()


@contextmanager
def serving(world):
    world.lease.release()
    site = Site(world)
    config = uvicorn.Config(site.app, http=BoundedConnection, log_config=None, lifespan="off")
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        site.address = listener.getsockname()
        site.url = f"http://127.0.0.1:{site.address[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        site.service.start()
        thread.start()
        try:
            with httpx.Client(base_url=site.url, trust_env=False, timeout=60) as site.http:
                yield site
        finally:
            server.should_exit = True
            thread.join()
            site.service.stop()
