import gc
import getpass
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from functools import cache
from pathlib import Path
from unittest.mock import patch
from urllib.parse import quote

import certifi
import pytest
import sqlalchemy as sa
import typer.main
import typer.testing

from tests.support.forking import ForkingSubprocess
from tests.support.migrating import repeating_migrations
from tests.support.ordering import longest_first

SHARED = Path(__file__).resolve().parents[2] / "shared"
POSTGRES = os.environ.get("TEST_POSTGRES_URL") or (
    f"postgresql+psycopg://{quote(getpass.getuser())}@127.0.0.1:5432/postgres"
)
MARIADB = os.environ.get("TEST_MARIADB_URL", "mysql+pymysql://root@127.0.0.1:3306/")
MEMORY = Path("/dev/shm")
# A developer's own values would send the tests' events elsewhere, or change what is printed.
OWN_SETTINGS = ("OPENLINEAGE_", "SENTINEL_", "FORCE_COLOR", "NO_COLOR", "TTY_", "COLUMNS", "LINES")


def pytest_configure(config):
    if is_offline(config) and has_room_in_memory():
        os.environ.setdefault("TMPDIR", str(MEMORY))  # where no commit waits for a disk
        tempfile.tempdir = None
    for name in list(os.environ):
        if name.startswith(OWN_SETTINGS) or name.lower().endswith("_proxy"):
            del os.environ[name]


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The libraries' objects live to the end, and each collection would walk them all again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


def is_offline(config):
    """Whether the live tests are left out. They take no shortcuts."""
    return config.option.markexpr.startswith(("not live", "long"))


def has_room_in_memory():
    """A container's is small, and may not hold the scripts that some tests run."""
    if not os.access(MEMORY, os.W_OK):
        return False
    found = os.statvfs(MEMORY)
    return found.f_bavail * found.f_frsize > 6 * 2**30 and not found.f_flag & os.ST_NOEXEC


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if worker := getattr(config, "workerinput", None):
        items[:] = longest_first(items, worker["workercount"])


def pytest_sessionfinish(session, exitstatus):
    """The tests leave gigabytes of files, which are worth their memory only after a failure."""
    config = session.config
    if exitstatus == 0 and not config.option.basetemp:
        shutil.rmtree(config._tmp_path_factory.getbasetemp(), ignore_errors=True)


@pytest.fixture(scope="session", autouse=True)
def shortcuts(pytestconfig, tmp_path_factory):
    """Work that hundreds of tests would repeat is done once."""
    if not is_offline(pytestconfig):
        yield
        return
    trusted = one_certificate(tmp_path_factory.mktemp("trust"))
    with (
        patch.dict(os.environ, SSL_CERT_FILE=trusted),
        patch.object(certifi, "where", lambda: trusted),
        patch("lineage_sentinel.child_process.subprocess", ForkingSubprocess),
        repeating_migrations(),
        patch.object(typer.main, "get_command", cache(typer.main.get_command)),
        patch.object(typer.testing, "_get_command", typer.main.get_command),
        pytest.MonkeyPatch.context() as more,
    ):
        # For each decimal, GX reads the source of every caller, in search of a profiler of its own.
        if gx := sys.modules.get("great_expectations.util"):
            more.setattr(gx, "stack", list, raising=False)
        yield


@pytest.fixture
def unforked():
    """The product's child processes are started as they are for users."""
    with patch("lineage_sentinel.child_process.subprocess", subprocess):
        yield


def one_certificate(folder):
    """Each new client would parse all that the machine trusts, though none leaves loopback."""
    first = certifi.contents().partition(ending := "-----END CERTIFICATE-----")[0]
    (folder / "trusted.pem").write_text(f"{first}{ending}\n", errors="ignore", encoding="ascii")
    return str(folder / "trusted.pem")


def scratch_database(server_url, drop):
    server = sa.create_engine(server_url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    name = f"sentinel_test_{uuid.uuid4().hex[:12]}"
    try:
        connection = server.connect()
    except sa.exc.OperationalError:
        pytest.skip(f"no {server.dialect.name} server at {server.url.host}:{server.url.port}")
    with connection:
        connection.exec_driver_sql(f"create database {name}")
    yield server.url.set(database=name).render_as_string(hide_password=False)
    with server.connect() as connection:
        connection.exec_driver_sql(drop.format(name))


@pytest.fixture
def postgres_url():
    yield from scratch_database(POSTGRES, "drop database {} with (force)")


@pytest.fixture
def other_postgres_url():
    yield from scratch_database(POSTGRES, "drop database {} with (force)")


@pytest.fixture
def mariadb_url():
    yield from scratch_database(MARIADB, "drop database {}")


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'test.db'}"


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    """An empty database of each kind."""
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def shared():
    """Other projects' events and the drills, which may lie beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("there is no ../shared folder with other projects' events and the drills")
    return SHARED


@pytest.fixture
def world(tmp_path):
    """Makes a `World` from a rules document."""
    from tests.support.world import World

    made = []

    def make(rules=None, **options):
        made.append(World(tmp_path, rules, **options))
        return made[-1]

    yield make
    for one in made:
        one.database.close()
