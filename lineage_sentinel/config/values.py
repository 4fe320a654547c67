"""The value types that settings use. Each is stored as text that it can read again."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Self
from urllib.parse import urlsplit

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, SecretStr
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from lineage_sentinel.config import spelling
from lineage_sentinel.config.problems import plain_words, unknown_key
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.severity import Severity, Tier


class Settings(pydantic.BaseModel):
    """Frozen, with no unknown keys. A key whose value is None counts as absent.

    The text under each field describes its key in the editors' schema and in the manual.
    After changing either, run `python -m tests.config.published`.
    """

    model_config = pydantic.ConfigDict(
        frozen=True,
        extra="forbid",
        str_strip_whitespace=True,
        str_min_length=1,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        defer_build=True,
    )
    _set_by_loader: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def written_keys(cls) -> list[str]:
        """The keys that a project file may set."""
        return [key for key in cls.model_fields if key not in cls._set_by_loader]

    @classmethod
    def _prepare(cls, given: object) -> object:
        """Override to accept a short form."""
        if isinstance(given, dict):
            return {key: value for key, value in given.items() if value is not None}
        return given

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _validate(cls, given: object, handler: pydantic.ModelWrapValidatorHandler[Self]) -> Self:
        try:
            return handler(given if isinstance(given, cls) else cls._prepare(given))
        except pydantic.ValidationError as failure:
            errors = [cls._reword(error) for error in failure.errors()]
            raise pydantic.ValidationError.from_exception_data(cls.__name__, errors) from None

    @classmethod
    def _reword(cls, error: ErrorDetails) -> InitErrorDetails:
        """Only the model that met an unknown key knows which keys it could have been."""
        kind, message = error["type"], plain_words(error)
        if kind == "extra_forbidden":
            kind, message = "unknown_key", unknown_key(str(error["loc"][-1]), cls.written_keys())
        reworded = PydanticCustomError(kind, "{message}", {"message": message})
        return {"type": reworded, "loc": error["loc"], "input": None}


def _stored_in(unit: str, factor: int) -> PlainSerializer:
    def write(amount: float | timedelta) -> str:
        number = amount.total_seconds() if isinstance(amount, timedelta) else amount
        return f"{(Decimal(repr(number)) * factor).normalize():f}{unit}"

    return PlainSerializer(write, return_type=Any)


def _upper(value: object) -> object:
    return value.strip().upper() if isinstance(value, str) else value


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def is_word(value: object, word: str) -> bool:
    """Files give `true` as text, and a stored document gives it as a boolean."""
    return isinstance(value, str | bool) and str(value).strip().lower() == word


def is_switch(value: object) -> bool:
    """Whether it is one of YAML's other words for true and false. Each could also be a name."""
    return any(is_word(value, word) for word in ("yes", "no", "on", "off"))


def _day(value: object) -> object:
    if isinstance(value, str) and not re.fullmatch(r"\d{4}-\d\d-\d\d", value.strip()):
        raise ValueError(f"{value!r} is not a date such as 2026-12-25")
    return value


def one_or_many(value: object) -> object:
    if not isinstance(value, str):
        return value
    # Read as one name, either would silently match nothing.
    if "," in value:
        raise ValueError('has a comma: write [a, b] for several, or ["a, b"] for one')
    if value.startswith("-"):
        raise ValueError("starts with -: in a list, put a space after each -")
    return [value]


def _without_password(text: str) -> str:
    if re.search(r"://[^/@]*:[^/]*@", text):
        raise ValueError("must not hold a password, since it is stored and shown")
    return text


def _web_address(text: str) -> str:
    try:
        parts = urlsplit(text)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or re.search(r"\s", text):
        raise ValueError("expected a URL that starts with https:// or http://")
    return text


def _secret(secret: SecretStr) -> SecretStr:
    # A secret read from a mounted file often ends in a line break.
    if not (text := secret.get_secret_value().strip()):
        raise ValueError("is empty")
    return SecretStr(text)


def _secret_web_address(secret: SecretStr) -> SecretStr:
    _web_address(secret.get_secret_value())
    return secret


def _connection(secret: SecretStr) -> SecretStr:
    if not re.match(r"[\w+]+://", secret.get_secret_value()):
        raise ValueError("expected a URL that starts with its scheme, as in scheme://host/name")
    return secret


Duration = Annotated[timedelta, BeforeValidator(spelling.read_duration), _stored_in("s", 1)]
Clock = Annotated[time, BeforeValidator(spelling.read_clock)]
Days = Annotated[  # Monday is 0
    frozenset[int],
    BeforeValidator(spelling.read_days),
    PlainSerializer(lambda days: [spelling.WEEKDAYS[day][:3] for day in sorted(days)]),
]
EVERY_DAY = frozenset(range(7))
Cron = Annotated[str, BeforeValidator(spelling.read_cron)]
Share = Annotated[float, BeforeValidator(spelling.read_share), _stored_in("%", 100)]  # 15% is 0.15
Points = Annotated[float, BeforeValidator(spelling.read_points), _stored_in("pp", 100)]  # likewise
Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(spelling.read_number)]
Count = Annotated[int, BeforeValidator(spelling.read_count)]

ANY_CASE = BeforeValidator(_lower)  # for a choice among lower-case words
AnyCaseTier = Annotated[Tier, BeforeValidator(_upper)]
AnyCaseSeverity = Annotated[Severity, BeforeValidator(_upper)]
Names = Annotated[  # one name, or a list of them
    tuple[str, ...],
    BeforeValidator(one_or_many),
    AfterValidator(lambda names: tuple(dict.fromkeys(names))),
]
Dates = Annotated[
    frozenset[Annotated[date, BeforeValidator(_day)]],
    BeforeValidator(one_or_many),
    PlainSerializer(lambda days: sorted(map(str, days))),
]
Namespace = Annotated[str, AfterValidator(_without_password)]
Url = Annotated[str, AfterValidator(_web_address)]
PublicUrl = Annotated[Url, AfterValidator(_without_password)]
Secret = Annotated[SecretStr, AfterValidator(_secret)]
SecretUrl = Annotated[Secret, AfterValidator(_secret_web_address)]
ConnectionUrl = Annotated[Secret, AfterValidator(_connection)]

_INSTANT = re.compile(
    r"(\d{4})([-/.]|(?=\d{4}(?!\d)))(\d\d?)\2(\d\d?)"
    r"(?:(?:T|\s+)(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?)\s*(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?"
)
_UNCLEAR = (
    (r"^\s*\d\d?[-/.]\d\d?[-/.]\d", "could have its day or its month first"),
    (r"(?i)\d\s*[ap]\.?m\b", "needs the 24-hour clock"),
    (r"^\s*\d\d?:\d\d\s*$", "has no date"),
    (r":\d\d\s*[A-Za-z]{2}", "needs its zone as an offset, such as +05:30"),
)


def parse_duration(text: str) -> timedelta:
    try:
        return spelling.read_duration(text)
    except ValueError as error:
        raise UsageError(str(error)) from None


def parse_instant(text: str, zone: tzinfo) -> datetime:
    """The instant in UTC. Without an offset it is local to `zone`, and a date is its midnight."""
    match = _INSTANT.fullmatch(text.strip().upper())
    if match is None:
        causes = (why for pattern, why in _UNCLEAR if re.search(pattern, text))
        cause = next(causes, "is not a date or time")
        raise UsageError(
            f"{text!r} {cause}: write 2026-01-31, '2026-01-31 09:00' or 2026-01-31T09:00:00Z"
        )
    year, _, month, day, hour, rest, offset = match.groups("")
    clock = f"{hour:0>2}{rest or ':00'}{'Z' if offset.isalpha() else offset}"
    try:
        given = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{clock}")
        instant = given if offset else given.replace(tzinfo=zone)
        if hour and instant.utcoffset() != instant.replace(fold=1).utcoffset():
            raise UsageError(f"{text!r} falls in a clock change in {zone}: add its UTC offset")
        return instant.astimezone(UTC)
    except (ValueError, OverflowError) as error:
        raise UsageError(f"{text!r} is not a date or time: {error}") from None
