"""How to reach a warehouse, and how much may be asked of it."""

from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, Secret, field_validator, model_validator

from lineage_sentinel.config.values import ConnectionUrl, Count, Duration, Settings, is_word


class ConnectArgs(Secret[dict[str, Any]]):
    """Any of them may be a secret."""


def _typed(given: object, key: str = "") -> object:
    """Files give only text. A password may be all digits, so the key decides what is a number."""
    if isinstance(given, dict):
        return {name: _typed(value, str(name).lower()) for name, value in given.items()}
    if is_word(given, "true") or is_word(given, "false"):
        return is_word(given, "true")
    if (
        isinstance(given, str)
        and given.isdecimal()
        and key.endswith(("timeout", "seconds", "port"))
    ):
        return int(given)
    return given


class WarehouseSettings(Settings):
    """A URL alone stands for `{url: URL}`."""

    url: ConnectionUrl
    """A SQLAlchemy URL for a role that may only read, or a `file://` folder."""
    writer: ConnectionUrl | None = None
    """The URL of the role that keeps trusted views."""
    connect_args: Annotated[ConnectArgs, BeforeValidator(lambda given: _typed(given))] = (
        ConnectArgs({})
    )
    """Keyword arguments for the driver."""
    timeout: Duration = timedelta(minutes=5)
    """For each of a write's profile, suite and `query` rules."""
    concurrency: Annotated[Count, Field(ge=1)] = 2
    """How many writes the server, and each worker, measures at once."""
    daily_queries: Annotated[Count, Field(ge=1)] | None = None
    """The most queries in a day."""

    @property
    def is_folder(self) -> bool:
        return self.url.get_secret_value().startswith("file://")

    @classmethod
    def _prepare(cls, given: object) -> object:
        return {"url": given} if isinstance(given, str) else super()._prepare(given)

    @field_validator("timeout")
    @classmethod
    def _allows_some_time(cls, timeout: timedelta) -> timedelta:
        if not timeout:
            raise ValueError("must be more than zero")
        return timeout

    @model_validator(mode="after")
    def _folder_is_only_read(self) -> Self:
        if self.is_folder and (self.writer or self.connect_args.get_secret_value()):
            raise ValueError("writer and connect_args go only with a database")
        return self
