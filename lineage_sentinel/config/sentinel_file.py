"""Reads `sentinel.yml`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, SecretStr

from lineage_sentinel.config.access import SignIn, Tokens
from lineage_sentinel.config.connections import BrokerSettings, KafkaSettings, WarehouseSettings
from lineage_sentinel.config.project import DEFAULT_DATABASE, CatalogueSettings, Retention
from lineage_sentinel.config.rules import General
from lineage_sentinel.config.sources import Reader, Source, Withheld
from lineage_sentinel.config.values import ConnectionUrl, Namespace, SecretUrl, Settings
from lineage_sentinel.config.yaml_text import Table

_RELATIVE_SQLITE = re.compile(r"(sqlite[\w+]*:///(?:file:)?+)(?![/?]|:memory:|\w:[/\\])([^?]+)(.*)")


class SentinelFile(General):
    """Every key of `sentinel.yml` but `warehouses`."""

    database: ConnectionUrl = SecretStr(DEFAULT_DATABASE)
    """The store, as a SQLAlchemy URL."""
    broker: BrokerSettings | None = None
    """[RabbitMQ](../guides/brokers.md#rabbitmq), for events and for
    [workers](../guides/workers.md)."""
    kafka: KafkaSettings | None = None
    """A [Kafka topic](../guides/brokers.md#kafka) of events."""
    tokens: Tokens = Field(default_factory=dict)
    """[Who may send, read and operate](../guides/access.md)."""
    sign_in: SignIn | None = None
    """[Company sign-in](../guides/access.md#company-sign-in), by OpenID Connect."""
    heartbeat: SecretUrl | None = None
    """The URL of a [dead man's switch](../guides/operating.md#the-heartbeat)."""
    catalogue: CatalogueSettings | None = None
    """A [catalogue](../guides/catalogue.md) that is sent findings and backfill runs."""
    retention: Retention = Retention()
    """[How long the store keeps what](../guides/retention.md)."""


class _WarehouseKey(Settings):
    namespace: Namespace


def read_settings(reader: Reader, sections: Mapping[str, list[Source]]) -> SentinelFile:
    """Key by key, so that a mistake in one leaves the others to check the rest against."""
    values: dict[str, Any] = {}
    for key in SentinelFile.model_fields:
        for source in sections[key]:
            if source is not (first := sections[key][0]):
                reader.error(source, f"{key!r} is given twice: also at {first.place}")
            alone = Table({key: source.value})
            alone.lines = {key: source.line}
            if valid := reader.validate(SentinelFile, source._replace(value=alone)):
                values[key] = getattr(valid, key)
    database = values.get("database", SecretStr(DEFAULT_DATABASE))
    values["database"] = _anchored(database, reader.folder)
    return SentinelFile().model_copy(update=values)


def read_warehouses(
    reader: Reader, sections: list[Source], aliases: Mapping[str, str]
) -> dict[str, WarehouseSettings | None]:
    warehouses: dict[str, WarehouseSettings | None] = {}
    for given, source in reader.named("warehouses", sections).items():
        reader.validate(_WarehouseKey, source._replace(value={"namespace": given}), "warehouses")
        namespace = aliases.get(given, given)
        if isinstance(source.value, Withheld):
            warehouses.setdefault(namespace, None)
        elif warehouse := reader.validate(WarehouseSettings, source, "warehouses"):
            url = _anchored(warehouse.url, reader.folder)
            writer = warehouse.writer and _anchored(warehouse.writer, reader.folder)
            warehouse = warehouse.model_copy(update={"url": url, "writer": writer})
            if warehouses.get(namespace) not in (None, warehouse):
                reader.error(source, f"warehouses: aliases give {namespace!r} two warehouses")
            warehouses[namespace] = warehouse
    return warehouses


def _anchored(url: SecretStr, folder: Path) -> SecretStr:
    """A relative SQLite path is relative to the project, wherever the command is run."""
    match = _RELATIVE_SQLITE.fullmatch(url.get_secret_value())
    return SecretStr(f"{match[1]}{folder / match[2]}{match[3]}") if match else url
