"""The brokers that bring events, and that carry work to the workers."""

from typing import Annotated
from urllib.parse import parse_qs, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

from lineage_sentinel.config.values import ConnectionUrl, Names, Secret, Settings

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
    servers: Annotated[Names, Field(min_length=1), BeforeValidator(_split)]
    """The bootstrap servers, each as `host:port`."""
    topic: str
    """The topic that events arrive on."""
    group: str = "lineage-sentinel"
    """The consumer group."""
    options: Annotated[dict[str, Secret], AfterValidator(_options)] = {}
    """librdkafka's settings. Any of them may be a secret."""
