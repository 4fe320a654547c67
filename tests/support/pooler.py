"""A real PgBouncer in transaction mode, in front of a test's PostgreSQL database."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
import sqlalchemy as sa

from tests.support.server import free_port, is_listening
from tests.support.waiting import wait_until

_SETTINGS = """
[databases]
* = host={url.host} port={port} user={url.username} {password}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {listen}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
"""


@contextmanager
def pooled(postgres_url):
    """Gives the database's URL by way of the pooler, which hands its few sessions round."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if program is None:
        pytest.skip("pgbouncer is not installed")
    url, listen = sa.make_url(postgres_url), free_port()
    password = f"password={url.password}" if url.password else ""
    as_user = ["--user", "nobody"] if os.geteuid() == 0 else []  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder, "pgbouncer.ini")
        settings.write_text(
            _SETTINGS.format(url=url, port=url.port or 5432, password=password, listen=listen)
        )
        with subprocess.Popen([program, "--quiet", *as_user, settings]) as pooler:
            try:
                wait_until(lambda: is_listening(listen), "pgbouncer to listen")
                yield url.set(host="127.0.0.1", port=listen).render_as_string(hide_password=False)
            finally:
                pooler.kill()
