"""The settings that make each producer send its events here."""

import json
import re
import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from lineage_sentinel.model.errors import UsageError

TOKEN = "YOUR_SEND_TOKEN"
_ENDPOINT = "/api/v1/lineage"
_ADDRESS = re.compile(r"https?://([\w.-]+|\[[\da-f:.]+\])(:\d{1,5})?(/[\w.~%/-]*)?", re.IGNORECASE)
_SPARK_LISTENER = "io.openlineage.spark.agent.OpenLineageSparkListener"
_FLINK_LISTENER = "io.openlineage.flink.listener.OpenLineageJobStatusChangedListenerFactory"
# By default it reads 30 log records every five minutes, and loses the older of any more.
_SENSOR = [
    "from dagster_openlineage import openlineage_sensor",
    "sensor = openlineage_sensor(",
    "    include_asset_events=True, record_filter_limit=0, minimum_interval_seconds=30",
    ")",
]
_ONE_LOG = [
    "event_log_storage:",
    "  module: dagster._core.storage.event_log",
    "  class: ConsolidatedSqliteEventLogStorage",
    "  config: {base_dir: {env: DAGSTER_HOME}}",
]
_HOW = {
    "Airflow": "Install apache-airflow-providers-openlineage. For the scheduler and every worker:",
    "dbt": "Install openlineage-dbt, and run dbt-ol in place of dbt, with:",
    "Spark": "Add the package io.openlineage:openlineage-spark_2.12 (or _2.13). "
    "In spark-defaults.conf, or each as a --conf:",
    "Flink": "Put io.openlineage:openlineage-flink on the class path of Flink 2. In config.yaml:",
    "Dagster": "Install dagster-openlineage. For the daemon and the code server:",
    "Dagster's sensor": "Add it to the sensors of your Definitions, and turn it on. Its events "
    "name no inputs, so run `lineage-sentinel import dagster` too.",
    "Dagster on SQLite": "The sensor cannot read the default storage. Unless you use PostgreSQL or "
    "MySQL, add this to dagster.yaml. The logs of earlier runs will not be shown.",
}

Transport = dict[str, Any]


class Instructions(NamedTuple):
    producer: str
    how: str
    lines: list[str]


def instructions(url: str, beside: str | None, *, needs_token: bool) -> list[Instructions]:
    """`beside` is a catalogue that is to get every event too."""
    python = shlex.quote(json.dumps(_transport(url, beside, needs_token, "continue_on_failure")))
    java = list(_flattened(_transport(url, beside, needs_token, "continueOnFailure")))
    # Not OPENLINEAGE_URL: any openlineage.yml beats it.
    exported = f"export OPENLINEAGE__TRANSPORT={python}"
    spark = [f"spark.{key}={value}" for key, value in [("extraListeners", _SPARK_LISTENER), *java]]
    flink = [f"execution.job-status-changed-listeners: {_FLINK_LISTENER}"]
    flink += [f"{key}: {value}" for key, value in java]
    lines = {
        "Airflow": [f"export AIRFLOW__OPENLINEAGE__TRANSPORT={python}"],
        "dbt": [exported],
        "Spark": spark,
        "Flink": flink,
        "Dagster": [exported],
        "Dagster's sensor": _SENSOR,
        "Dagster on SQLite": _ONE_LOG,
    }
    return [Instructions(producer, _HOW[producer], lines[producer]) for producer in lines]


def _transport(url: str, beside: str | None, needs_token: bool, carry_on: str) -> Transport:
    own = _http(url, "--url")
    other = None if beside is None else _http(beside, "--beside")
    if other is not None and _place(other) == _place(own):
        raise UsageError(
            f"--beside names this server's own address, {url}. If the catalogue has that port, "
            "choose another for `serve --port`, and give it here with --url"
        )
    if needs_token:
        own["auth"] = {"type": "api_key", "apiKey": TOKEN}
    if other is None:
        return own
    both = {"sentinel": own, "catalogue": other}
    return {"type": "composite", carry_on: True, "transports": both}


def _http(url: str, option: str) -> Transport:
    """Clients drop a path from `url`, so it goes in `endpoint`."""
    if not _ADDRESS.fullmatch(url):
        raise UsageError(
            f"{option} takes an address such as http://host:5000, with no password or query"
        )
    parts = urlsplit(url)
    transport = {"type": "http", "url": f"{parts.scheme}://{parts.netloc}"}
    prefix = parts.path.rstrip("/").removesuffix(_ENDPOINT)
    return transport | ({"endpoint": prefix + _ENDPOINT} if prefix else {})


def _place(transport: Transport) -> tuple[str, str | None]:
    return transport["url"].lower().replace("//localhost", "//127.0.0.1"), transport.get("endpoint")


def _flattened(value: object, key: str = "openlineage.transport") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flattened(inner, f"{key}.{name}")
    else:
        yield key, "true" if value is True else str(value)
