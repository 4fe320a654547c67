"""Times and amounts as people type them. What could mean two things raises ValueError."""

import re
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal

from cronsim import CronSim, CronSimError

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

_UNITS = {
    "s sec secs second seconds": 1,
    "m min mins minute minutes": 60,
    "h hr hrs hour hours": 3600,
    "d day days": 86400,
    "w week weeks": 604800,
}
_SECONDS = {unit: seconds for units, seconds in _UNITS.items() for unit in units.split()}
_LONGEST = timedelta(days=36500)
_NUMBER = r"\d+(?:\.\d+|,\d\d?)?|\.\d+"  # 1,500 could be a decimal or thousands
_AMOUNT = re.compile(rf"({_NUMBER})\s*([A-Za-z]+)\s*")
_CLOCK = re.compile(r"(\d\d?)(?::(\d\d)(?::(\d\d))?)?\s*(?:([ap])\.?m\.?)?")
_COUNT = re.compile(r"\d+|[1-9]\d{0,2}(?:[,_'\s]\d{2,3})*[,_'\s]\d{3}")
THOUSANDS = r"[+-]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?"
_DAY_GROUPS = {"daily": "mon-sun", "weekdays": "mon-fri", "weekends": "sat-sun"}
_CRON_PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


def _text(value: object) -> str:
    if not isinstance(value, str | int | float):
        raise ValueError("expected a single value")
    return str(value).strip()


def _decimal(text: str) -> Decimal:
    return Decimal(text.replace(",", "."))


def read_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    text = _text(value)
    if re.fullmatch(_NUMBER, text):
        raise ValueError(f"{text!r} has no unit: add s, m, h, d or w")
    amounts = _AMOUNT.findall(text)
    if any(unit == "M" for _, unit in amounts):
        raise ValueError(f"{text!r} could be minutes or months: write min, or a number of days")
    has_known_units = all(unit.lower() in _SECONDS for _, unit in amounts)
    if not amounts or _AMOUNT.sub("", text) or not has_known_units:
        raise ValueError(f"{text!r} is not a duration such as 15m, 1h30m or 6d")
    seconds = sum(_decimal(number) * _SECONDS[unit.lower()] for number, unit in amounts)
    if seconds > _LONGEST.total_seconds():
        raise ValueError(f"{text!r} is more than a hundred years")
    return timedelta(seconds=float(seconds))


def read_clock(value: object) -> time:
    if isinstance(value, time):
        return value
    text = _text(value)
    if (match := _CLOCK.fullmatch(text.lower())) and (match[2] or match[4]):
        hour, minute, second = (int(part or 0) for part in match.groups()[:3])
        half = match[4]
        if (1 <= hour <= 12 if half else hour < 24) and minute < 60 and second < 60:
            if half:
                hour = hour % 12 + (12 if half == "p" else 0)
            return time(hour, minute, second)
    raise ValueError(f"{text!r} is not a time of day from 00:00 to 23:59")


def _weekday(word: str) -> int:
    for number, day in enumerate(WEEKDAYS):
        if len(word) >= 3 and day.startswith(word):
            return number
    raise ValueError(f"{word!r} is not a day: write names, as in mon-fri or [mon, thu]")


def read_days(value: object) -> frozenset[int]:
    parts = value if isinstance(value, list | tuple | set | frozenset) else [value]
    text = ",".join(_text(part) for part in parts).lower()
    days: set[int] = set()
    for span in re.findall(r"[^,\s]+", re.sub(r"\s*(?:-|\u2013|\bto\b)\s*", "-", text)):
        first, dash, last = _DAY_GROUPS.get(span, span).partition("-")
        start, end = _weekday(first), _weekday(last if dash else first)
        days.update((start + step) % 7 for step in range((end - start) % 7 + 1))
    if not days:
        raise ValueError("names no day")
    return frozenset(days)


def read_cron(value: object) -> str:
    text = " ".join(_text(value).split())
    text = _CRON_PRESETS.get(text.lower(), text)
    if len(text.split()) != 5:
        raise ValueError(f"{text!r} is not a cron schedule of five fields, such as '0 * * * *'")
    try:
        next(CronSim(text, datetime(2000, 1, 1, tzinfo=UTC)))
    except CronSimError as error:
        raise ValueError(f"{text!r} is not a cron schedule: {str(error).lower()}") from None
    except StopIteration:
        raise ValueError(f"{text!r} never comes due") from None
    return text


def read_share(value: object) -> float:
    return _hundredths(value, "%")


def read_points(value: object) -> float:
    return _hundredths(value, "pp")


def _hundredths(value: object, unit: str) -> float:
    """A fraction, from a number followed by `unit`. Only zero means the same without it."""
    text = _text(value)
    match = re.fullmatch(rf"({_NUMBER})\s*({unit})?", text.lower())
    if match is None:
        raise ValueError(f"{text!r} is not an amount such as 5{unit}")
    number = _decimal(match[1])
    if number and not match[2]:
        raise ValueError(f"{text!r} is ambiguous: write its unit, as in 5{unit} for 0.05")
    return float(number / 100)


def read_number(value: object) -> float:
    text = _text(value)
    if re.fullmatch(THOUSANDS, text):
        return float(text.replace(",", ""))
    if re.fullmatch(rf"[+-]?(?:{_NUMBER})\s*%", text):
        raise ValueError(f"{text!r} is ambiguous: write a plain number, as in 0.05 or 5")
    try:
        return float(text.replace(",", ".") if re.fullmatch(r"[+-]?\d+,\d\d?", text) else text)
    except ValueError:
        raise ValueError(f"{text!r} is not a number such as 0.25 or 1,000") from None


def read_count(value: object) -> int:
    text = _text(value)
    if not _COUNT.fullmatch(text):
        raise ValueError(f"{text!r} is not a whole number such as 1000 or 1,000")
    return int(re.sub(r"\D", "", text))
