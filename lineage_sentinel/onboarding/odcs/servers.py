"""A contract's servers, as the namespaces and names that OpenLineage gives their tables."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from lineage_sentinel.config.matching import Pattern
from lineage_sentinel.events.names import locate
from lineage_sentinel.onboarding.imported_files import is_text
from lineage_sentinel.onboarding.odcs.nodes import Node, UnusableError
from lineage_sentinel.onboarding.odcs.sql import DIALECTS, Dialect


class _Naming(NamedTuple):
    """Each word in braces, and each of `prefix`, is a key of the server."""

    namespace: str
    prefix: str = ""
    port: int | None = None  # the usual one


_POSTGRES = _Naming("postgres://{host}:{port}", "database schema", 5432)
_NAMINGS = {
    "postgres": _POSTGRES,
    "postgresql": _POSTGRES,
    "mysql": _Naming("mysql://{host}:{port}", "database", 3306),
    "snowflake": _Naming("snowflake://{account}", "database schema"),
    "bigquery": _Naming("bigquery", "project dataset"),
    "databricks": _Naming("databricks://{host}", "catalog schema"),
    "trino": _Naming("trino://{host}:{port}", "catalog schema"),
    "duckdb": _Naming("duckdb://{database}", "database schema"),
    "sqlserver": _Naming("mssql://{host}:{port}", "database schema", 1433),
    "oracle": _Naming("oracle://{host}:{port}", "serviceName schema", 1521),
    "db2": _Naming("db2://{host}:{port}", "database schema", 50000),
    "hive": _Naming("hive://{host}:{port}", "database", 10000),
    "athena": _Naming("awsathena://athena.{regionName}.amazonaws.com", "catalog schema"),
    # Events name a cluster by its id and region, which no key of the server need give.
    "redshift": _Naming("", "database schema"),
}
_TOPICS = {"kafka": _Naming("kafka://{host}")}
_PATH_KEYS = {"local": "path", "s3": "location"}
_ANY_PREFIX = ("project", "catalog", "database", "dataset", "schema")
_USUAL_VALUES = {"duckdb": {"schema": "main"}, "athena": {"catalog": "awsdatacatalog"}}
_DATABASE_FILE = re.compile(r".*[/\\]|\.(duck)?db$")
_TABLE_IN_PATH = re.compile(r"\$?\{(object|model|table)\}")
_PRODUCTION = re.compile(r"(?<![a-z])(?<!non.)(?<!pre.)(prod(uction)?|prd|live)(?![a-z])")
_OTHER_STAGES = re.compile(r"(?<![a-z])(dev\w*|test\w*|stag\w+|qa|uat|sandbox|\w+prod)(?![a-z])")
_TYPED_FORMATS = ("parquet", "delta", "iceberg")


@dataclass(frozen=True)
class Site:
    """Where a contract's tables are. With no server, only their own names are known."""

    server: str = ""
    namespace: str | None = None
    prefix: tuple[str, ...] | None = None  # of a table's name, such as its database and schema
    path: str | None = None  # of files
    has_types: bool = True  # its columns' types are stored, and not guessed
    is_topic: bool = False

    @property
    def dialect(self) -> Dialect | None:
        return DIALECTS.get((self.namespace or "").partition(":")[0])

    def parts(self, table: str) -> tuple[str, ...] | None:
        """Its full name in SQL. A `physicalName` may have its own schema and database."""
        if self.path is not None:
            return ("dataset",)  # what a rule calls the files
        own = tuple(table.split("."))
        if self.prefix is None:
            return own if len(own) > 2 else None
        return (*self.prefix[: max(len(self.prefix) + 1 - len(own), 0)], *own)

    def dataset(self, table: str) -> str:
        parts = (table,) if self.is_topic else self.parts(table)
        name = ".".join(parts or (table,))
        if self.path is not None:
            name = _TABLE_IN_PATH.sub(lambda _: table, self.path)
        located = locate("", name)
        if not (located and is_text(name)) or Pattern(located.name.name).is_glob:
            raise UnusableError("its name would be read as a glob or a variable")
        return located.name.name if parts else f"*.{located.name.name}"


def sites_of(servers: Node, tables: int, chosen: str | None, namespace: str | None) -> list[Site]:
    """Raises UnusableError unless at least one is usable."""
    if not servers.items():
        return [Site(namespace=namespace)]
    sites, reasons = [], []
    for server in _wanted(servers.items(), chosen):
        server = server.about(server["server"].text())
        server.settle()
        try:
            sites.append(_site(server, tables, namespace))
        except UnusableError as reason:
            server.skip("server", str(reason))
            reasons.append(f"line {server.line}: {reason}")
    if not sites:
        raise UnusableError(f"no server is usable: {'; '.join(reasons)}")
    return list({(site.namespace, site.prefix, site.path): site for site in sites}.values())


def _wanted(servers: list[Node], chosen: str | None) -> list[Node]:
    """A deadline on a developer's copy would page for nothing."""
    names = [server["server"].text() for server in servers]
    if chosen is not None:
        wanted = [server for server in servers if server["server"].text() == chosen]
        if not wanted:
            raise UnusableError(f"it has no server {chosen!r}, only {', '.join(names)}")
    else:
        wanted = servers if len(servers) == 1 else list(filter(_may_be_production, servers))
        if not wanted:
            raise UnusableError(
                f"no server is for production: give --server, of {', '.join(names)}"
            )
    why = "--server names another" if chosen else "it is not for production: --server imports it"
    for server, name in zip(servers, names, strict=True):
        if not any(server is other for other in wanted):
            server.about(name).skip("server", why)
    return wanted


def _may_be_production(server: Node) -> bool:
    if environment := server["environment"].word():
        return _PRODUCTION.search(environment) is not None
    return _OTHER_STAGES.search(server["server"].word().replace("_", " ")) is None


def _site(server: Node, tables: int, namespace: str | None) -> Site:
    kind, name = server["type"].word(), server["server"].text()
    if kind in _PATH_KEYS:
        return _files(server, _value(server, _PATH_KEYS[kind]), tables, namespace)
    naming = _NAMINGS.get(kind) or _TOPICS.get(kind)
    keys = naming.prefix.split() if naming else [key for key in _ANY_PREFIX if server[key]]
    if namespace is None:
        if naming is None or not naming.namespace:
            raise UnusableError("its type does not give a namespace: name it with --namespace")
        namespace = _namespace(server, naming)
    if kind in _TOPICS:
        return Site(name, namespace, has_types=False, is_topic=True)
    prefix = [_value(server, key) for key in keys]
    if naming and "{database}" in naming.namespace:  # a file, whose database is named after it
        prefix[0] = _DATABASE_FILE.sub("", prefix[0])
    return Site(name, namespace, tuple(prefix) or None)


def _namespace(server: Node, naming: _Naming) -> str:
    def filled(field: re.Match[str]) -> str:
        if field[1] == "port" and naming.port and not server["port"]:
            return str(naming.port)
        value = _value(server, field[1], ", or else give --namespace")
        if "@" in value:
            raise UnusableError(f"its `{field[1]}` must not hold a login")
        return re.sub(r"^\w+://|/+$", "", value) if field[1] == "host" else value

    return re.sub(r"\{(\w+)\}", filled, naming.namespace)


def _value(server: Node, key: str, advice: str = "") -> str:
    value = server[key].text() or _USUAL_VALUES.get(server["type"].word(), {}).get(key, "")
    if not is_text(_TABLE_IN_PATH.sub("table", value)):
        raise UnusableError(f"it needs its `{key}` written out, with no variable{advice}")
    return value


def _files(server: Node, location: str, tables: int, namespace: str | None) -> Site:
    if bucket := re.fullmatch(r"s3[an]?://([^/@]+)/*(.*)", location):
        own, path = f"s3://{bucket[1]}", bucket[2]
    elif (path := location.removeprefix("file://")).startswith("/"):
        own = "file"
    else:
        raise UnusableError("events name files by a full path or an s3:// URL, and it has neither")
    # `orders/*/*.parquet` is the folder `orders`, but `orders-*.csv` is only a part of a folder.
    folder, star, rest = path.partition("*")
    if star and not (folder.endswith("/") and re.fullmatch(r"[*/]*(\.\w+)*", rest)):
        raise UnusableError("its path picks some of a folder's files, and a dataset is all of them")
    if tables > 1 and not _TABLE_IN_PATH.search(folder):
        raise UnusableError("it has one path for several tables: put {object} in it")
    has_types = server["format"].word() in _TYPED_FORMATS
    path = folder.rstrip("/") or "/"
    return Site(server["server"].text(), namespace or own, path=path, has_types=has_types)
