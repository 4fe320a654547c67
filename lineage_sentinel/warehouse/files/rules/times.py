"""SQLite's date and time functions. They take ISO text, work in UTC, and give null for the rest."""

import re
from functools import reduce

from sqlglot import exp

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.warehouse.files.rules.kinds import (
    Kind,
    as_number,
    as_text,
    call,
    cast,
    kind_of,
    noted,
)

PREFIX = "sqlite_"
_FORMATS = {"date": "%Y-%m-%d", "time": "%H:%M:%S", "datetime": "%Y-%m-%d %H:%M:%S"}
FUNCTIONS = (*_FORMATS, "julianday", "unixepoch", "strftime")

_CLOCK = r"\d\d:\d\d(:\d\d(\.\d+)?)?"
_ISO = rf"\d{{4}}-\d\d-\d\d([T ]{_CLOCK} *(Z|[+-]\d\d:\d\d)?)? *"
_JULIAN_1970 = 2440587.5
MACROS = (
    f"sqlite_moment(cell) as case when regexp_full_match(cell, '{_CLOCK}')"
    " then try_cast('2000-01-01 ' || cell as timestamp)"
    # The short form of UTC is how DuckDB writes :start and :end.
    f" when regexp_full_match(cell, '{_ISO}|.*:\\d\\d[+]00')"
    " then try_cast(regexp_replace(cell, '^(.{11}\\d\\d:\\d\\d) *([Z+-])', '\\1:00\\2')"
    " as timestamptz)::timestamp end",
    # As text, a date comes before its own midnight, and after every earlier moment.
    "sqlite_order(cell) as epoch_us(sqlite_moment(cell)) * 2 - (length(cell) = 10)::int",
    "sqlite_from_seconds(number) as make_timestamp(round(number::double * 1000)::bigint * 1000)",
    f"sqlite_from_julian(number) as sqlite_from_seconds((number - {_JULIAN_1970}) * 86400)",
    f"sqlite_to_julian(moment) as (epoch_ms(moment) + {int(_JULIAN_1970 * 86400000)}) / 86400000",
    "sqlite_to_seconds(moment) as floor(epoch(moment))::bigint",
    "sqlite_add_seconds(moment, number) as moment + to_microseconds(round(number * 1e6)::bigint)",
    # A month after 31 January is early in March.
    "sqlite_add_months(moment, number) as"
    " date_trunc('month', moment) + to_months(number) + (moment - date_trunc('month', moment))",
    "sqlite_weekday(moment, number) as"
    " moment + to_days(((number + 7 - dayofweek(moment)) % 7)::int)",
)
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}
_MONTHS = {"month": 1, "year": 12}
_SAME_IN_DUCKDB = "dHIjmMpSuUVwWYG%"
_SPELLED_OUT = {"%f": "%S.%g", "%F": "%Y-%m-%d", "%R": "%H:%M", "%T": "%H:%M:%S"}


def parsed(text: exp.Expr) -> exp.Expr:
    return call("sqlite_moment", text)


def in_order(text: exp.Expr) -> exp.Expr:
    return call("sqlite_order", text)


def translated(function: str, arguments: list[exp.Expr]) -> exp.Expr:
    form = _FORMATS.get(function, "")
    if function == "strftime" and arguments:
        form, arguments = _constant(arguments[0]), arguments[1:]
    moment = _moment(arguments)
    if function == "julianday" or form == "%J":
        return noted(call("sqlite_to_julian", moment), Kind.NUMBER)
    if function == "unixepoch":
        return noted(call("sqlite_to_seconds", moment), Kind.NUMBER)
    if form == "%s":
        return noted(cast(call("sqlite_to_seconds", moment), "varchar"), Kind.DIGITS)
    kind = Kind.DIGITS if re.fullmatch("(%[dHIjmMSuUVwWYG])+", form) else Kind.TEXT
    return noted(call("strftime", moment, exp.Literal.string(re.sub("%.?", _code, form))), kind)


def _moment(arguments: list[exp.Expr]) -> exp.Expr:
    value, *rest = arguments or [exp.Literal.string("now")]
    modifiers = [" ".join(_constant(modifier).lower().split()) for modifier in rest]
    if modifiers[:1] == ["unixepoch"]:
        moment, modifiers = call("sqlite_from_seconds", as_number(value)), modifiers[1:]
    elif value.is_string and value.name.lower() == "now":
        moment = cast(call("now"), "timestamp")
    elif kind_of(value) is Kind.NUMBER:
        moment = call("sqlite_from_julian", value)
    else:
        moment = parsed(as_text(value))
    return reduce(_modified, modifiers, moment)


def _modified(moment: exp.Expr, modifier: str) -> exp.Expr:
    number = exp.Literal.number
    if found := re.fullmatch(r"([+-]?\d+(?:\.\d*)?) (second|minute|hour|day)s?", modifier):
        return call("sqlite_add_seconds", moment, number(float(found[1]) * _SECONDS[found[2]]))
    if found := re.fullmatch(r"([+-]?\d+) (month|year)s?", modifier):
        return call("sqlite_add_months", moment, number(int(found[1]) * _MONTHS[found[2]]))
    if found := re.fullmatch(r"([+-])(\d\d):(\d\d)", modifier):
        seconds = int(found[2]) * 3600 + int(found[3]) * 60
        return call("sqlite_add_seconds", moment, number(seconds * int(f"{found[1]}1")))
    if found := re.fullmatch("start of (day|month|year)", modifier):
        return cast(call("date_trunc", exp.Literal.string(found[1]), moment), "timestamp")
    if found := re.fullmatch("weekday ([0-6])", modifier):
        return call("sqlite_weekday", moment, number(found[1]))
    raise UsageError(f"the time modifier {modifier!r} cannot be used on files")


def _code(found: re.Match[str]) -> str:
    if found[0] in _SPELLED_OUT or (found[0][1:] and found[0][1] in _SAME_IN_DUCKDB):
        return _SPELLED_OUT.get(found[0], found[0])
    raise UsageError(f"strftime cannot use {found[0]} in that format on files")


def _constant(argument: exp.Expr) -> str:
    if not argument.is_string:
        raise UsageError("on files, a time's format and modifiers must be written out in quotes")
    return argument.name
