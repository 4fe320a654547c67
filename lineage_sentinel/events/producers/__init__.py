"""The producers that get special treatment. No code outside this package tests their names."""

import re
from functools import lru_cache

from lineage_sentinel.events.producers import (
    airflow,
    dagster,
    dbt,
    dlt,
    flink,
    prefect,
    spark,
    sqlmesh,
    trino,
)
from lineage_sentinel.events.producers.base import Producer, ProducerTraits
from lineage_sentinel.events.values import Facets, label

PRODUCERS = {
    "airflow": airflow.PRODUCER,
    "dagster": dagster.PRODUCER,
    "dbt": dbt.PRODUCER,
    "dlt": dlt.PRODUCER,
    "flink": flink.PRODUCER,
    "prefect": prefect.PRODUCER,
    "spark": spark.PRODUCER,
    "sqlmesh": sqlmesh.PRODUCER,
    "trino": trino.PRODUCER,
}
LONGEST_NAME = 100

_STANDARD = Producer()
_MARKER_FACETS = frozenset(producer.marker_facet for producer in PRODUCERS.values())
_KNOWN_URL = re.compile(rf"/(?:integration|apache|dbt-labs)/({'|'.join(PRODUCERS)})\b")
_INTEGRATION_URL = re.compile(r"/integration/([\w-]+)")
# The host and two folders, as in github.com/owner/project: no login, query or version.
_PROJECT_URL = re.compile(r"(?:[\w+]+://(?:[^/]*@)?)?([\w.-]+)(?::\d+)?((?:/[\w.-]+){0,2})")


def producer_called(name: str) -> Producer:
    return PRODUCERS.get(name, _STANDARD)


def traits_of(name: str) -> ProducerTraits:
    """For the `producer` of an event or a job."""
    return PRODUCERS.get(name, _STANDARD).traits


def identify(integration: str, url: str, run: Facets) -> str:
    """The name to store, from the `jobType` facet if it gives one. Empty if nothing does."""
    if integration:
        return (label(integration) or "")[:LONGEST_NAME]
    return _marked_or_named(url, _MARKER_FACETS.intersection(run))


@lru_cache(maxsize=256)
def _marked_or_named(url: str, markers: frozenset[str | None]) -> str:
    for name, producer in PRODUCERS.items():
        if producer.marker_facet in markers or (producer.marker_url and producer.marker_url in url):
            return name
    if match := _KNOWN_URL.search(url):
        return match[1]
    name = _name_in_url(url)
    return "" if name in PRODUCERS else name  # a mere likeness must not give it their traits


def _name_in_url(url: str) -> str:
    address = (label(url) or "").partition("?")[0]
    if match := _INTEGRATION_URL.search(address):
        return match[1][:LONGEST_NAME]
    match = _PROJECT_URL.match(address)
    return (match[1] + match[2])[:LONGEST_NAME] if match else ""
