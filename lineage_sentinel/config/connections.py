"""How to reach the warehouses, and the brokers that bring events and carry work to the workers."""

from datetime import timedelta
from typing import Annotated, Any, Self
from urllib.parse import parse_qs, urlsplit

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from lineage_sentinel.config import values
from lineage_sentinel.config.problems import unknown_key
from lineage_sentinel.config.values import ConnectionUrl, Count, Secret, Settings, is_word

_AMQP_SCHEMES = ("amqp", "amqps", "pyamqp")
_URL_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_LONGEST_QUEUE = 200  # bytes; AMQP allows 255, and other queues are named after this one
_RESERVED_OPTIONS = {
    "bootstrap.servers": "use `servers`",
    "metadata.broker.list": "use `servers`",
    "group.id": "use `group`",
    "enable.auto.commit": "an offset is committed only once its event is stored",
    "enable.auto.offset.store": "an offset is committed only once its event is stored",
    "enable.partition.eof": "the server uses it to tell whether there is a backlog",
    "statistics.interval.ms": "the server uses it to tell whether there is a backlog",
}
_S3_ARGUMENTS = ["endpoint", "region", "access_key_id", "secret_access_key", "session_token"]
_LEAST_MEMORY = 512 * 10**6  # Python and its libraries take a good part of this
_USUAL_MEMORY = pydantic.ByteSize(2 * 10**9)


class ConnectArgs(pydantic.Secret[dict[str, Any]]):
    """Any of them may be a secret."""


def _typed(given: object, *, key: str = "") -> object:
    """Files give only text. A password may be all digits, so the key decides what is a number."""
    if isinstance(given, dict):
        return {name: _typed(value, key=str(name).lower()) for name, value in given.items()}
    if is_word(given, "true") or is_word(given, "false"):
        return is_word(given, "true")
    is_number = key.endswith(("timeout", "seconds", "port"))
    return int(given) if is_number and isinstance(given, str) and given.isdecimal() else given


def _enough_memory(size: pydantic.ByteSize) -> pydantic.ByteSize:
    if size < _LEAST_MEMORY:
        raise ValueError("must be at least 512MB, and written with its unit, as in 2GB")
    return size


class WarehouseSettings(Settings):
    """A URL alone stands for `{url: URL}`."""

    url: ConnectionUrl
    """A SQLAlchemy URL for a role that may only read, or a `file://` or `s3://` folder."""
    writer: ConnectionUrl | None = None
    """The URL of the role that keeps trusted views."""
    databases: dict[str, ConnectionUrl] = {}
    """By the catalog in a dataset's name, the URL of a [database](warehouses.md#catalogs) that
    `url` does not reach."""
    writer_connect_args: Annotated[ConnectArgs, BeforeValidator(_typed)] = ConnectArgs({})
    """Keyword arguments for the writer's driver."""
    connect_args: Annotated[ConnectArgs, BeforeValidator(_typed)] = ConnectArgs({})
    """Keyword arguments for the driver."""
    timeout: values.Duration = timedelta(minutes=5)
    """For each of a write's profile, suite and `query` rules."""
    concurrency: Annotated[Count, Field(ge=1)] = 2
    """How many writes the server, and each worker, measures at once."""
    memory: Annotated[pydantic.ByteSize, AfterValidator(_enough_memory)] = _USUAL_MEMORY
    """The most [memory](files.md#memory) that a process takes to measure a folder's files."""
    iceberg_catalog: dict[str, Secret] = {}
    """PyIceberg's settings for the [catalog](files.md#iceberg) of a folder's Iceberg tables."""
    daily_queries: Annotated[Count, Field(ge=1)] | None = None
    """The most queries in a day."""
    screen_suites: bool = False
    """`true` [screens](suites.md#screening) a suite's common expectations in the profile's scan."""
    digest_key: values.Secret | None = None
    """The key for [digests of category values](../guides/monitors.md#values-stay-private), in
    place of the URL."""

    @property
    def is_folder(self) -> bool:
        return self.url.get_secret_value().startswith(("file://", "s3://"))

    def url_of(self, database: str) -> str | None:
        listed = {name.casefold(): url for name, url in self.databases.items()}
        url = listed.get(database.casefold())
        return url.get_secret_value() if url else None

    @classmethod
    def _prepare(cls, given: object) -> object:
        return {"url": given} if isinstance(given, str) else super()._prepare(given)

    @pydantic.field_validator("timeout")
    @classmethod
    def _allows_some_time(cls, timeout: timedelta) -> timedelta:
        if not timeout:
            raise ValueError("must be more than zero")
        return timeout

    @model_validator(mode="after")
    def _folder_is_only_read(self) -> Self:
        is_on_disk = self.url.get_secret_value().startswith("file://")
        if is_on_disk and (self.writer or self.connect_args.get_secret_value()):
            raise ValueError("writer and connect_args go only with a database")
        if self.is_folder and self.writer:
            raise ValueError("writer goes only with a database")
        if self.is_folder and self.databases:
            raise ValueError("a folder has no databases")
        if self.iceberg_catalog and not self.is_folder:
            raise ValueError("iceberg_catalog goes only with a file:// or s3:// folder")
        return self

    @model_validator(mode="after")
    def _bucket_has_known_arguments(self) -> Self:
        if self.url.get_secret_value().startswith("s3://"):
            given = self.connect_args.get_secret_value()
            if unknown := sorted(given.keys() - _S3_ARGUMENTS):
                raise ValueError(f"connect_args: {unknown_key(unknown[0], _S3_ARGUMENTS)}")
            if ("access_key_id" in given) != ("secret_access_key" in given):
                raise ValueError("connect_args needs both access_key_id and secret_access_key")
        return self


def _amqp(secret: SecretStr) -> SecretStr:
    for url in secret.get_secret_value().split(";"):
        if url.partition("://")[0] not in _AMQP_SCHEMES:
            raise ValueError(
                "expected amqp:// or amqps://, since kombu's other transports can lose events. "
                "Kafka has its own key, `kafka`"
            )
        try:
            parts = urlsplit(url)
            usable = parts.port != 0 and "@" not in parts.path + parts.query + parts.fragment
        except ValueError:
            usable = False
        if not usable:
            raise ValueError(
                "expected amqp://user:password@host:port/vhost, with any of / ? # ; [ ] in the "
                "password percent-encoded"
            )
        options = parse_qs(parts.query).keys()
        if options and (parts.scheme != "amqps" or options - _URL_OPTIONS):
            raise ValueError(f"only amqps:// takes options, and only {', '.join(_URL_OPTIONS)}")
    return secret


def _queue(name: str) -> str:
    if name.startswith("amq.") or len(name.encode()) > _LONGEST_QUEUE:
        raise ValueError(f"must not start with amq. or be longer than {_LONGEST_QUEUE} bytes")
    return name


def _split(servers: object) -> object:
    """Kafka's own settings join them with commas."""
    return servers.split(",") if isinstance(servers, str) else servers


def _options(options: dict[str, SecretStr]) -> dict[str, SecretStr]:
    for key, why in _RESERVED_OPTIONS.items():
        if key in options:
            raise ValueError(f"{key} cannot be set: {why}")
    return options


class BrokerSettings(Settings):
    """A URL alone stands for `{url: URL}`."""

    url: Annotated[ConnectionUrl, AfterValidator(_amqp)]
    """An `amqp://` or `amqps://` URL. The nodes of a cluster are joined with `;`."""
    queue: Annotated[str, AfterValidator(_queue)] = "openlineage"
    """The queue that events arrive on."""

    @classmethod
    def _prepare(cls, given: object) -> object:
        return {"url": given} if isinstance(given, str) else super()._prepare(given)


class KafkaSettings(Settings):
    servers: Annotated[values.Names, Field(min_length=1), BeforeValidator(_split)]
    """The bootstrap servers, each as `host:port`."""
    topic: str
    """The topic that events arrive on."""
    group: str = "lineage-sentinel"
    """The consumer group."""
    options: Annotated[dict[str, Secret], AfterValidator(_options)] = {}
    """librdkafka's settings. Any of them may be a secret."""
