"""A dbt project with no source tests, and nothing but an import, a warehouse and a monitor."""

import json

import pytest
import sqlalchemy as sa
import yaml

from lineage_sentinel.onboarding.dbt.importer import import_dbt
from tests.support.server import Server
from tests.support.waiting import wait_until

pytestmark = pytest.mark.live

LOAD = """insert into raw.payments
select payment_id + (select max(payment_id) from raw.payments), customer_id, amount_cents, currency,
       (select max(created_at) from raw.payments) + payment_id * interval '1 minute', now()
from landing.payments where payment_id <= 20"""
FAULTS = {
    "doubled": "insert into raw.payments select * from raw.payments",
    "halved": "delete from raw.payments where mod(payment_id, 2) = 1",
    "empty": "truncate raw.payments",
    "renamed": "alter table raw.payments rename currency to currency_code",
    "nulls": "update raw.payments set customer_id = null where mod(payment_id, 3) = 0",
    "respelled": "update raw.payments set currency = lower(currency)",
    "dollars": "update raw.payments set amount_cents = amount_cents / 100",
}


@pytest.fixture
def server(pipeline, tmp_path):
    pipeline.drop_source_tests()
    url, folder = pipeline.engine.url, tmp_path / "sentinel"
    reads = pipeline.dataset("analytics.daily_revenue")
    files = {
        "sentinel.yml": {
            "warehouses": {f"postgres://{url.host}:{url.port or 5432}": "${WAREHOUSE_URL}"}
        },
        "routing/app.yml": {"consumers": [{"name": "app", "tier": "T0", "reads": reads}]},
        "expectations/all.yml": {"datasets": [{"name": "*", "monitor": "auto"}]},
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(yaml.safe_dump(content))
    pipeline.run(["dbt", "parse"])
    import_dbt(pipeline.folder, folder)
    with Server(folder, env=pipeline.env, afresh=True) as running:
        yield running


def alerted_roots(server):
    incidents = json.loads(server.run("incidents", "list", "--json").stdout)["incidents"]
    return [one["root"]["name"] for one in incidents if one["severity"] != "P3"]


@pytest.mark.parametrize("fault", FAULTS)
def test_healthy_builds_tell_nobody_and_a_bad_source_alerts_once(pipeline, server, fault):
    def build_after(statement, fails=False):
        with pipeline.engine.begin() as connection:
            connection.execute(sa.text(statement))
        pipeline.dbt(server, "run", fails=fails)

    for _ in range(2):
        build_after(LOAD)
    assert alerted_roots(server) == []

    build_after(FAULTS[fault], fails=fault == "renamed")

    wait_until(lambda: alerted_roots(server), every=0.5)
    assert alerted_roots(server) == [pipeline.dataset("raw.payments")]
