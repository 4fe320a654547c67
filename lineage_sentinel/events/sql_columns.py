"""Follows each column of a parsed query back to the tables that it reads.

No table's columns are known, so a bare name in a join counts for every table that may have it.
What cannot be followed makes the result incomplete. It never makes it smaller.
"""

from collections import ChainMap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from sqlglot import exp

from lineage_sentinel.model.column_use import EVERY_COLUMN

Source = tuple[str, str]  # a table as the query spells it, and a column in lower case
_MOST_LINKS = 500_000  # followed in one query

# Each reads columns that it does not name, or gives them other names.
_OPAQUE = (exp.Columns, exp.PositionalColumn, exp.Pivot, exp.MatchRecognize, exp.QueryTransform)
# In a list of selected columns, each may change the number of rows. So may an unknown function.
_MULTIPLYING = (exp.UDTF, exp.Explode, exp.GenerateSeries, exp.Inline, exp.Anonymous)
_FOLLOWED_APART = ("with_", "expressions", "from_", "joins", "laterals", "into")
_HARMLESS = (exp.TruncateTable, exp.Drop, exp.Transaction, exp.Commit, exp.Analyze, exp.Grant)


class TooManyLinksError(Exception):
    pass


@dataclass
class Relation:
    """A table, a CTE or a subquery, as a query sees it."""

    columns: list[tuple[str, set[Source]]] = field(default_factory=list)
    copied: set[str] = field(default_factory=set)  # tables whose every column it also has

    def named(self, name: str) -> list[set[Source]]:
        return [sources for column, sources in self.columns if column == name]

    def everything(self) -> set[Source]:
        whole = {(table, EVERY_COLUMN) for table in self.copied}
        return whole.union(*(sources for _, sources in self.columns))


class _Scope(NamedTuple):
    ctes: ChainMap[str, Relation]
    relations: list[tuple[str, Relation]]  # by alias
    selected: Relation  # most warehouses let later clauses use these names
    outer: "_Scope | None"

    def outwards(self) -> Iterator["_Scope"]:
        scope: _Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.outer

    def inner(self) -> "_Scope":
        return _Scope(self.ctes.new_child(), [], Relation(), self)


class ColumnTracer:
    def __init__(self) -> None:
        self.result = Relation()
        self.tables: set[str] = set()
        self.shaping: set[Source] = set()  # they decide which rows there are
        self.join_keys: set[Source] = set()
        self.mentioned: set[Source] = set()
        self.is_complete = True
        self._links = 0
        self._followed: set[int] = set()

    def trace(self, statements: list[exp.Expr]) -> None:
        filling = [statement for statement in statements if not _reads_no_rows(statement)]
        self.is_complete = len(filling) == 1
        for statement in filling:
            self._statement(statement)

    def _statement(self, statement: exp.Expr) -> None:
        scope, query = _Scope(ChainMap(), [], Relation(), None), statement
        if isinstance(statement, exp.Insert | exp.Create) and statement.expression:
            self._define_ctes(statement, scope)
            query = statement.expression
        self.result = self._query(query, scope)
        if query is not statement:
            self._name_target(statement)
        nodes = query.find_all(exp.Column, exp.Table, *_OPAQUE)
        if any(id(node) not in self._followed for node in nodes):
            self.is_complete = False

    def _name_target(self, statement: exp.Expr) -> None:
        target = statement.this
        names = [column.name for column in target.expressions]
        is_by_name = isinstance(statement, exp.Create) and not names
        is_listed = len(names) == len(self.result.columns) and not self.result.copied
        if statement.args.get("conflict") or not (is_by_name or is_listed):
            self.shaping |= self.result.everything()  # which lands in which column is not said
            self.result = Relation()
        else:
            self.result = self._renamed(self.result, names)

    def _query(self, query: exp.Expr, outer: _Scope) -> Relation:
        scope = outer.inner()
        self._define_ctes(query, scope)
        if isinstance(query, exp.Select):
            return self._select(query, scope)
        if isinstance(query, exp.SetOperation):
            relation = self._combined(query, scope)
        elif isinstance(query, exp.Subquery):
            relation = self._query(query.this, scope)
        else:
            self.is_complete &= isinstance(query, exp.Values)
            self.shaping |= self._sources(query, scope) if self.is_complete else set()
            return Relation()
        if order := query.args.get("order"):
            scope.relations.append(("", relation))
            self._shape(order, scope._replace(selected=relation))
        return relation

    def _define_ctes(self, query: exp.Expr, scope: _Scope) -> None:
        clause = query.args.get("with_")
        for cte in clause.expressions if clause else ():
            name = cte.alias.lower()
            if clause and clause.args.get("recursive"):
                self.is_complete = False
                scope.ctes[name] = Relation()
            scope.ctes[name] = self._renamed(self._query(cte.this, scope), cte.alias_column_names)

    def _combined(self, query: exp.SetOperation, scope: _Scope) -> Relation:
        left, right = self._query(query.this, scope), self._query(query.expression, scope)
        if query.args.get("distinct") or not isinstance(query, exp.Union):
            self.shaping |= left.everything() | right.everything()
        is_aligned = len(left.columns) == len(right.columns) and not (left.copied or right.copied)
        if not is_aligned or query.args.get("by_name"):
            self.is_complete = False
            return Relation(left.columns + right.columns, left.copied | right.copied)
        pairs = zip(left.columns, right.columns, strict=True)
        return Relation([(name, self._counted(a | b)) for (name, a), (_, b) in pairs])

    def _select(self, select: exp.Select, scope: _Scope) -> Relation:
        if source := select.args.get("from_"):
            self._add_source(source.this, scope)
        self._add_joins(select, scope)
        for lateral in select.args.get("laterals") or ():
            self._add_source(lateral, scope)
        for column in select.expressions:
            self._add_column(column, scope)
        for key, value in select.args.items():
            for clause in value if isinstance(value, list) else [value]:
                if key not in _FOLLOWED_APART and isinstance(clause, exp.Expr):
                    self._shape(clause, scope)
        if where := select.args.get("where"):
            self._note_join_keys(where, scope)
        return scope.selected

    def _add_source(self, source: exp.Expr, scope: _Scope) -> None:
        inner = source.this
        if isinstance(source, exp.Table) and isinstance(inner, exp.Identifier):
            relation = self._table(source, scope)
        elif isinstance(source, exp.Subquery) and isinstance(inner, exp.Table):
            self._add_source(inner, scope)  # joins in brackets
            self.is_complete &= not source.alias
            relation = Relation()
        elif isinstance(source, exp.Subquery):
            relation = self._query(inner, scope)
        else:  # a function, VALUES or LATERAL: its rows come from its arguments
            self._followed.add(id(source))
            self.shaping |= self._sources(source, scope)
            scope.relations.append((source.alias.lower(), Relation()))
            return
        relation = self._renamed(relation, source.alias_column_names)
        scope.relations.append((source.alias_or_name.lower(), relation))
        self._add_joins(source, scope)

    def _table(self, table: exp.Table, scope: _Scope) -> Relation:
        self._followed.add(id(table))
        if not table.db and table.name.lower() in scope.ctes:
            return scope.ctes[table.name.lower()]
        self.tables.add(table_name(table))
        return Relation(copied={table_name(table)})

    def _add_joins(self, node: exp.Expr, scope: _Scope) -> None:
        for join in node.args.get("joins") or ():
            self._add_source(join.this, scope)
            keys: set[Source] = set()
            for condition in filter(None, map(join.args.get, ("on", "match_condition"))):
                keys |= self._sources(condition, scope)
            for column in join.args.get("using") or ():
                self._followed.add(id(column))
                for _, relation in scope.relations:
                    keys |= self._column_of([relation], column.name.lower())
            self.join_keys |= keys
            self.shaping |= keys
            if join.method == "NATURAL":
                self.shaping |= self._whole_row(scope)

    def _note_join_keys(self, where: exp.Expr, scope: _Scope) -> None:
        """A join may have its condition in WHERE, as `a.id = b.id`."""
        for equal in where.walk(prune=lambda node: isinstance(node, exp.Query)):
            if isinstance(equal, exp.EQ):
                sides = (equal.this.find(exp.Column), equal.expression.find(exp.Column))
                if all(sides) and sides[0].table != sides[1].table and not equal.find(exp.Query):
                    self.join_keys |= self._sources(equal, scope)

    def _add_column(self, column: exp.Expr, scope: _Scope) -> None:
        star = column.this if isinstance(column, exp.Column) else column
        if not isinstance(star, exp.Star):
            sources = self._sources(column, scope)
            scope.selected.columns.append((column.output_name.lower(), sources))
            if column.find(*_MULTIPLYING):
                self.shaping |= sources
            return
        self._followed.add(id(column))
        wanted = column.text("table").lower()
        relations = [relation for alias, relation in scope.relations if wanted in ("", alias)]
        self.is_complete &= bool(relations) and not any(star.args.values())  # as with REPLACE
        for relation in relations:
            scope.selected.columns += relation.columns
            scope.selected.copied |= relation.copied
            self._count(len(relation.columns))

    def _shape(self, clause: exp.Expr, scope: _Scope) -> None:
        """WHERE, GROUP BY, HAVING, QUALIFY, WINDOW, ORDER BY, DISTINCT and the like."""
        self.shaping |= self._sources(clause, scope)
        selected = scope.selected
        is_distinct = isinstance(clause, exp.Distinct) and not clause.args.get("on")
        if is_distinct or clause.args.get("all"):
            self.shaping |= selected.everything()
        elif isinstance(clause, exp.Group | exp.Order | exp.Distinct):
            for literal in clause.find_all(exp.Literal, exp.Var):
                if literal.is_int and not isinstance(literal.parent, exp.Func | exp.Binary):
                    self.shaping |= _at_position(selected, int(literal.name))
                elif literal.name.upper() == "ALL":
                    self.shaping |= selected.everything()

    def _sources(self, expression: exp.Expr, scope: _Scope) -> set[Source]:
        """All that an expression reads."""
        found: set[Source] = set()
        for node in expression.walk(prune=lambda node: isinstance(node, exp.Query | exp.Column)):
            if isinstance(node, exp.Query):
                relation = self._query(node, scope)
                if not isinstance(node.parent, exp.Exists):
                    found |= relation.everything()
            elif isinstance(node, exp.Column):
                self._followed.add(id(node))
                found |= self._resolve([part.name.lower() for part in node.parts], scope)
            elif isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count):
                found |= self._whole_row(scope)
            elif _is_indirect_name(node):
                self.is_complete = False
        self.mentioned |= found
        return self._counted(found)

    def _resolve(self, parts: list[str], scope: _Scope) -> set[Source]:
        """`parts` are those of `schema.table.column.field`, of which only the column is certain."""
        for level in scope.outwards():
            for alias, name in pairwise(parts):
                if relations := [known for called, known in level.relations if called == alias]:
                    return self._column_of(relations, name)
        name = parts[0]
        found: set[Source] = set().union(*scope.selected.named(name))
        if name == "all":  # GROUP BY ALL, where the dialect takes it for a name
            found |= scope.selected.everything()
        for level in scope.outwards():
            for alias, relation in level.relations:
                found |= relation.everything() if alias == name else set()  # a row as a value
            relations = [relation for _, relation in level.relations]
            found |= self._column_of(relations, name)
            if any(relation.named(name) for relation in relations):
                break
        return found

    def _column_of(self, relations: list[Relation], name: str) -> set[Source]:
        self._count(sum(1 + len(relation.columns) // 20 for relation in relations))
        if name == EVERY_COLUMN:
            return set().union(*(relation.everything() for relation in relations))
        if listed := [sources for relation in relations for sources in relation.named(name)]:
            return set().union(*listed)
        return {(table, name) for relation in relations for table in relation.copied}

    def _whole_row(self, scope: _Scope) -> set[Source]:
        return self._column_of([relation for _, relation in scope.relations], EVERY_COLUMN)

    def _renamed(self, relation: Relation, names: list[str]) -> Relation:
        """By position, as in `t (a, b)`."""
        if not names:
            return relation
        self.is_complete &= not relation.copied
        pairs = zip(names, relation.columns, strict=False)
        renamed = [(name.lower(), sources) for name, (_, sources) in pairs]
        return Relation(renamed + relation.columns[len(names) :], relation.copied)

    def _counted(self, sources: set[Source]) -> set[Source]:
        self._count(len(sources))
        return sources

    def _count(self, links: int) -> None:
        self._links += links
        if self._links > _MOST_LINKS:
            raise TooManyLinksError


def table_name(table: exp.Table) -> str:
    return ".".join(part.name for part in table.parts)


def tables_read(node: exp.Expr, ctes: Iterable[str]) -> list[str]:
    """In the order of the text, without CTEs, functions and the table that is written."""
    known = set(ctes)
    names = (
        table_name(table)
        for table in node.find_all(exp.Table, bfs=False)
        if isinstance(table.this, exp.Identifier)
        and not isinstance(table.parent, exp.Insert | exp.Create | exp.Schema | exp.Into)
    )
    return list(dict.fromkeys(name for name in names if name.lower() not in known))


def _reads_no_rows(statement: exp.Expr) -> bool:
    if isinstance(statement, exp.Delete):
        return len(list(statement.find_all(exp.Table))) == 1
    if isinstance(statement, exp.Create):
        return not (statement.expression or statement.args.get("clone"))
    if isinstance(statement, exp.Set | exp.Use):
        return not statement.find(exp.Query)
    return isinstance(statement, _HARMLESS)


def _at_position(selected: Relation, position: int) -> set[Source]:
    if selected.copied or not 0 < position <= len(selected.columns):
        return selected.everything()
    return selected.columns[position - 1][1]


def _is_indirect_name(node: exp.Expr) -> bool:
    """Snowflake's `$1`, IDENTIFIER('x') and TABLE('t')."""
    if isinstance(node, exp.Parameter):
        return node.name.isdecimal()
    if isinstance(node, exp.TableFromRows):
        return not isinstance(node.this, exp.Func)
    is_function = isinstance(node, exp.Anonymous) and node.name.lower() == "identifier"
    return is_function or node.key == "dynamicidentifier"
