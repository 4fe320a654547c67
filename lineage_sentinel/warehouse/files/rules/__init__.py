"""Rules on files are written in SQLite's SQL, and run in DuckDB with SQLite's meaning."""

from collections.abc import Collection
from functools import partial
from itertools import pairwise

from msgspec.structs import replace
from sqlglot import Dialect, TokenType, exp
from sqlglot.errors import ErrorLevel, ParseError, SqlglotError
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, traverse_scope
from sqlglot.schema import MappingSchema

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.measurements import RuleTask
from lineage_sentinel.warehouse.failures import cause_of
from lineage_sentinel.warehouse.files.rules import kinds, times
from lineage_sentinel.warehouse.files.rules.kinds import Kind, as_number, convert
from lineage_sentinel.warehouse.files.rules.operators import spell_out_totals, translate_node
from lineage_sentinel.warehouse.files.scratch import Scratch, identifier

_SQLITE = Dialect.get_or_raise("sqlite")
# To these it makes no difference whether text could be read as numbers.
_MATCHES = (exp.EQ, exp.NEQ, exp.In, exp.Like, exp.Is, exp.Count, exp.Length)


class RuleTranslator:
    def __init__(
        self, scratch: Scratch, table: str, in_queries: str, unclear: Collection[str]
    ) -> None:
        """`in_queries` is the view that a rule reads where it selects from `table`."""
        self._scratch, self._table, self._in_queries = scratch, table, in_queries
        self._unclear = unclear  # as in `FileRows`
        self._texts: dict[str, Kind] = {}
        described = scratch.run(f"describe {table}")
        self._columns = {_folded(name): (name, kind) for name, kind, *_ in described}
        for macro in (*kinds.MACROS, *times.MACROS):
            scratch.run(f"create macro {macro}")

    def translate(self, rule: RuleTask) -> RuleTask:
        """Raises UsageError for SQL that cannot be given the same meaning."""
        try:
            if rule.query:
                return replace(rule, query=_written(self._translated(_parsed(rule.query))))
            query = _parsed(f"select {rule.expression}")
            if not isinstance(query, exp.Select) or len(list(query.iter_expressions())) != 1:
                raise UsageError("it must be one aggregate, such as avg(amount)")
            [result] = self._translated(query.from_(self._table)).selects
            return replace(rule, expression=_written(result.unalias()))
        except ParseError as error:
            near = error.errors[0]["highlight"] if error.errors else ""
            raise UsageError(f"it is not valid in SQLite's SQL, near {near!r}") from None
        except SqlglotError as error:
            raise UsageError(f"it cannot be run on files: {cause_of(error)}") from None

    def _translated(self, query: exp.Query) -> exp.Query:
        self._mend_quotes(query)
        spell_out_totals(query)
        columns: dict[str, object] = {self._table: dict.fromkeys(self._columns, "unknown")}
        schema = MappingSchema(columns, normalize=False)
        qualify(query, dialect=_SQLITE, schema=schema, validate_qualify_columns=False)
        scopes = traverse_scope(query)  # the innermost first
        for scope in scopes:
            for node in reversed(list(scope.walk())):  # likewise
                if isinstance(node, exp.Column):
                    is_matched = isinstance(node.parent, _MATCHES)
                    convert(node, partial(self._column, scope, is_matched))
                else:
                    translate_node(node)
        for source in (source for scope in scopes for source in scope.sources.values()):
            if isinstance(source, exp.Table) and source.name == self._table:
                source.set("this", exp.to_identifier(self._in_queries))
        if isinstance(query, exp.Select) and len(query.selects) == 1:
            convert(query.selects[0].unalias(), as_number)
        return query

    def _column(self, scope: Scope | None, is_matched: bool, column: exp.Expr) -> exp.Expr:
        while scope and column.text("table") not in scope.sources:
            scope = scope.parent
        source = scope and scope.sources[column.text("table")]
        if isinstance(source, Scope) and isinstance(source.expression, exp.Query):
            named = (c for c in source.expression.selects if c.alias_or_name == column.name)
            return kinds.like(column, next(named, column))
        if isinstance(source, exp.Table) and column.name in self._columns:
            name, kind = self._columns[column.name]
            text = self._text_in(name) if kind == "VARCHAR" and not is_matched else Kind.TEXT
            column.meta["is_unclear"] = name in self._unclear
            return kinds.from_file(column, name, kind, text)
        return column

    def _text_in(self, name: str) -> Kind:
        """It takes a scan of that column."""
        if name not in self._texts:
            cell = identifier(name)
            [(is_digits, is_mixed)] = self._scratch.run(
                f"select bool_and(regexp_full_match({cell}, '-?[0-9]{{1,38}}')),"
                f" bool_or(sqlite_try_number({cell}) is not null) from {self._in_queries}"
            )
            self._texts[name] = Kind.DIGITS if is_digits else Kind.MIXED if is_mixed else Kind.TEXT
        return self._texts[name]

    def _mend_quotes(self, query: exp.Query) -> None:
        """SQLite takes "paid" for text if no column has that name. That is kept only where it is
        what something is compared with, so that a column that has gone is still an error."""
        known = self._columns.keys() | {_folded(alias.alias) for alias in query.find_all(exp.Alias)}
        for column in list(query.find_all(exp.Column)):
            is_unknown = not column.table and _folded(column.name) not in known
            is_compared = isinstance(column.parent, exp.EQ | exp.NEQ | exp.In | exp.Like)
            if is_unknown and is_compared and column.arg_key != "this" and column.this.quoted:
                column.replace(exp.Literal.string(column.name))


def _parsed(sql: str) -> exp.Query:
    tokens = _SQLITE.tokenize(sql)
    for token, following in pairwise(tokens):
        # Under another name, sqlglot leaves their arguments as they are.
        if token.text.lower() in times.FUNCTIONS and following.token_type is TokenType.L_PAREN:
            token.token_type, token.text = TokenType.VAR, times.PREFIX + token.text.lower()
    parsed = _SQLITE.parser().parse(tokens, sql)
    statements = [found for found in parsed if found and not isinstance(found, exp.Semicolon)]
    if len(statements) != 1:
        raise UsageError("it must be one statement")
    if not isinstance(query := statements[0].unnest(), exp.Query):
        raise UsageError("it must be a query, such as select count(*) from dataset")
    return query


def _written(sql: exp.Expr) -> str:
    return sql.sql("duckdb", comments=False, unsupported_level=ErrorLevel.RAISE)


def _folded(name: str) -> str:
    return _SQLITE.normalize_identifier(exp.to_identifier(name)).name
