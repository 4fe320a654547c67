"""What differs in the SQL of a rule, from one warehouse to the next."""

from dataclasses import dataclass, replace

from sqlglot import exp
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers


@dataclass(frozen=True)
class Dialect:
    """`{}` is a column or a literal. The names of the others say what goes there."""

    sqlglot: str
    matches: str  # anywhere in the text, as ECMA-262 has it
    text: str = "cast({} as varchar)"
    exact_text: str = "{}"  # around `text`, so that case and trailing spaces count
    length: str = "length({})"
    time_column: str = "{}"
    date: str = "{}"
    timestamp: str = "{}"
    time: str = "{}"
    word_edge: str = r"\b"
    upper_names: bool = False  # it keeps unquoted names in capitals
    has_lookaround: bool = True
    suite_has_text: bool = True  # Great Expectations' patterns and lengths are exact on it

    def name(self, *parts: str) -> str:
        names = [exp.to_identifier(part) for part in parts]
        if self.upper_names:
            names = [normalize_identifiers(name, self.sqlglot) for name in names]
        return ".".join(name.sql(self.sqlglot, identify=True) for name in names)

    def string(self, text: str) -> str:
        return exp.Literal.string(text).sql(self.sqlglot)


_POSTGRES = Dialect("postgres", "{text} ~ {pattern}", "cast({} as text)", word_edge=r"\y")
_MYSQL = Dialect(
    "mysql",
    "{text} regexp concat('(?-i)', {pattern})",
    "cast({} as char)",
    exact_text="cast({} as binary)",
    length="char_length({})",
    suite_has_text=False,  # it would count bytes, and ignore case
)
_SQLITE = Dialect(
    "sqlite",
    "{text} regexp {pattern}",
    "cast({} as text)",
    time_column="julianday({})",
    date="julianday({})",
    timestamp="julianday({})",
    time="julianday({})",
)
# Their rules are in SQLite's SQL, and DuckDB runs them.
_FILES = replace(_SQLITE, has_lookaround=False)
# By the scheme of a namespace.
DIALECTS = {
    "postgres": _POSTGRES,
    "postgresql": _POSTGRES,
    "redshift": Dialect("redshift", "{text} ~ {pattern}", word_edge=r"\y", has_lookaround=False),
    "mysql": _MYSQL,
    "mariadb": _MYSQL,
    "sqlite": _SQLITE,
    "duckdb": Dialect("duckdb", "regexp_matches({text}, {pattern})", has_lookaround=False),
    "snowflake": Dialect(
        "snowflake", "regexp_count({text}, {pattern}) > 0", upper_names=True, has_lookaround=False
    ),
    "bigquery": Dialect(
        "bigquery", "regexp_contains({text}, {pattern})", "cast({} as string)", has_lookaround=False
    ),
    "databricks": Dialect("databricks", "{text} rlike {pattern}", "cast({} as string)"),
    "trino": Dialect(
        "trino",
        "regexp_like({text}, {pattern})",
        date="date {}",
        timestamp="timestamp {}",
        time="time {}",
    ),
    "file": _FILES,
    "s3": _FILES,
}
