import pytest

from tests.support.warehouses import Shop
from tests.warehouse.sites import KINDS, local, marked, served


def stocked(folder, url):
    shop = Shop(folder, url)
    shop.sql(
        "create table payments (id integer, email text, amount integer, paid_on date)",
        """insert into payments values
           (1, 'a@example.com', 10, '2026-03-01'),
           (2, null, 20, '2026-03-02'), (3, null, 30, '2026-03-02'),
           (4, 'private', 7777, '2026-03-02'), (4, 'd@example.com', 40, '2026-03-02'),
           (5, 'e@example.com', 50, '2026-03-03')""",
    )
    yield shop
    shop.measurer.close()


@pytest.fixture
def shop(tmp_path, database_url):
    yield from stocked(tmp_path, database_url)


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def any_shop(tmp_path, request):
    yield from stocked(tmp_path, request.getfixturevalue(f"{request.param}_url"))


@pytest.fixture
def mariadb(tmp_path, mariadb_url):
    yield from stocked(tmp_path, mariadb_url)


@pytest.fixture
def postgres(tmp_path, postgres_url):
    yield from stocked(tmp_path, postgres_url)


@pytest.fixture
def sqlite(tmp_path, sqlite_url):
    yield from stocked(tmp_path, sqlite_url)


@pytest.fixture(scope="session")
def trino_port(tmp_path_factory):
    with served.trino_server(tmp_path_factory.mktemp("trino")) as port:
        yield port


@pytest.fixture(scope="session")
def fakesnow(tmp_path_factory):
    with served.fakesnow_server(tmp_path_factory.mktemp("fakesnow")) as server:
        yield server


@pytest.fixture(params=marked(KINDS))
def site(request, tmp_path, monkeypatch):
    """Each kind of warehouse, empty. `only` in tests/warehouse/sites narrows the list."""
    from tests.warehouse.sites import recorded  # its drivers are slow to import

    get = request.getfixturevalue
    made = {
        "sqlite": lambda: local.Sqlite(tmp_path, get("sqlite_url")),
        "duckdb": lambda: local.DuckDb(tmp_path),
        "postgres": lambda: local.Postgres(
            tmp_path, get("postgres_url"), get("other_postgres_url")
        ),
        "mariadb": lambda: local.MariaDb(tmp_path, get("mariadb_url")),
        "bigquery": lambda: recorded.BigQuery(tmp_path, monkeypatch),
        "databricks": lambda: recorded.Databricks(tmp_path, monkeypatch),
        "trino": lambda: served.Trino(tmp_path, get("trino_port")),
        "snowflake": lambda: served.Snowflake(tmp_path, *get("fakesnow")),
    }[request.param]()
    made.kind = request.param
    yield made
    made.close()
