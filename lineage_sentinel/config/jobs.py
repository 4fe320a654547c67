"""How a job writes and how to run it again: an entry under `backfill/`."""

import re
from collections.abc import Iterable
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator
from pydantic.json_schema import SkipJsonSchema

from lineage_sentinel.config.matching import Entry
from lineage_sentinel.config.values import ANY_CASE, Duration, Secret, Settings, one_or_many
from lineage_sentinel.model.time import Grain
from lineage_sentinel.model.writes import WriteMode

# One bare word in braces. JSON, `${NAME}` and Jinja's `{{name}}` are left alone.
PLACEHOLDER = re.compile(r"(?<![${])\{([A-Za-z_]\w*)\}")
PLACEHOLDERS = ("start", "end", "first_day", "last_day", "end_day")
WINDOW_GRAINS = ("hour", "day", "week", "month")


def placeholders_in(value: object) -> set[str]:
    """The placeholders in the text, or in any text inside the value."""
    if isinstance(value, str):
        return set(PLACEHOLDER.findall(value))
    parts = value.values() if isinstance(value, dict) else value
    return set().union(*map(placeholders_in, parts)) if isinstance(parts, Iterable) else set()


def _known_placeholders(value: object) -> object:
    if unknown := sorted(placeholders_in(value).difference(PLACEHOLDERS)):
        known = ", ".join(f"{{{name}}}" for name in PLACEHOLDERS)
        raise ValueError(f"unknown placeholder {{{unknown[0]}}}; there are {known}")
    return value


def _as_list(given: object) -> object:
    if isinstance(given, str):
        raise ValueError("expected a list, as in [./rebuild, --all]: no shell splits it")
    return given


def _names_a_program(arguments: tuple[str, ...]) -> tuple[str, ...]:
    if not arguments or not arguments[0].strip():
        raise ValueError("must start with the program to run")
    return arguments


def _typed(value: JsonValue) -> JsonValue:
    """Project files give only text, and to Jinja the text `false` is true."""
    if isinstance(value, list):
        return [_typed(item) for item in value]
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, str) and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value):
        return int(value)
    return value == "true" if value in ("true", "false") else value


def _airflow_address(url: str) -> str:
    if not url.startswith(("http://", "https://", "${")):
        raise ValueError("expected a URL that starts with https:// or http://")
    if "@" in url:
        raise ValueError("must not hold credentials: give username and password, or token")
    return url


_FILLED_IN = AfterValidator(_known_placeholders)
_AS_WRITTEN = pydantic.StringConstraints(strip_whitespace=False, min_length=0)
_Argument = Annotated[str, _AS_WRITTEN, _FILLED_IN]
_Variable = Annotated[JsonValue, _FILLED_IN, AfterValidator(_typed)]
_Command = Annotated[
    tuple[_Argument, ...], BeforeValidator(_as_list), AfterValidator(_names_a_program)
]


class WindowRule(Settings):
    """The period that holds a run's nominal start, or the one before it."""

    grain: Grain
    previous: bool = False

    @classmethod
    def _prepare(cls, given: object) -> object:
        grains = "|".join(WINDOW_GRAINS)
        match = re.fullmatch(rf"(previous\s+)?({grains})", str(given).strip().lower())
        if match is None:
            raise ValueError(f"{given!r} is not hour, day, week or month, alone or after previous")
        return {"grain": match[2], "previous": bool(match[1])}

    @pydantic.model_serializer
    def __str__(self) -> str:
        return f"previous {self.grain}" if self.previous else self.grain


class Dbt(Settings):
    project: str = "."
    """The dbt project's folder."""
    executable: Annotated[_Command, BeforeValidator(one_or_many)] = ("dbt",)
    """A program, or a list such as `[dbt-ol, --consume-structured-logs]`."""
    command: Annotated[Literal["run", "build"], ANY_CASE] = "run"
    """`build` also runs the tests again, which lifts the quarantines that they set."""
    target: str | None = None
    """The dbt target, if not the profile's own."""
    select: str | None = None
    """A selection that includes the job's model, if not that model alone."""
    vars: dict[str, _Variable] = Field(default_factory=dict)
    """dbt's variables. Values may hold `{start}` and `{end}`."""


class Airflow(Settings):
    url: Annotated[str, AfterValidator(_airflow_address)]
    """The API server of Airflow 3, or the web server of Airflow 2, without `/api/`."""
    username: str | None = None
    """Who to sign in as."""
    password: Secret | None = None
    """That user's password."""
    token: Secret | None = None
    """In place of `username` and `password`."""
    token_command: _Command | None = None
    """In place of `token`: a program that prints one. It is run again when the token expires."""
    token_cookie: str | None = None
    """The cookie to send the token in, if not as a bearer token."""
    dag: str | None = None
    """The DAG, if not the one that the job's events name."""
    task: str | None = None
    """The task, if not the one that the job's events name."""
    create_runs: bool = False
    """Start a run for a date that has none. That runs the whole DAG."""

    @model_validator(mode="after")
    def _has_one_way_in(self) -> Self:
        ways = (self.password, self.token, self.token_command)
        if bool(self.username) != bool(self.password) or sum(map(bool, ways)) != 1:
            raise ValueError("give either username and password, or token, or token_command")
        return self


class Run(Settings):
    """Exactly one runner. `${NAME}` stays as written until it runs, so plans show no secret."""

    command: _Command | None = None
    """A program and its arguments, which may hold `{start}` and `{end}`."""
    dbt: Dbt | None = None
    """Runs its dbt model."""
    airflow: Airflow | None = None
    """Clears its Airflow task."""
    full_refresh: _Command | None = None
    """Beside `command`: the one that rebuilds a `merge` table from nothing."""
    timeout: Annotated[Duration, Field(gt=timedelta(0))] | None = None
    """How long one run may take."""

    @property
    def kinds(self) -> list[str]:
        return [kind for kind in self._runners() if getattr(self, kind) is not None]

    @classmethod
    def _runners(cls) -> list[str]:
        return [key for key in cls.model_fields if key not in ("full_refresh", "timeout")]

    @model_validator(mode="after")
    def _has_one_runner(self) -> Self:
        if len(self.kinds) != 1:
            raise ValueError(f"give exactly one runner: {', '.join(self._runners())}")
        if self.full_refresh and not self.command:
            raise ValueError("full_refresh goes only with command")
        return self


class Cleanup(Settings):
    """Removes what an appending job wrote for a window, so that the job can run again."""

    command: _Command
    """A program and its arguments, which may hold `{start}` and `{end}`."""


class JobRule(Settings):
    """All the entries that match a job, merged."""

    writes: Annotated[WriteMode, ANY_CASE] | None = None
    """`partition`, `cumulative`, `append`, `full` or `merge`. Without it, the mode comes from
    events, or else is assumed."""
    window: WindowRule | None = None
    """`hour`, `day`, `week` or `month`, alone or after `previous`. Used where events give no
    window, or only its first day, as Dagster's do."""
    lookback: Duration = timedelta(0)
    """How much each window also reads before its start."""
    snapshot: bool = False
    """`true`: it records its source as it is now, so plans leave it out."""
    # The next two may hold secrets: see `Project.job`.
    run: Run | None = Field(default=None, exclude=True)
    """How to [run it again](runners.md)."""
    cleanup: Cleanup | None = Field(default=None, exclude=True)
    """For `writes: append`: how to [remove a window's rows](runners.md#jobs-that-append) first."""
    imported: SkipJsonSchema[bool] = False  # of the entry that gave `writes`

    def mode(self, reported: WriteMode | None) -> WriteMode | None:
        """What a person declared beats what events report. An import may be out of date."""
        return (reported or self.writes) if self.imported else (self.writes or reported)


class JobEntry(Entry, JobRule):
    """One item of `jobs`."""

    @property
    def given(self) -> dict[str, Any]:
        given = super().given
        return given | {"imported": self.imported} if "writes" in given else given
