import json
from datetime import timedelta

import pytest
import yaml
from typer.testing import CliRunner

from lineage_sentinel.cli.main import app
from tests.support.world import NAMESPACE, at, dataset, event

ROUTING = {
    "receivers": {
        "hook": {"type": "slack", "url": "${UNSET_IN_TESTS}"},
        "console": {"type": "console"},
    },
    "teams": {
        "data": {"page": "hook", "ticket": "hook"},
        "other": {"page": "hook", "ticket": "hook"},
        "quiet": {"page": "console"},
    },
}


class Platform:
    """A project folder, and the events that it has seen."""

    def __init__(self, folder):
        self.folder = folder
        self.events = []
        self.settings(warehouses={NAMESPACE: "${UNSET_IN_TESTS}"})

    def write(self, path, document):
        (self.folder / path).parent.mkdir(exist_ok=True)
        (self.folder / path).write_text(yaml.safe_dump(document))

    def settings(self, **keys):
        self.write("sentinel.yml", keys)

    def project(self, contracts, reads, tier="T0"):
        entries = [{"name": name} | keys for name, keys in contracts.items()]
        self.write("expectations/all.yml", {"datasets": [{"name": "*", "owner": "data"}, *entries]})
        consumers = [{"name": "portal", "tier": tier, "reads": reads}]
        self.write("routing/all.yml", ROUTING | {"consumers": consumers})

    def ran(self, table, reads=(), *, day=0, **reported):
        self.add(f"build.{table}", reads, [dataset(table, **reported)], day)

    def tested(self, table, column):
        verdicts = {"assertions": [{"assertion": "not_null", "column": column, "success": True}]}
        self.add(f"test.{table}", [dataset(table, dataQualityAssertions=verdicts)], [], 0)

    def add(self, job, reads, writes, day):
        number = len(self.events)
        time = at(day, "02:00") + timedelta(seconds=number)
        self.events.append(event("COMPLETE", job, f"run-{number}", time, reads, writes))

    def save_events(self):
        path = self.folder / "alert-tests" / "events.jsonl"
        path.parent.mkdir(exist_ok=True)
        path.write_text("\n".join(map(json.dumps, self.events)))
        return path

    def run(self, *arguments):
        self.save_events()
        words = [*map(str, arguments), "--project", str(self.folder)]
        return CliRunner().invoke(app, words, catch_exceptions=False)

    def rehearse(self, *faults, expect="no page"):
        self.write("alert-tests/t.yml", {"tests": [scenario("it", *faults, expect=expect)]})
        done = self.run("test", "--json")
        [result] = json.loads(done.stdout)["tests"]
        assert done.exit_code == (result["status"] == "failed")
        return result

    def told(self, *faults):
        sent = self.rehearse(*faults)["notifications"]
        return sorted((one["kind"], one["root"]["name"], one["team"]) for one in sent)

    def sweep(self):
        tests = json.loads(self.run("test", "--all", "--json").stdout)["tests"]
        return {one["name"]: " ".join([one["status"], *one["reasons"]]) for one in tests}


def scenario(name, *faults, expect):
    keys = ("dataset", "fault", "column", "share")
    listed = [{k: v for k, v in zip(keys, fault, strict=False) if v} for fault in faults]
    return {"name": name, "faults": listed, "expect": expect}


@pytest.fixture
def platform(tmp_path):
    return Platform(tmp_path)


@pytest.fixture
def chain(platform):
    """raw -> stg -> mart. `contact` is made from `email`."""
    platform.ran("raw", rows=1000, schema={"id": "int", "email": "text", "note": "text"})
    platform.ran("stg", ["raw"], lineage={"id": ["raw:id"], "contact": ["raw:email"]})
    platform.ran("mart", ["stg"], rows=1000, lineage={"contact": ["stg:contact"]})
    return platform
