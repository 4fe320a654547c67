"""How both of a server's processes listen and serve."""

import gc
import resource
import socket
import sys
from collections.abc import Callable
from contextlib import suppress

import uvicorn
from starlette.types import ASGIApp

from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.web.connections import BoundedConnection

_GRACE_SECONDS = 5  # too low cuts off requests at a stop; too high lets a stalled client delay it
_OPEN_FILES = 10_240  # as many as macOS allows


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:  # TypeError is a host name that cannot be encoded
        raise UnavailableError(f"cannot listen on {host} port {port}: {error}") from None
    # Asyncio does not set this on a socket made here, and each answer with a body would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server(uvicorn.Server):
    on_stopping: Callable[[], None] | None = None

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self.on_stopping:
            self.on_stopping()
        await super().shutdown(sockets)


def server_for(app: ASGIApp, *, forwarded_by: str | None = None) -> Server:
    """Without `forwarded_by`, uvicorn's own setting says whose `X-Forwarded-Proto` to believe."""
    config = uvicorn.Config(
        app,
        http=BoundedConnection,
        ws="none",
        access_log=False,
        log_config=None,
        lifespan="off",
        timeout_graceful_shutdown=_GRACE_SECONDS,
        forwarded_allow_ips=forwarded_by,
    )
    return Server(config)


def prepare_process() -> None:
    # A request changes thread a dozen times, and by default waits 5 ms for a busy one at each.
    sys.setswitchinterval(0.001)
    gc.freeze()  # what is imported lives to the end, and no collection need walk it
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
