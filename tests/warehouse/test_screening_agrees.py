"""On random tables and suites, screening gives the findings of Great Expectations alone.

Set SCREENING_SEEDS for a longer run.
"""

import os
from collections import Counter
from contextlib import closing

import msgspec
import pytest

from lineage_sentinel.config.connections import WarehouseSettings
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.measurements import ProfileTask
from lineage_sentinel.warehouse.gx import SuiteRunner
from lineage_sentinel.warehouse.measure import Measurer
from tests.support.warehouses import MARCH_2, NAMESPACE, Shop
from tests.warehouse.random_suites import RandomCase

SEEDS = int(os.environ.get("SCREENING_SEEDS", "6"))
EXPECTATIONS = 20


@pytest.fixture(params=["sqlite", "duckdb", "parquet", "postgres", "mariadb"])
def empty_shop(request, tmp_path):
    if request.param in ("duckdb", "parquet"):
        url = f"duckdb:///{tmp_path / 'shop.duckdb'}"
    else:
        url = request.getfixturevalue(f"{request.param}_url")
    shop = Shop(tmp_path, url)
    if request.param == "parquet":  # which DuckDB writes
        shop.url = tmp_path.as_uri()
        shop.configure(shop.url)
    yield shop
    shop.measurer.close()


def test_screening_gives_the_findings_of_gx_alone(empty_shop, monkeypatch):
    shop, tally, run = empty_shop, Counter(), SuiteRunner.run

    def counted(runner, session, rows, suite, show_values):
        tally["run by GX"] += len(suite["expectations"])
        return run(runner, session, rows, suite, show_values)

    monkeypatch.setattr(SuiteRunner, "run", counted)
    settings = WarehouseSettings(url=shop.url, screen_suites=True)
    project = Project(shop.folder, warehouses={NAMESPACE: settings}, suites=shop.suites)
    with closing(Measurer(project)) as screening:
        for seed in range(SEEDS):
            case = RandomCase(seed, shop.engine.dialect)
            shop.sql(*case.statements("t"))
            name = "t.parquet" if shop.url.startswith("file:") else "t"
            if name != "t":
                shop.sql(f"copy t to '{shop.folder / name}'")
            suite = [case.expectation() for _ in range(EXPECTATIONS)]
            request = shop.request(*suite, name=name, show_values=seed % 2 == 1)
            shop.suites[request.suite.path]["suite_parameters"] = case.parameters
            if seed % 3:
                request.profile = ProfileTask(all_nulls=True)
            if seed % 5 == 4:
                request.partition_by, request.window = "day", MARCH_2
            *profile, alone = shop.measurer.measure(request)
            *same_profile, screened = screening.measure(request)
            assert (alone.error, screened.error, screened.rows) == (None, None, alone.rows), seed
            assert list(map(numbers_of, same_profile)) == list(map(numbers_of, profile)), seed
            for entry, ours, theirs in zip(suite, screened.verdicts, alone.verdicts, strict=True):
                assert comparable(ours) == comparable(theirs), (seed, entry)
            tally.update(finding.status.value for finding in alone.verdicts)
    spared = 2 * SEEDS * EXPECTATIONS - tally.pop("run by GX")
    print(f"{SEEDS * EXPECTATIONS} expectations: {dict(tally)}; {spared} passed by screening")
    assert spared > tally["ok"] / 2
    assert tally["critical"]
    assert tally["error"]


def numbers_of(profile):
    return profile.error, profile.rows, profile.columns, profile.problems


def comparable(finding):
    """Less what differs between two runs of GX itself. A pass is compared whole."""
    if finding.status == "error":  # all that one query failed on get the last one's message
        return msgspec.structs.replace(finding, detail="")
    if finding.status != "ok":  # examples come in any order
        return msgspec.structs.replace(finding, detail=finding.detail.partition(" (such as ")[0])
    return finding
