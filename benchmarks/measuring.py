"""What measuring costs on PostgreSQL, beside hand-written SQL and bare Great Expectations.

Run `python benchmarks/measuring.py`. It makes and drops a database on the server that
TEST_POSTGRES_URL names, needs Linux to read a worker's memory, and exits with 1 on a missed target.
"""

import argparse
import os
import statistics
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import great_expectations as gx
import msgspec
import sqlalchemy as sa
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)

from lineage_sentinel.config.connections import WarehouseSettings
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.measurements import Measurement, MeasureRequest, ProfileTask, SuiteTask
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import Window
from lineage_sentinel.warehouse.measure import Measurer
from lineage_sentinel.workers.child import Child
from tests.conftest import POSTGRES

NAMESPACE = "postgres://benchmark"
COLUMNS = {
    "id": "n::bigint",
    "customer": "n * 7 / 100",
    "amount": "(random() * 500)::numeric(10, 2)",
    "currency": "(array['USD', 'EUR', 'INR'])[1 + mod(n, 3)]",
    "status": "(array['paid', 'failed'])[1 + mod(n, 2)]",
    "email": "case when mod(n, 50) > 0 then n || '@example.com' end",
    "fee": "case when mod(n, 10) > 0 then random() end",
    "is_refund": "mod(n, 20) = 0",
    "paid_at": "timestamptz '2026-03-02 00:00Z' + n * interval '50 ms'",
    "paid_on": "date '2026-03-02'",
}
EXPECTATIONS = [
    {"type": f"expect_{kind}", "kwargs": arguments}
    for kind, arguments in [
        ("table_row_count_to_be_between", {"min_value": 1}),
        ("column_values_to_not_be_null", {"column": "id"}),
        ("column_values_to_not_be_null", {"column": "email", "mostly": 0.95}),
        ("column_values_to_be_between", {"column": "amount", "min_value": 0}),
        ("column_values_to_be_in_set", {"column": "currency", "value_set": ["USD", "EUR", "INR"]}),
        ("column_mean_to_be_between", {"column": "amount", "min_value": 1}),
    ]
]
COMMON = EXPECTATIONS + [
    {"type": f"expect_column_{kind}", "kwargs": {"column": column} | arguments}
    for kind, column, arguments in [
        ("values_to_be_unique", "id", {}),
        ("values_to_not_be_null", "paid_at", {}),
        ("values_to_be_between", "fee", {"min_value": 0, "max_value": 1}),
        ("values_to_not_be_in_set", "status", {"value_set": ["test", "void"]}),
        ("value_lengths_to_be_between", "email", {"min_value": 3, "max_value": 254}),
        ("max_to_be_between", "amount", {"max_value": 500}),
    ]
]
COMMON_BY_HAND = """
    select count(*), count(id), count(email), count(*) filter (where amount < 0),
        count(*) filter (where currency not in ('USD', 'EUR', 'INR')), avg(amount),
        count(distinct id), count(paid_at), count(*) filter (where fee not between 0 and 1),
        count(*) filter (where status in ('test', 'void')),
        count(*) filter (where length(email) not between 3 and 254), max(amount)
    from large"""
SCREENING_TARGET = 1.35
PROFILE_TARGET, MONITOR_TARGET, SUITE_TARGET, MEMORY_TARGET = 1.25, 1.5, 1.1, 1.05
DAY_WRITTEN = Window(datetime(2026, 3, 2, tzinfo=UTC), datetime(2026, 3, 3, tzinfo=UTC))
CATEGORIES = {
    "currency": ("USD", "EUR", "INR"),
    "status": ("paid", "failed"),
    "is_refund": ("true", "false"),
}


@contextmanager
def scratch_database(rows: int) -> Iterator[sa.Engine]:
    server = sa.create_engine(POSTGRES, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    name = f"sentinel_benchmark_{uuid.uuid4().hex[:12]}"
    cells = ", ".join(f"{sql} as {column}" for column, sql in COLUMNS.items())
    with server.connect() as admin:
        admin.exec_driver_sql(f"create database {name}")
        engine = sa.create_engine(server.url.set(database=name), isolation_level="AUTOCOMMIT")
        try:
            with engine.connect() as connection:
                for table, size in (("large", rows), ("small", 1000)):
                    query = f"select {cells} from generate_series(1, {size}) n"
                    connection.exec_driver_sql(f"create unlogged table {table} as {query}")
                connection.exec_driver_sql("vacuum analyze large, small")
            yield engine
        finally:
            engine.dispose()
            admin.exec_driver_sql(f"drop database {name} with (force)")


def compare(
    label: str, ours: Callable[[], object], theirs: Callable[[], object], pairs: int, target: float
) -> bool:
    """The two take turns at going first, and the first pair only warms them."""
    seconds: dict[Callable[[], object], list[float]] = {ours: [], theirs: []}
    for turn in range(pairs + 1):
        for run in (ours, theirs) if turn % 2 else (theirs, ours):
            start = time.perf_counter()
            run()
            seconds[run].append(time.perf_counter() - start)
    mine, other = seconds[ours][1:], seconds[theirs][1:]
    low, ratio, high = statistics.quantiles(a / b for a, b in zip(mine, other, strict=True))
    print(
        f"{label}: {statistics.median(mine):.3f} s against {statistics.median(other):.3f} s;"
        f" median ratio {ratio:.2f} (quartiles {low:.2f} to {high:.2f}), target {target};"
        f" best against best {min(mine) / min(other):.2f}"
    )
    return ratio <= target


def compare_profile(engine: sa.Engine, measurer: Measurer, pairs: int) -> bool:
    request = MeasureRequest(1, 1, Name(NAMESPACE, "large"), profile=ProfileTask(all_nulls=True))
    present = (f"nullif({name}, 'NaN')" if name in ("amount", "fee") else name for name in COLUMNS)
    counts = ", ".join(f"count({cell})" for cell in present)  # NaN is missing on both sides

    def ours() -> None:
        [measurement] = measurer.measure(request)
        assert len(measurement.columns) == len(COLUMNS), measurement

    def by_hand() -> None:
        with engine.connect() as connection:
            connection.exec_driver_sql(f"select count(*), {counts} from large").one()

    return compare("volume and null rates", ours, by_hand, pairs, PROFILE_TARGET)


def monitored_by_hand() -> dict[str, str]:
    """By "column number". Its writer knows the types and the categories' values beforehand."""

    def rows_where(condition: str) -> str:
        return f"count(*) filter (where {condition})"

    start = "timestamptz '2026-03-02 00:00Z'"
    near = f"paid_at between {start} - interval '2 hours' and {start} + interval '26 hours'"
    numbers = {
        " rows": "count(*)",
        " repeats": "count(*) - count(distinct hashtextextended(large::text, 0))",
        "id repeats": "count(id) - count(distinct id)",
        "paid_at epoch": rows_where("paid_at < '1971-01-01'"),
        "paid_at outside": rows_where(f"not {near}"),
    }
    for end, extreme in (("first", "min"), ("last", "max")):
        time = f"{extreme}(paid_at) filter (where {near})"
        numbers[f"paid_at {end}"] = f"extract(epoch from {time} - {start}) / 86400"
    numbers |= {f"{column} nulls": f"count(*) - count({column})" for column in COLUMNS}
    for column in ("id", "customer", "amount", "fee"):
        numbers[f"{column} zeros"] = rows_where(f"{column} = 0")
    for column in ("amount", "fee"):
        numbers[f"{column} nans"] = rows_where(f"{column} in ('NaN', 'Infinity', '-Infinity')")
    for column in ("customer", "amount", "fee"):
        size = f"ln(abs(nullif({column}::float8, 0)))"
        numbers |= {f"{column} size": f"avg({size})", f"{column} scatter": f"stddev_pop({size})"}
        numbers[f"{column} negatives"] = rows_where(f"{column} < 0")
        numbers[f"{column} ones"] = rows_where(f"{column} in (-1, 1)")
    for column in ("currency", "status", "email"):
        numbers[f"{column} blanks"] = rows_where(f"trim({column}) = ''")
    for column, values in CATEGORIES.items():
        numbers |= {f"{column} ={value}": rows_where(f"{column} = '{value}'") for value in values}
    return numbers


def numbers_in(measurement: Measurement) -> dict[str, float]:
    found = {" rows": measurement.rows, " repeats": measurement.repeats}
    for column, stats in measurement.columns.items():
        given = msgspec.to_builtins(stats)
        if stats.size is not None:  # these two are left out where they are zero
            given |= {"negatives": stats.negatives, "ones": stats.ones}
        names, values = given.pop("names", {}), given.pop("values", {})
        found |= {f"{column} ={names[digest]}": rows for digest, rows in values.items()}
        found |= {f"{column} {number}": value for number, value in given.items()}
    return found


def compare_monitor(engine: sa.Engine, measurer: Measurer, pairs: int) -> bool:
    request = MeasureRequest(1, 1, Name(NAMESPACE, "large"), None, "paid_on", DAY_WRITTEN)
    request.profile, request.show_values = ProfileTask(monitored=True), True
    numbers = monitored_by_hand()
    query = f"select {', '.join(numbers.values())} from large where paid_on = '2026-03-02'"

    def ours() -> dict[str, float]:
        [measurement] = measurer.measure(request)
        return numbers_in(measurement)

    def by_hand() -> dict[str, float]:
        with engine.connect() as connection:
            return dict(zip(numbers, connection.exec_driver_sql(query).one(), strict=True))

    mine, theirs = ours(), by_hand()
    assert mine.keys() == theirs.keys(), mine.keys() ^ theirs.keys()
    assert all(abs(mine[key] - float(theirs[key])) < 0.002 for key in mine), (mine, theirs)
    return compare(f"`monitor: auto`, {len(numbers)} numbers", ours, by_hand, pairs, MONITOR_TARGET)


def compare_suite(url: str, measurer: Measurer, pairs: int) -> bool:
    request = MeasureRequest(1, 1, Name(NAMESPACE, "large"), suite=SuiteTask("suite.json"))
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        analytics_enabled=False,
        progress_bars=ProgressBarsConfig(globally=False),
    )
    context = gx.get_context(project_config=config, mode="ephemeral")
    source = context.data_sources.add_postgres("benchmark", connection_string=url)
    asset = source.add_table_asset("large", table_name="large")
    batch = asset.add_batch_definition_whole_table("all").get_batch()
    suite = gx.ExpectationSuite("suite", expectations=EXPECTATIONS)
    result_format = {"result_format": "BASIC", "partial_unexpected_count": 0}  # as ours

    def ours() -> None:
        [measurement] = measurer.measure(request)
        assert {finding.status for finding in measurement.verdicts} == {"ok"}, measurement

    def bare() -> None:
        assert batch.validate(suite, result_format=result_format).success

    try:
        return compare("a suite", ours, bare, pairs, SUITE_TARGET)
    finally:
        source.get_execution_engine().close()
        source.get_engine().dispose()


def compare_screening(engine: sa.Engine, project: Project, pairs: int) -> bool:
    request = MeasureRequest(1, 1, Name(NAMESPACE, "large"), suite=SuiteTask("common.json"))
    profiled = msgspec.structs.replace(request, profile=ProfileTask(all_nulls=True))
    settings = project.warehouses[NAMESPACE].model_copy(update={"screen_suites": True})

    def passes(measurer: Measurer, request: MeasureRequest) -> None:
        *_, suite = measurer.measure(request)
        assert [finding.status for finding in suite.verdicts] == ["ok"] * len(COMMON), suite

    def by_hand() -> None:
        with engine.connect() as connection:
            connection.exec_driver_sql(COMMON_BY_HAND).one()

    with (
        closing(Measurer(project)) as alone,
        closing(Measurer(replace(project, warehouses={NAMESPACE: settings}))) as screening,
    ):
        for label, measurer in (("GX alone", alone), ("screened", screening)):
            requests = request, msgspec.structs.replace(request, show_values=True), profiled
            plain, shown, both = (scans_in(partial(passes, measurer, one)) for one in requests)
            print(
                f"table queries, {label}: {plain}; {shown} with show_values; {both} with a profile"
            )
        ours = partial(passes, screening, request)
        return compare(
            f"{len(COMMON)} expectations, screened", ours, by_hand, pairs, SCREENING_TARGET
        )


def scans_in(run: Callable[[], None]) -> int:
    """The queries that name the large table, less the one that only asks if it may be read."""
    statements: list[str] = []

    def note(_connection: object, _cursor: object, statement: str, *_: object) -> None:
        statements.append(statement)

    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    try:
        run()
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", note)
    return sum('"large"' in sql and not sql.endswith("WHERE false") for sql in statements)


def watch_worker(engine: sa.Engine, project: Project, validations: int) -> bool:
    tasks = {"suite": SuiteTask("suite.json"), "profile": ProfileTask(all_nulls=True)}
    request = MeasureRequest(1, 1, Name(NAMESPACE, "small"), **tasks)
    sessions = sa.text(
        "select count(*) from pg_stat_activity where datname = current_database()"
        " and application_name = 'worker' and backend_type = 'client backend'"
    )
    megabytes, connections = [], []
    with closing(Child()) as child, engine.connect() as connection:
        for done in range(1, validations + 1):
            assert [one.rows for one in child.measure(project, request, 60)] == [1000, 1000]
            if done % (validations // 10) == 0:
                pages = int(Path(f"/proc/{child.pid}/statm").read_text().split()[1])
                megabytes.append(round(pages * os.sysconf("SC_PAGE_SIZE") / 2**20, 1))
                connections.append(connection.scalar(sessions))
    print(f"a worker after each tenth of {validations:,} validations:")
    print(f"  resident MB {megabytes}\n  connections {connections}")
    return megabytes[-1] <= megabytes[0] * MEMORY_TARGET and len(set(connections)) == 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--pairs", type=int, default=15)
    parser.add_argument("--validations", type=int, default=1000)
    parser.add_argument("--only", choices=("profile", "monitor", "suite", "screening", "worker"))
    options = parser.parse_args()
    with scratch_database(options.rows) as engine, TemporaryDirectory() as folder:
        url = engine.url.render_as_string(hide_password=False)
        suites = {
            "suite.json": {"expectations": EXPECTATIONS},
            "common.json": {"expectations": COMMON},
        }
        settings = WarehouseSettings(url=url, connect_args={"application_name": "worker"})
        project = Project(Path(folder), warehouses={NAMESPACE: settings}, suites=suites)
        with closing(Measurer(project)) as measurer:
            measures = {
                "profile": partial(compare_profile, engine, measurer, options.pairs),
                "monitor": partial(compare_monitor, engine, measurer, options.pairs),
                "suite": partial(compare_suite, url, measurer, options.pairs),
                "screening": partial(compare_screening, engine, project, options.pairs),
                "worker": partial(watch_worker, engine, project, options.validations),
            }
            met = [measure() for name, measure in measures.items() if options.only in (None, name)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
