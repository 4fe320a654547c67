import json
import os
import re
import shlex
import uuid
from pathlib import Path

import pytest
import yaml

from lineage_sentinel.config.loader import load_project
from tests.support.standins import StandIn
from tests.support.world import at, dataset, event

FILES = [
    "routing/routing.yml",
    "sentinel.yml",
    "expectations/datasets.yml",
    "expectations/monitors.yml",
    "backfill/jobs.yml",
]


def settings(cli, *options):
    return {
        one["producer"]: one["lines"] for one in cli("init", "--json", *options).json["producers"]
    }


def test_the_project_is_valid_and_says_nothing_of_tables_that_nobody_has(cli, write):
    assert cli("init", "--json").json["written"] == FILES

    validated = cli("validate", "--json").json
    events = write("events.jsonl", [event("COMPLETE", "load", "r", at(0), [], ["mine"])])
    replayed = cli("replay", events, "--until", at(3).isoformat(), "--json").json

    assert (validated["valid"], validated["warnings"]) == (True, [])
    assert replayed["notifications"] == []


def test_with_one_consumer_a_failed_test_pages_the_one_team(cli, write):
    cli("init")
    write("routing/consumers.yml", {"consumers": [{"name": "app", "tier": "T0", "reads": "mine"}]})
    failed = {"assertions": [{"assertion": "not_null", "column": "id", "success": False}]}
    events = [
        event("COMPLETE", "load", "r", at(0), [], ["mine"]),
        event("FAIL", "test", "t", at(0, "00:01"), [dataset("mine", dataQualityAssertions=failed)]),
    ]

    told = cli("replay", write("events.jsonl", events), "--json").json["notifications"]

    assert [(one["kind"], one["team"]) for one in told] == [("page", "on-call")]


def test_every_commented_example_is_valid_once_uncommented(cli, tmp_path):
    cli("init")
    example = re.compile(r"^( *)# (?= *(- |\w+:( |$)|postgres://))", re.MULTILINE)
    for file in FILES:
        (tmp_path / file).write_text(example.sub(r"\1", (tmp_path / file).read_text()))
    variables = {
        "WAREHOUSE_URL": "postgresql+psycopg://db/shop",
        "PAGERDUTY_KEY": "0" * 32,
        "SLACK_WEBHOOK": "https://chat.example.com/hook",
    }

    project = load_project(tmp_path, variables)

    rules = project.rules
    assert rules.datasets and rules.jobs and rules.consumers and rules.warehouses
    assert (len(rules.receivers), project.warnings) == (3, [])


def test_it_overwrites_nothing_and_says_what_it_left(cli, tmp_path):
    cli("init")
    (tmp_path / "sentinel.yml").write_text("name: mine\n")
    (tmp_path / "backfill/jobs.yml").unlink()
    (tmp_path / "backfill/jobs.yml").symlink_to(tmp_path / "elsewhere")

    again = cli("init")

    assert again.status == 0
    assert all(f"Did not write {file}: it exists" in again.out for file in FILES)
    assert (tmp_path / "sentinel.yml").read_text() == "name: mine\n"
    assert not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize(
    ("file", "content", "fallback"),
    [
        ("sentinel.yaml", {"name": "mine"}, None),
        ("routing/routing.yml", {"consumers": []}, None),
        ("routing/mine.yml", {"receivers": {"console": {"type": "console"}}}, None),
        ("routing/mine.yml", {"teams": {"on-call": {}}}, None),
        ("routing/mine.yml", {"teams": {"finance": {}}}, "on-call"),
    ],
)
def test_a_valid_project_stays_valid(cli, write, tmp_path, file, content, fallback):
    write(file, content)

    assert cli("init").status == 0

    assert load_project(tmp_path).rules.fallback_team == fallback


@pytest.mark.parametrize("step", [1, -1])
def test_it_goes_with_import_dbt_in_either_order(cli, tmp_path, step):
    commands = [("init",), ("import", "dbt", Path(__file__).parent / "dbt_shop/manifest.json")]

    assert [cli(*command).status for command in commands[::step]] == [0, 0]

    rules = load_project(tmp_path).rules
    assert rules.teams[rules.fallback_team].page == ("console",)
    assert rules.datasets


def test_a_file_in_place_of_the_folder_is_named(cli, write):
    ran = cli("init", "--project", write("taken", {}))

    assert ran.status == 2
    assert "a file is in the way" in ran.err


class Listener(StandIn):
    path = ""

    def _serves(self, request):
        return True

    def _judge(self, request, size):
        return 200, "", {}


def emit(producer, lines, monkeypatch):
    """Through the real client, set up from the environment as that producer sets it up."""
    from openlineage.client import OpenLineageClient
    from openlineage.client.event_v2 import Job, Run, RunEvent, RunState

    monkeypatch.setattr(os, "environ", {})
    name, value = shlex.split(lines[-1])[1].split("=", 1)
    os.environ[name] = value
    config = {"transport": json.loads(value)} if producer == "Airflow" else None
    run, job = Run(str(uuid.uuid4())), Job("etl", "load")
    sent = RunEvent(eventType=RunState.START, eventTime=at(0).isoformat(), run=run, job=job)
    OpenLineageClient(config=config).emit(sent)


@pytest.mark.parametrize("producer", ["Airflow", "dbt", "Dagster"])
def test_the_real_client_sends_where_the_settings_say(cli, monkeypatch, producer):
    with Listener() as server:
        emit(producer, settings(cli, "--url", server.url)[producer], monkeypatch)

    assert [one.path for one in server.requests] == ["/api/v1/lineage"]


def test_beside_a_catalogue_both_get_events_and_only_this_server_the_token(cli, write, monkeypatch):
    write("sentinel.yml", {"tokens": {"producers": {"token": "${UNSET}", "may": "send"}}})
    with Listener() as server, Listener() as catalogue:
        lines = settings(cli, "--url", f"{server.url}/behind/", "--beside", catalogue.url)["dbt"]
        server.fail(401)
        emit("dbt", lines, monkeypatch)

    (own,), (other,) = server.requests, catalogue.requests
    assert (own.path, other.path) == ("/behind/api/v1/lineage", "/api/v1/lineage")
    assert own.headers["Authorization"] == "Bearer YOUR_SEND_TOKEN"
    assert "Authorization" not in other.headers


def test_spark_and_flink_get_the_java_clients_spelling(cli):
    lines = settings(cli, "--url", "http://sentinel:5000", "--beside", "http://marquez:5000")
    expected = {
        "openlineage.transport.type": "composite",
        "openlineage.transport.continueOnFailure": True,
        "openlineage.transport.transports.sentinel.type": "http",
        "openlineage.transport.transports.sentinel.url": "http://sentinel:5000",
        "openlineage.transport.transports.catalogue.type": "http",
        "openlineage.transport.transports.catalogue.url": "http://marquez:5000",
    }

    assert yaml.safe_load("\n".join(lines["Flink"][1:])) == expected
    assert lines["Spark"][1:] == [
        f"spark.{k}={json.dumps(v).strip(chr(34))}" for k, v in expected.items()
    ]


def test_a_narrow_terminal_cuts_no_setting(cli):
    options = ("--beside", "http://marquez:5000")

    shown = cli("init", *options, columns=50).out

    assert all(line in shown for lines in settings(cli, *options).values() for line in lines)


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("marquez:5000", "takes an address"),
        ("http://me:secret@marquez", "no password"),
        ("http://marquez'; reboot", "takes an address"),
        ("http://localhost:5000", "this server's own address"),
    ],
)
def test_a_bad_address_is_refused_before_anything_is_written(cli, tmp_path, url, complaint):
    ran = cli("init", "--beside", url)

    assert (ran.status, list(tmp_path.iterdir())) == (2, [])
    assert complaint in ran.err
    assert "secret" not in ran.err
