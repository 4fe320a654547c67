import json
import os
from pathlib import Path

import pytest
import sqlalchemy as sa

from lineage_sentinel.runners.attempts import AttemptState
from tests.runners.tasks import begin, carry_out, day, outcome, runner, task

pytestmark = pytest.mark.live

INCREMENTAL = "{{{{ config(materialized='incremental', {}) }}}}\n"
FILES = {
    "dbt_project.yml": "{name: shop, profile: shop}",
    "models/sources.yml": (
        "sources: [{name: public, tables: [{name: sales, config: {event_time: day}}]}]"
    ),
    "models/daily.sql": INCREMENTAL.format(
        "incremental_strategy='microbatch', event_time='day', batch_size='day', "
        "begin='2024-03-01', unique_key='day'"
    )
    + "select * from {{ source('public', 'sales') }}",
    "models/daily/namesake.sql": "select 1 / 0 as never",
    "models/merged.sql": INCREMENTAL.format("unique_key='day'")
    + "select * from public.sales where day >= '{{ var('since', '2024-01-01') }}'",
    "models/guarded.sql": INCREMENTAL.format("full_refresh=false") + "select 1 as one",
}
PATIENTLY = {"seconds": 300, "every": 0.2}


@pytest.fixture
def days_in(postgres_url, tmp_path, monkeypatch):
    """Sets up a dbt project, with sales on 1 to 9 March."""
    engine = sa.create_engine(postgres_url, poolclass=sa.NullPool)
    url = engine.url
    login = {"user": url.username, "password": url.password or "", "dbname": url.database}
    target = {"type": "postgres", "host": url.host, "port": url.port or 5432, "schema": "public"}
    profiles = json.dumps({"shop": {"target": "test", "outputs": {"test": target | login}}})
    for name, text in {**FILES, "profiles.yml": profiles}.items():
        (tmp_path / "dbt" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "dbt" / name).write_text(text)
    for name in [name for name in os.environ if name.startswith(("OPENLINEAGE", "DBT_PROF"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("DO_NOT_TRACK", "1")
    with engine.begin() as connection:
        connection.exec_driver_sql(
            "create table sales as select generate_series("
            "timestamptz '2024-03-01Z', timestamptz '2024-03-09Z', '24 hours') as day"
        )

    def days_in(table):
        with engine.connect() as connection:
            found = f"select extract(day from day at time zone 'UTC') from {table} order by 1"
            return connection.exec_driver_sql(found).scalars().all()

    return days_in


def dbt(folder, program="dbt", **settings):
    programs = Path(os.environ.get("DBT_BIN", Path(__file__).parents[2] / ".venv-dbt/bin"))
    executable = str(programs.absolute() / program)
    return runner(folder, dbt={"project": "dbt", "executable": executable, **settings})


def test_runs_side_by_side_build_and_report_just_their_own_days(days_in, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENLINEAGE__TRANSPORT__TYPE", "file")
    monkeypatch.setenv("OPENLINEAGE__TRANSPORT__LOG_FILE_PATH", str(tmp_path / "event"))
    batches, merge = dbt(tmp_path, "dbt-ol"), dbt(tmp_path, "dbt-ol", vars={"since": "{start}"})
    one_day = task(day(5), node="model.shop.daily")
    from_a_start = task(day(8, 2), "merge", node="model.shop.merged")
    work = [(batches, one_day), (merge, from_a_start)]

    attempts = [begin(*pair) for pair in work]
    for pair, attempt in zip(work, attempts, strict=True):
        assert outcome(*pair, attempt, **PATIENTLY) == (AttemptState.SUCCEEDED, "")
    assert (days_in("daily"), days_in("merged")) == ([5], [8, 9])
    events = [json.loads(path.read_text()) for path in tmp_path.glob("event*")]
    written = {o["name"].rpartition(".")[2] for event in events for o in event.get("outputs") or ()}
    assert written == {"daily", "merged"}

    refresh = task(mode="merge", node="model.shop.merged", full_refresh=True)
    assert carry_out(merge, refresh, **PATIENTLY).state is AttemptState.SUCCEEDED
    assert days_in("merged") == [*range(1, 10)]


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        (task(mode="full", node="model.shop.renamed"), "matches no enabled model"),
        (task(day(5), node="model.shop.merged"), "ignored the window"),
        (task(mode="merge", node="model.shop.guarded", full_refresh=True), "did not refresh"),
    ],
)
def test_dbt_exiting_with_0_is_a_failure_if_it_did_not_do_the_task(days_in, tmp_path, work, cause):
    result = carry_out(dbt(tmp_path), work, **PATIENTLY)
    assert result.state is AttemptState.FAILED, result.detail
    assert cause in result.detail
