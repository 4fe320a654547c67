"""`slaProperties`: when each table is due. A dataset has one deadline, so the others are listed."""

import re
from collections import defaultdict
from datetime import date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from pydantic import TypeAdapter

from lineage_sentinel.clock import utc_now
from lineage_sentinel.config.spelling import read_clock, read_duration
from lineage_sentinel.model.time import DAY, HOUR, MINUTE, SECOND
from lineage_sentinel.onboarding.odcs.contract import Column, Contract, Table, called
from lineage_sentinel.onboarding.odcs.draft import Entry
from lineage_sentinel.onboarding.odcs.nodes import Node, UnusableError

_AGES, _CADENCES = ("latency", "ly", "freshness"), ("frequency", "fy")
_YEARS = ("y", "yr", "yrs", "year", "years")
_NOT_IN_FORCE = ("draft", "proposed")
_CLOCK = re.compile(r"(?P<clock>.+?)\s*(?P<offset>Z|UTC|[+-]\d\d(?::?\d\d)?)?")


class Deadline(NamedTuple):
    span: timedelta  # the shortest is the strictest
    freshness: Entry
    node: Node
    column: Column | None = None


def deadlines_of(contract: Contract, zone: ZoneInfo) -> dict[Table, Entry]:
    top, stated = contract.node, defaultdict[Table, list[Deadline]](list)
    default = top["slaDefaultElement"]
    with top["slaProperties"].attempt("service level"):
        for item in top["slaProperties"].items():
            with item.attempt("service level"):
                item = item.about(item["property"].text())
                with item.attempt("service level"):
                    deadline = _deadline(item, zone)
                    if contract.status in _NOT_IN_FORCE:
                        raise UnusableError("the contract is not yet in force, so nothing is due")
                    for table, column in _elements(item["element"] or default, contract.tables):
                        stated[table].append(deadline._replace(column=column))
    return {table: _strictest(deadlines) for table, deadlines in stated.items()}


def _strictest(deadlines: list[Deadline]) -> Entry:
    first, *others = sorted(deadlines, key=lambda deadline: deadline.span)
    for other in others:
        if (other.freshness, other.column) != (first.freshness, first.column):
            other.node.skip("service level", "a table has one deadline, and a sooner one was taken")
    if first.column is None:
        return first.freshness
    if not first.column.is_stored_as_time:
        why = "its column is not stored as a time, so only events show that data has landed"
        first.node["element"].skip("service level's element", why)
        return first.freshness
    if "max_age" in first.freshness:
        why = "a write that an event reports counts as fresh, however old its newest row"
        first.node["element"].skip("service level's element", why)
    every = min(max(first.span // 4, MINUTE), HOUR)
    return first.freshness | {"column": first.column.name, "check_every": _duration(every)}


def _elements(given: Node, tables: list[Table]) -> list[tuple[Table, Column | None]]:
    if not given.text():
        return [(table, None) for table in tables]
    found: list[tuple[Table, Column | None]] = []
    for element in map(str.strip, given.text().split(",")):
        table_name, _, column_name = element.rpartition(".")
        only = tables[0] if len(tables) == 1 and not table_name else None
        table = only or called(table_name, tables)
        if table and (column := called(column_name, table.columns)):
            found.append((table, column))
        elif table := called(element, tables):
            found.append((table, None))
        else:
            given.skip("service level", "its `element` names no table or column of the contract")
    return found


def _deadline(item: Node, zone: ZoneInfo) -> Deadline:
    kind = item["property"].word()
    if kind not in (*_AGES, *_CADENCES, "timeofavailability"):
        raise UnusableError("only latency, frequency and timeOfAvailability are deadlines")
    if item["valueExt"].text() not in ("", item["value"].text()):
        item["valueExt"].skip("valueExt", "the standard does not say what it means")
    if schedule := item["schedule"] or item["scheduler"]:
        item["scheduler"].settle()
        schedule.skip("schedule", "a deadline is watched all the time")
    if kind in _AGES:
        age = _span(item)
        return Deadline(age, {"max_age": _duration(age)}, item)
    if kind in _CADENCES:
        period = _span(item)
        return Deadline(period, _once_in_each(period), item)
    return _time_of_day(item, zone)


def _span(item: Node) -> timedelta:
    value, unit = item["value"].text(), item["unit"].text()
    if unit.lower() == "m":
        raise UnusableError("its unit `m` could mean minutes or months: write `min`, or use days")
    try:
        if unit.lower() in _YEARS:
            span = read_duration(f"{item['value'].number() * 365:f}d")
        elif value.startswith("P") and not unit:
            span = TypeAdapter(timedelta).validate_python(value)
        else:
            span = read_duration(f"{value}{unit}")
    except ValueError:
        span = timedelta(0)
    if not SECOND <= span <= 3650 * DAY:
        raise UnusableError("its `value` and `unit` are no length of time from 1 s to 10 y")
    return span


def _once_in_each(period: timedelta) -> Entry:
    """A daily job that ends a minute later than it did yesterday is still daily."""
    if period == 7 * DAY:
        return {"schedule": "0 0 * * 1", "grace": "7d"}
    if period == DAY:
        return {"by": "00:00"}
    if not (DAY % period or period % HOUR):
        return {"schedule": f"0 */{period // HOUR} * * *", "grace": _duration(period)}
    if not (HOUR % period or period % MINUTE):
        return {"schedule": f"*/{period // MINUTE} * * * *", "grace": _duration(period)}
    return {"max_age": _duration(period)}


def _time_of_day(item: Node, zone: ZoneInfo) -> Deadline:
    """`09:00-08:00` is nine o'clock, eight hours west of UTC."""
    given = _CLOCK.fullmatch(item["value"].text())
    try:
        clock = read_clock(given["clock"] if given else "")
        offset = given and given["offset"] and given["offset"].replace("UTC", "Z")
        stated = time.fromisoformat(f"00:00{offset or ''}").utcoffset()
    except ValueError:
        raise item["value"].mistake("a time of day, such as 09:00 or 09:00-08:00") from None
    span = datetime.combine(date.min, clock) - datetime.combine(date.min, time.min) or DAY
    seasons = {(utc_now() + 91 * DAY * n).astimezone(zone).utcoffset() for n in range(4)}
    if stated is None or seasons == {stated}:
        return Deadline(span, {"by": clock.isoformat()[: 8 if clock.second else 5]}, item)
    if len(seasons) > 1:
        raise UnusableError(
            "its offset is fixed, and the project's zone changes its clocks: "
            "leave the offset out to mean that zone"
        )
    # The contract's day begins at another hour of the project's.
    hour, minute = divmod(((seasons.pop() or timedelta(0)) - stated) % DAY // MINUTE, 60)
    return Deadline(span, {"schedule": f"{minute} {hour} * * *", "grace": _duration(span)}, item)


def _duration(span: timedelta) -> str:
    units = {"d": DAY, "h": HOUR, "m": MINUTE}
    whole = (f"{span // size}{unit}" for unit, size in units.items() if not span % size)
    return next(whole, f"{span.total_seconds():.6f}".rstrip("0").rstrip(".") + "s")
