import gc
import getpass
import os
import uuid
from pathlib import Path
from urllib.parse import quote

import pytest
import sqlalchemy as sa

SHARED = Path(__file__).resolve().parents[2] / "shared"
POSTGRES = os.environ.get("TEST_POSTGRES_URL") or (
    f"postgresql+psycopg://{quote(getpass.getuser())}@127.0.0.1:5432/postgres"
)
MARIADB = os.environ.get("TEST_MARIADB_URL", "mysql+pymysql://root@127.0.0.1:3306/")
# A developer's own values would send the tests' events elsewhere, or change what is printed.
OWN_SETTINGS = ("OPENLINEAGE_", "SENTINEL_", "FORCE_COLOR", "NO_COLOR", "TTY_", "COLUMNS", "LINES")


def pytest_configure():
    for name in list(os.environ):
        if name.startswith(OWN_SETTINGS) or name.lower().endswith("_proxy"):
            del os.environ[name]


def pytest_collection_finish():
    """The libraries' objects live to the end, and each collection would walk them all again."""
    gc.freeze()
    gc.set_threshold(20_000)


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
