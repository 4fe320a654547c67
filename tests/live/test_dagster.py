"""Real Dagster, with its daemon and the settings that `init` prints, on PostgreSQL."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import sqlalchemy as sa
import yaml

from lineage_sentinel.config.loader import load_project
from lineage_sentinel.onboarding.dagster.importer import import_dagster
from tests.live.pipeline import HERE
from tests.support.server import Server
from tests.support.waiting import wait_until

pytestmark = pytest.mark.live

TABLES = ("raw_orders", "stg_orders", "revenue")
ROUTING = {
    "receivers": {"pager": {"type": "pagerduty", "routing_key": "${KEY}", "url": "${PAGER}"}},
    "teams": {"ingestion": {"page": "pager", "ticket": "pager"}},
    "consumers": [{"name": "invoices", "tier": "T0", "reads": ["finance/revenue"]}],
}
SLOW = 300  # seconds. The sensor ticks every 30


@pytest.fixture
def dagster_bin():
    folder = Path(os.environ.get("DAGSTER_BIN", HERE.parents[1] / ".venv-dagster/bin")).absolute()
    if not (folder / "dagster").exists():
        pytest.fail(f"there is no dagster in {folder}: `make test-live` installs it", pytrace=False)
    return folder


class Shop:
    """A Dagster code location and instance, and a Sentinel project beside them."""

    def __init__(self, folder, url, programs, pagerduty):
        self.code, self.project = folder / "code", folder / "sentinel"
        self.home, self.programs = folder / "home", programs
        self.engine = sa.create_engine(url, poolclass=sa.NullPool)
        address = self.engine.url.set(drivername="postgresql")
        self.env = os.environ | {"KEY": pagerduty.routing_key, "PAGER": pagerduty.url}
        self.env |= {"DAGSTER_HOME": str(self.home), "DAGSTER_DISABLE_TELEMETRY": "1"}
        self.env["SHOP_URL"] = address.render_as_string(hide_password=False)
        for made in (self.code, self.home, self.project / "routing"):
            made.mkdir(parents=True)
        shutil.copy(HERE / "dagster/shop.py", self.code)
        (self.project / "routing/routing.yml").write_text(yaml.safe_dump(ROUTING))

    def follow_init(self, url):
        printed = {
            one["producer"]: one["lines"] for one in self.ask("init", "--url", url)["producers"]
        }
        name, _, value = shlex.split(printed["Dagster"][-1])[1].partition("=")
        self.env[name] = value
        (self.code / "from_init.py").write_text("\n".join(printed["Dagster's sensor"]))
        settings = [*printed["Dagster on SQLite"], "telemetry: {enabled: false}"]
        (self.home / "dagster.yaml").write_text("\n".join(settings))

    def run(self, *command, status=0, **env):
        ended = subprocess.run(
            command, cwd=self.code, env=self.env | env, capture_output=True, text=True, timeout=900
        )
        assert ended.returncode == status, ended.stdout + ended.stderr
        return ended.stdout

    def ask(self, *words):
        options = "--project", str(self.project), "--json"
        return json.loads(self.run(sys.executable, "-m", "lineage_sentinel", *words, *options))

    def materialize(self, day, **env):
        words = "asset", "materialize", "-m", "shop", "--select", "*", "--partition", day
        self.run(self.programs / "dagster", *words, **env)

    def rows(self, day):
        """Of each table, without the day itself."""
        query = "select to_jsonb(t) - 'day' from {} t where day = cast(:day as date) order by 1"
        with self.engine.connect() as db:
            return [db.scalars(sa.text(query.format(name)), {"day": day}).all() for name in TABLES]


@pytest.fixture
def shop(tmp_path, postgres_url, dagster_bin, pagerduty):
    shop = Shop(tmp_path, postgres_url, dagster_bin, pagerduty)
    server = Server(shop.project, env=shop.env, afresh=True)
    shop.follow_init(server.url)
    shop.imported = shop.ask("import", "dagster", "shop", "--python", str(dagster_bin / "python"))
    shop.run(dagster_bin / "dagster", "sensor", "start", "openlineage_sensor", "-m", "shop")
    command = [dagster_bin / "dagster-daemon", "run", "-m", "shop"]
    with server, subprocess.Popen(command, cwd=shop.code, env=shop.env) as daemon:
        try:
            yield shop
        finally:
            daemon.terminate()


def status(shop):
    return [one["status"] for one in shop.ask("incidents", "list")["incidents"]]


def test_one_fault_pages_once_at_its_root_and_the_plan_puts_every_row_right(shop, pagerduty):
    assert shop.imported["imported"] == {"edges": 2, "owners": 1, "runners": 3}
    shop.materialize("2025-03-01")
    shop.materialize("2025-03-02", FAULT="1")
    wait_until(lambda: pagerduty.triggers, seconds=SLOW)
    shop.materialize("2025-03-03")
    wait_until(lambda: status(shop) == ["restored"], seconds=SLOW, every=5)
    right = shop.rows("2025-03-01")
    assert all(ours != theirs for ours, theirs in zip(shop.rows("2025-03-02"), right, strict=True))

    steps = shop.ask("backfill", "plan", "INC-1")["steps"]
    planned = [(s["job"]["name"], w["start"][:10]) for s in steps for w in s["windows"]]
    assets = "raw_orders", "stg_orders", "finance/revenue"
    assert planned == [(asset, "2025-03-02") for asset in assets]
    assert shop.ask("backfill", "apply", "INC-1", "--yes", "--approve")["state"] == "done"

    assert [shop.rows(f"2025-03-0{day}") for day in (1, 2, 3)] == [right] * 3
    wait_until(lambda: not shop.ask("quarantine", "list")["quarantines"], seconds=SLOW, every=5)
    (incident,) = shop.ask("incidents", "list")["incidents"]
    assert (incident["root"]["name"], incident["status"]) == ("raw_orders", "resolved")
    assert len({trigger["dedup_key"] for trigger in pagerduty.triggers}) == 1
    assert len(pagerduty.resolves) == 1


def test_each_kind_of_asset_is_imported(tmp_path, dagster_bin):
    code, python = str(HERE / "dagster/varied.py"), str(dagster_bin / "python")
    skipped = import_dagster(code, tmp_path, python, None)["skipped"]
    rules = load_project(tmp_path, uses=()).rules
    declared = (entry for entry in rules.datasets if entry.inputs)
    inputs = {entry.name: [other.name for other in entry.inputs] for entry in declared}
    assert inputs == {
        "clicks": ["vendor/feed"],
        "daily": ["clicks"],
        "rolling": ["daily"],
        "total": ["daily"],
        "left": ["total"],
        "right": ["left"],
    }
    jobs = {entry.name: (entry.writes, entry.lookback.days) for entry in rules.jobs}
    daily = {"daily": ("partition", 0), "rolling": ("partition", 6), "total": ("cumulative", 0)}
    assert jobs == daily | {"left": (None, 0), "right": (None, 0)}
    assert [one["nodes"] for one in skipped] == [["clicks"]]
