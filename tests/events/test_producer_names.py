from contextlib import closing

import pytest
import sqlalchemy as sa

from lineage_sentinel.events.producers import LONGEST_NAME, traits_of
from lineage_sentinel.events.producers.base import ProducerTraits
from lineage_sentinel.lineage.runs import attempts
from lineage_sentinel.model.facts import Run
from lineage_sentinel.store import tables
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.log import Log
from tests.events.builders import job_type, parse

GITHUB = "https://github.com/OpenLineage/OpenLineage/tree/1.40.0"
# What 0.1.0 stored for `parse(job=job_type(integration, "JOB"))`.
RELEASED_DIGESTS = {
    "FLINK": "7f095f844ec4ab0f7d8fd97b8e184507",
    "SPARK": "2d308836ec865034de49f2526eeaaf87",
}


@pytest.mark.parametrize(
    ("url", "name"),
    [
        (f"{GITHUB}/integration/feast", "feast"),
        ("https://github.com/acme/loader/tree/v2.1", "github.com/acme/loader"),
        ("loader-openlineage", "loader-openlineage"),
        ("https://me:hunter2@etl.example.com:8443/load?key=hunter2", "etl.example.com/load"),
        ("https://hooks.slack.com/services/hunter2", "hooks.slack.com/services"),
        ("x" * 5000, "x" * LONGEST_NAME),
        ("dbt", ""),
        (None, ""),
    ],
    ids=lambda value: str(value)[:40],
)
def test_an_unknown_producer_is_named_by_its_url_and_has_no_traits(url, name):
    assert parse(producer=url).producer == name
    assert traits_of(name) == ProducerTraits()


@pytest.mark.parametrize(
    ("integration", "name"),
    [("FLINK", "flink"), ("etl token=hunter2", "etl token=***"), ("x" * 500, "x" * LONGEST_NAME)],
    ids=["plain", "secret", "long"],
)
def test_the_integration_that_a_job_states_comes_before_the_url(integration, name):
    event = parse(job=job_type(integration, "JOB"), producer=f"{GITHUB}/integration/dbt")
    assert event.producer == name


@pytest.mark.parametrize("integration", RELEASED_DIGESTS)
def test_a_duplicate_is_known_by_the_digest_of_the_first_release(tmp_path, integration):
    event = parse(job=job_type(integration, "JOB"))
    with closing(Database(f"sqlite:///{tmp_path}/store.db")) as database:
        log = Log(database)
        log.append([(event.time, event)])
        with database.reading() as connection:
            (digest,) = connection.scalars(sa.select(tables.log.c.digest))
        assert digest.hex() == RELEASED_DIGESTS[integration]
        assert log.append([(event.time, event)]) == [None]
        assert log.read(0, 10)[0].payload.producer == integration.lower()


def test_a_run_keeps_its_traits_when_a_wrapper_reports_its_end():
    start, end = parse("START", job=job_type("DBT", "MODEL")), parse("FAIL", producer="wrapper")
    (attempt,) = attempts(Run(1, start.job, "r1", start.time, [start, end]))
    assert traits_of(attempt.said.producer).parent_is_build
