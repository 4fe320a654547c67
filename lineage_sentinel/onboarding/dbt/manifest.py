"""The parts of dbt's manifest.json that are imported. Every other key is ignored."""

import json
import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from lineage_sentinel.model.errors import UsageError

_SCHEMA = re.compile(r"/dbt/([\w-]+)/v(\d{1,4})\.json")
_OLDEST_SCHEMA = 10  # dbt 1.6, the first to name its project
_REMEDY = "`dbt parse` writes target/manifest.json"

Meta = dict[str, Any] | None


class Constraint(Struct):
    type: str
    columns: list[str] | None = None
    to: str | None = None
    to_columns: list[str] | None = None


class DbtColumn(Struct):
    name: str
    constraints: list[Constraint] | None = None


class Config(Struct):
    enabled: bool = True
    meta: Meta = None
    group: str | None = None
    materialized: str | None = None
    incremental_strategy: str | None = None
    unique_key: str | list[str] | None = None
    event_time: Any = None
    partition_by: Any = None  # each adapter has a form of its own


class Age(Struct):
    count: int | None = None
    period: str | None = None


class SourceFreshness(Struct):
    warn_after: Age | None = None
    error_after: Age | None = None
    filter: str | None = None


class GenericTest(Struct):
    name: str
    kwargs: dict[str, Any] = {}


class Parents(Struct):
    nodes: list[str] = []


class Resource(Struct, kw_only=True):
    unique_id: str
    name: str
    meta: Meta = None
    config: Config = msgspec.field(default_factory=Config)
    depends_on: Parents = msgspec.field(default_factory=Parents)

    @property
    def kind(self) -> str:
        return self.unique_id.partition(".")[0]

    def stated(self, key: str) -> Any:
        """From its `meta`, which dbt 1.10 moved under `config`."""
        return ((self.meta or {}) | (self.config.meta or {})).get(key)


class Relation(Resource, kw_only=True):
    database: str | None = None
    schema: str | None = None
    relation_name: str | None = None

    @property
    def time_column(self) -> str | None:
        """What dbt says that its rows are dated by."""
        partition = self.config.partition_by
        is_dated = isinstance(partition, dict) and partition.get("data_type") != "int64"
        column = (partition.get("field") if is_dated else None) or self.config.event_time
        return column if isinstance(column, str) else None

    def qualified(self, table: str) -> str:
        """dbt-ol leaves out a part that an adapter does not have, such as Spark's database."""
        return ".".join(filter(None, (self.database, self.schema, table)))


class Node(Relation, kw_only=True):
    alias: str | None = None
    version: str | float | None = None
    latest_version: str | float | None = None
    columns: dict[str, DbtColumn] = {}
    constraints: list[Constraint] | None = None
    test_metadata: GenericTest | None = None
    attached_node: str | None = None


class DbtSource(Relation, kw_only=True):
    source_name: str
    identifier: str | None = None
    source_meta: Meta = None
    loader: str | None = None
    loaded_at_field: str | None = None
    freshness: SourceFreshness | None = None

    @property
    def time_column(self) -> str | None:
        return super().time_column or self.loaded_at_field

    def stated(self, key: str) -> Any:
        return super().stated(key) or (self.source_meta or {}).get(key)


class Owner(Struct):
    email: str | list[str] | None = None


class DbtExposure(Resource, kw_only=True):
    label: str | None = None
    owner: Owner | None = None


class Metadata(Struct):
    dbt_schema_version: str = ""
    dbt_version: str = ""
    project_name: str | None = None
    adapter_type: str | None = None


class _Artifact(Struct):
    metadata: Metadata


class Manifest(_Artifact):
    nodes: dict[str, Node]
    sources: dict[str, DbtSource] = {}
    exposures: dict[str, DbtExposure] = {}
    parent_map: dict[str, list[str]] | None = None

    @property
    def project(self) -> str:
        return self.metadata.project_name or ""

    def of_kind(self, *kinds: str) -> list[Node]:
        nodes = (self.nodes[key] for key in sorted(self.nodes))
        return [node for node in nodes if node.kind in kinds and node.config.enabled]

    @property
    def built(self) -> list[Node]:
        """Those that become a table or a view."""
        nodes = self.of_kind("model", "seed", "snapshot")
        return [node for node in nodes if node.config.materialized != "ephemeral"]


def find_manifest(given: Path) -> Path:
    try:
        if not given.is_dir():
            return given
        places = (given / "target" / "manifest.json", given / "manifest.json")
        found = next((place for place in places if place.is_file()), None)
    except OSError as error:
        raise UsageError(f"{given} cannot be read: {error.strerror}") from None
    if found is None:
        raise UsageError(f"there is no {places[0]}: run `dbt parse` in {given}, or give the file")
    return found


def read_manifest(path: Path) -> Manifest:
    try:
        document = json.loads(path.read_bytes())  # dbt may write NaN, which msgspec refuses
        _check(msgspec.convert(document, _Artifact).metadata)
        return msgspec.convert(document, Manifest, strict=False)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror}") from None
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise UsageError(f"{path} is not a dbt manifest ({error}): {_REMEDY}") from None


def _check(metadata: Metadata) -> None:
    schema = _SCHEMA.search(metadata.dbt_schema_version)
    if schema is None or schema[1] != "manifest":
        what = f"dbt's {schema[1]} file, not its manifest" if schema else "not a dbt manifest"
        raise UsageError(f"this is {what}: {_REMEDY}")
    if int(schema[2]) < _OLDEST_SCHEMA:
        raise UsageError(f"this manifest is v{schema[2]}: write it again with dbt 1.6 or later")
    if not re.fullmatch(r"\w{1,100}", metadata.project_name or ""):
        raise UsageError("its metadata.project_name is not the name of a dbt project")
