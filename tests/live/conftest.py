import os
import shutil
from pathlib import Path

import pytest

from tests.live.pipeline import HERE, Pipeline
from tests.support.server import Server
from tests.support.standins import PagerDutyStandIn


@pytest.fixture
def dbt_bin():
    folder = Path(os.environ.get("DBT_BIN", HERE.parents[1] / ".venv-dbt/bin")).absolute()
    if not (folder / "dbt-ol").exists():
        pytest.fail(f"there is no dbt-ol in {folder}: `make test-live` installs it", pytrace=False)
    return folder


@pytest.fixture
def pipeline(dbt_bin, postgres_url, tmp_path):
    """Healthy sources, and no model built yet."""
    pipeline = Pipeline(postgres_url, tmp_path / "dbt", dbt_bin)
    pipeline.apply("seed")
    return pipeline


@pytest.fixture
def pagerduty():
    with PagerDutyStandIn() as stand_in:
        yield stand_in


@pytest.fixture
def project(tmp_path):
    """A copy of project/. Override this fixture to add files before the server starts."""
    return shutil.copytree(HERE / "project", tmp_path / "project")


@pytest.fixture
def server(project, pipeline, pagerduty):
    env = {**pipeline.env, "PAGERDUTY_URL": pagerduty.url, "PAGERDUTY_KEY": pagerduty.routing_key}
    with Server(project, env=env, afresh=True) as running:
        yield running
