"""Awkward but ordinary shapes of work. Each is a function from a size to what arrives, in order."""

import itertools
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from random import Random
from typing import Any

from lineage_sentinel.model.commands import AddSilence
from lineage_sentinel.model.log import Payload, Tick
from lineage_sentinel.model.time import DAY, HOUR, MINUTE, SECOND

WAREHOUSE = "postgres://warehouse:5432"
FIRST_NIGHT = datetime(2026, 2, 2, 2, tzinfo=UTC)
USUAL, SHORT = 5_000, 400  # rows

RULES = {
    "datasets": [
        {"name": "*", "owner": "data"},
        {"name": "mart.*", "volume": {"expected": USUAL}},
        {"name": "due.*", "freshness": {"by": "06:00"}},
        {"name": "wide.*", "null_rate": True},
    ],
    "receivers": {"console": {"type": "console"}},
    "teams": {"data": {"page": "console", "ticket": "console"}},
    "consumers": [{"name": "site", "tier": "T0", "reads": ["mart.*", "due.*", "wide.*"]}],
}

Event = dict[str, Any]
Arrivals = Iterator[Event | tuple[datetime, Payload]]
_Pipeline = dict[str, list[str]]  # each table, in the order of building, with its inputs
_run_numbers = itertools.count(1)


def _table(name: str, rows: int | None = None, **facets: Any) -> Event:
    counted = {"outputFacets": {"outputStatistics": {"rowCount": rows}}} if rows else {}
    return {"namespace": WAREHOUSE, "name": name, "facets": facets} | counted


def _run(
    job: str, at: datetime, reads: list[str], writes: list[Event], period: timedelta | None = DAY
) -> Event:
    """A run that completed, for the last whole period before it."""
    facets = {}
    if period:
        end = at - (at - FIRST_NIGHT.replace(hour=0)) % period
        start = end - period
        facets["nominalTime"] = {
            "nominalStartTime": start.isoformat(),
            "nominalEndTime": end.isoformat(),
        }
    return {
        "eventType": "COMPLETE",
        "eventTime": at.isoformat(),
        "producer": "https://example.com/benchmarks",
        "run": {"runId": str(uuid.UUID(int=next(_run_numbers))), "facets": facets},
        "job": {"namespace": "etl", "name": job},
        "inputs": list(map(_table, reads)),
        "outputs": writes,
    }


def _night(number: int, pipeline: _Pipeline, rows: int = USUAL) -> Iterator[Event]:
    for place, (table, inputs) in enumerate(pipeline.items()):
        at = FIRST_NIGHT + number * DAY + place * SECOND
        yield _run(f"load.{table}", at, inputs, [_table(table, rows)])


def _nights(pipeline: _Pipeline, *rows: int) -> Arrivals:
    for number, count in enumerate(rows):
        yield from _night(number, pipeline, count)


def _apart(size: int, schema: str = "mart") -> _Pipeline:
    return {f"{schema}.t{number}": [] for number in range(size)}


def _star(size: int, schema: str = "mart") -> _Pipeline:
    return {f"{schema}.hub": [], **{table: [f"{schema}.hub"] for table in _apart(size, schema)}}


def _line(size: int, schema: str = "mart") -> _Pipeline:
    tables = list(_apart(size, schema))
    return {table: tables[max(place - 1, 0) : place] for place, table in enumerate(tables)}


def _layers(size: int) -> _Pipeline:
    pipeline: _Pipeline = {"mart.hub": []}
    above = ["mart.hub"]
    for depth in range(size // 10):
        layer = [f"mart.l{depth}_t{number}" for number in range(10)]
        pipeline |= dict.fromkeys(layer, above)
        above = layer
    return pipeline


def _random_names(size: int) -> list[str]:
    """Too short to be known for ids."""
    random = Random(size)
    return ["".join(random.choices("ghjkmnpqrstvwxyz", k=8)) for _ in range(size)]


def _morning_after(night: int) -> tuple[datetime, Payload]:
    return FIRST_NIGHT + night * DAY + 8 * HOUR, Tick()


def healthy(size: int) -> Arrivals:
    yield from _nights(_star(size), USUAL, USUAL, USUAL)


def bad_hub(size: int) -> Arrivals:
    yield from _nights(_star(size), USUAL, USUAL, SHORT)
    yield _morning_after(2)


def bad_hub_mended(size: int) -> Arrivals:
    yield from _nights(_star(size), USUAL, SHORT, SHORT)
    for event in _night(2, _star(size)):
        at = datetime.fromisoformat(event["eventTime"]) + 3 * HOUR
        yield event | {"eventTime": at.isoformat()}
    yield _morning_after(2)


def bad_hub_silenced(size: int) -> Arrivals:
    yield from _nights(_star(size), USUAL, USUAL)
    start = FIRST_NIGHT + 2 * DAY - HOUR
    yield start, AddSilence("on-call", "mart.*", "a migration", start + 4 * HOUR)
    yield from _night(2, _star(size), SHORT)
    yield _morning_after(2)


def bad_hub_heard_last(size: int, *, is_heard: bool = True) -> Arrivals:
    """Each reader's page waits for the run at the hub to report its end."""
    star = _star(size)
    yield from _nights(star, USUAL, USUAL)
    hub, *readers = _night(2, star, SHORT)
    yield hub | {"eventType": "START"}
    at = (FIRST_NIGHT + 2 * DAY + MINUTE).isoformat()
    yield from (event | {"eventTime": at} for event in readers)
    if is_heard:
        yield hub
    yield _morning_after(2)


def bad_hub_never_heard(size: int) -> Arrivals:
    """One timer ends every delay, and each reader is a root of its own."""
    return bad_hub_heard_last(size, is_heard=False)


def bad_line(size: int) -> Arrivals:
    yield from _nights(_line(size), USUAL, USUAL, SHORT)
    yield _morning_after(2)


def bad_layers(size: int) -> Arrivals:
    yield from _nights(_layers(size), USUAL, USUAL, SHORT)
    yield _morning_after(2)


def bad_inputs(size: int) -> Arrivals:
    """One table reads them all, and one of them is short."""
    inputs = _apart(size)
    pipeline = inputs | {"mart.union": list(inputs)}
    yield from _nights(pipeline, USUAL, USUAL)
    for event in _night(2, pipeline):
        if (table := event["outputs"][0]["name"]) in ("mart.t0", "mart.union"):
            event["outputs"] = [_table(table, SHORT)]
        yield event
    yield _morning_after(2)


def many_roots(size: int) -> Arrivals:
    """Then other tables are built, for the first time, while all those incidents are open."""
    yield from _nights(_apart(size), USUAL, USUAL, SHORT)
    yield from _night(3, {f"mart.new{number}": ["mart.hub"] for number in range(size)})
    yield from _night(4, _apart(size))


def many_outputs(size: int) -> Arrivals:
    for night, rows in enumerate((USUAL, SHORT, USUAL)):
        outputs = [_table(table, rows) for table in _apart(size)]
        yield _run("load.all", FIRST_NIGHT + night * DAY, ["raw.orders"], outputs)
    yield _morning_after(2)


def many_writers(size: int) -> Arrivals:
    for night, number in itertools.product(range(3), range(size)):
        at = FIRST_NIGHT + night * DAY + number * SECOND
        yield _run(f"load.shop{number}", at, [f"raw.shop{number}"], [_table("log.sales", USUAL)])


def many_deadlines(size: int) -> Arrivals:
    """They pass at one moment, while the hub has not run. It then does, and they all catch up."""
    star = _star(size, "due")
    yield from _nights(star, USUAL, USUAL)
    yield _morning_after(2)
    yield from _night(3, star)


def silent_scheduler(size: int) -> Arrivals:
    yield from _nights(_apart(size, "due"), USUAL, USUAL)
    yield _morning_after(2)
    yield from _night(3, _apart(size, "due"))


def failed_jobs(size: int) -> Arrivals:
    yield from _nights(_apart(size), USUAL, USUAL)
    for event in _night(2, _apart(size)):
        event["run"]["facets"]["errorMessage"] = {"message": "the warehouse is out of credit"}
        yield event | {"eventType": "FAIL"}
    yield _morning_after(2)
    yield from _night(3, _apart(size))


def bad_for_days(size: int) -> Arrivals:
    """Two tables that are written every minute."""
    for minute in range(size):
        rows, at = USUAL if minute < 10 else SHORT, FIRST_NIGHT + minute * MINUTE
        yield _run("load.ticks", at, [], [_table("mart.ticks", rows)], MINUTE)
        yield _run("load.bars", at + SECOND, ["mart.ticks"], [_table("mart.bars", rows)], MINUTE)


def bad_columns(size: int) -> Arrivals:
    columns = [f"c{number}" for number in range(size)]
    for night, (place, (table, inputs)) in itertools.product(
        range(9), enumerate(_line(3, "wide").items())
    ):
        nulls = {column: {"nullCount": USUAL // 2 if night == 8 else 5} for column in columns}
        fed = {
            column: {"inputFields": [_table(name) | {"field": column} for name in inputs]}
            for column in columns
        }
        metrics = {"rowCount": USUAL, "columnMetrics": nulls}
        output = _table(table, USUAL, dataQualityMetrics=metrics, columnLineage={"fields": fed})
        yield _run(f"load.{table}", FIRST_NIGHT + night * DAY + place * MINUTE, inputs, [output])
    yield _morning_after(8)


def new_paths(size: int) -> Arrivals:
    """Each version of one table has a folder of its own, among many other tables."""
    yield from _night(0, _star(size))
    link = {"identifiers": [{"namespace": WAREHOUSE, "name": "mart.lake", "type": "TABLE"}]}
    for version in range(size // 4):
        folder = _table(f"/lake/v{version}", USUAL, symlinks=link) | {"namespace": "s3://lake"}
        yield _run("load.lake", FIRST_NIGHT + DAY + version * MINUTE, [], [folder], None)


def one_off_jobs(size: int) -> Arrivals:
    for hour, name in enumerate(_random_names(size)):
        at = FIRST_NIGHT + hour * HOUR
        yield _run(f"load_{name}", at, ["raw.orders"], [_table("mart.orders", USUAL)], HOUR)


def one_off_tables(size: int) -> Arrivals:
    for hour, name in enumerate(_random_names(size)):
        at, staging = FIRST_NIGHT + hour * HOUR, f"tmp.{name}"
        yield _run("stage", at, ["raw.orders"], [_table(staging, USUAL)], HOUR)
        yield _run("publish", at + MINUTE, [staging], [_table("mart.orders", USUAL)], HOUR)


def swapped_tables(size: int) -> Arrivals:
    """Each table is built under another name, and renamed into place."""
    for night, table in itertools.product(range(2), _apart(size)):
        at = FIRST_NIGHT + night * DAY
        yield _run(f"stage.{table}", at, ["raw.orders"], [_table(f"{table}_tmp", USUAL)])
        old = {"namespace": WAREHOUSE, "name": f"{table}_tmp"}
        change = {"lifecycleStateChange": "RENAME", "previousIdentifier": old}
        yield _run(f"swap.{table}", at + SECOND, [], [_table(table, lifecycleStateChange=change)])


SHAPES: dict[str, Callable[[int], Arrivals]] = {
    shape.__name__.replace("_", " "): shape
    for shape in (
        healthy,
        bad_hub,
        bad_hub_mended,
        bad_hub_silenced,
        bad_hub_heard_last,
        bad_hub_never_heard,
        bad_line,
        bad_layers,
        bad_inputs,
        many_roots,
        many_outputs,
        many_writers,
        many_deadlines,
        silent_scheduler,
        failed_jobs,
        bad_for_days,
        bad_columns,
        new_paths,
        one_off_jobs,
        one_off_tables,
        swapped_tables,
    )
}
