"""`quality`: the library's metrics, SQL, and rules for Great Expectations."""

import re
from contextlib import suppress

import sqlglot

from lineage_sentinel.onboarding.imported_files import is_text
from lineage_sentinel.onboarding.odcs import values
from lineage_sentinel.onboarding.odcs.contract import Column, Table
from lineage_sentinel.onboarding.odcs.draft import TableDraft
from lineage_sentinel.onboarding.odcs.expectations import expectation_of, is_for_gx
from lineage_sentinel.onboarding.odcs.limits import Limits, limits_of, only_warns
from lineage_sentinel.onboarding.odcs.nodes import Node, UnusableError

_NAMES_IN_3_0 = {"duplicatecount": "duplicatevalues", "validvalues": "invalidvalues"}
_OF_A_COLUMN = ("nullvalues", "missingvalues", "invalidvalues")
_UNITS = {"": False, "rows": False, "row": False, "percent": True, "%": True}
_PLACEHOLDER = re.compile(
    r"""(?P<dot>\.)?(?P<quote>["'`]?)\$?\{(?P<name>object|table|property|column)\}(?P=quote)"""
)


def add_quality(draft: TableDraft) -> None:
    for node, column in draft.table.levels:
        with node["quality"].attempt("quality rule"):
            for rule in node["quality"].items():
                with rule.attempt("quality rule"):
                    _add_rule(draft, column, rule)


def has_expectation(table: Table) -> bool:
    for node, _ in table.levels:
        with suppress(UnusableError):  # it is listed when its turn comes
            if any(map(is_for_gx, node["quality"].items())):
                return True
    return False


def _add_rule(draft: TableDraft, column: Column | None, rule: Node) -> None:
    kind = rule["type"].word() or _implied_type(rule)
    if kind == "library" and (rule["metric"] or rule["rule"]):
        _add_metric(draft, column, rule)
    elif kind == "sql":
        sql = _filled_in(draft, column, rule["query"].text())
        rule["unit"]  # whatever it is, the query gives its number in it
        name = _name(rule, f"{column.name} query" if column else "query")
        draft.query(name, sql, limits_of(rule, is_count=False))
    elif kind == "custom":
        draft.expect(expectation_of(rule, column), warns=only_warns(rule))
    else:
        raise UnusableError("it is prose, or has no `metric`, `query` or `engine` to run")
    if schedule := rule["schedule"] or rule["scheduler"]:
        rule["scheduler"].settle()
        schedule.skip("schedule", "its rule runs on each write instead")


def _implied_type(rule: Node) -> str:
    return "sql" if rule["query"] else "custom" if rule["engine"] else "library"


def _name(rule: Node, otherwise: str) -> str:
    """It is what a page calls the rule."""
    given = rule["name"].text() or rule["id"].text()
    return given if is_text(given) else otherwise


def _argument(rule: Node, key: str) -> Node:
    """3.0 has them beside `rule`, and 3.1 under `arguments`."""
    return rule["arguments"][key] or rule[key]


def _add_metric(draft: TableDraft, column: Column | None, rule: Node) -> None:
    stated = (rule["metric"] or rule["rule"]).word()
    metric, is_percent = _NAMES_IN_3_0.get(stated, stated), _UNITS.get(rule["unit"].word())
    if is_percent is None:
        raise rule["unit"].mistake("rows or percent")
    implied = Limits(high=0) if stated == "validvalues" else None
    if metric not in ("rowcount", "duplicatevalues", *_OF_A_COLUMN):
        raise UnusableError("its metric is not one of the standard's")
    limits = limits_of(rule, is_count=not is_percent, otherwise=implied)
    if metric == "rowcount":
        if is_percent:
            raise UnusableError("a row count is no percentage of anything")
        draft.aggregate(_name(rule, "row count"), "count(*)", limits)
    elif metric == "duplicatevalues":
        key = [draft.table.column(n.text()) for n in _argument(rule, "properties").one_or_more()]
        if not (key := key or ([column] if column else [])):
            raise UnusableError("on a table it needs `arguments.properties`")
        draft.unique(key, limits, is_percent=is_percent)
    elif column is None:
        raise UnusableError("its metric is of one column, and it is not under one")
    elif not (limits.allows_none and _add_without_sql(draft, column, rule, metric, limits)):
        name = _name(rule, f"{column.name} {metric.removesuffix('values')} values")
        fault = _fault(draft, column, rule, metric)
        draft.count(name, column, fault, limits, is_percent=is_percent)


def _add_without_sql(
    draft: TableDraft, column: Column, rule: Node, metric: str, limits: Limits
) -> bool:
    """Whether a check that names the column can keep it. Those are traced to a root better."""
    draft.check_measurable()
    if not draft.is_in_window(column) or metric == "missingvalues":
        return False
    if metric == "nullvalues":
        if limits.warns:
            draft.expect_of(column, {"type": "expect_column_values_to_not_be_null"}, warns=True)
        else:
            draft.require(column)
        return True
    valid, pattern = _argument(rule, "validValues"), _argument(rule, "pattern")
    if pattern and not valid and (match := values.match_expectation(draft, column, pattern)):
        draft.expect_of(column, match, warns=limits.warns)
        return True
    return bool(valid) and not pattern and _add_allowed(draft, column, valid, limits)


def _add_allowed(draft: TableDraft, column: Column, valid: Node, limits: Limits) -> bool:
    texts, kind = values.listed_texts(valid), values.kind_of(column)
    if not texts or kind == "boolean":
        return False
    # A project file has no empty value, and trims the rest.
    are_plain = all(is_text(text) and text == text.strip() for text in texts)
    stated = draft.entry.get("schema", {}).get("values", {})
    if are_plain and not limits.warns and stated.get(column.name, texts) == texts:
        draft.entry["schema"]["values"] = stated | {column.name: texts}
    elif kind == "text" and values.suite_reads_text(draft, column):
        in_set = {"type": "expect_column_values_to_be_in_set", "kwargs": {"value_set": texts}}
        draft.expect_of(column, in_set, warns=limits.warns)
    else:
        return False
    return True


def _fault(draft: TableDraft, column: Column, rule: Node, metric: str) -> str:
    """What is true of each row that the metric counts. A null is missing, and never invalid."""
    is_null = f"{draft.column_sql(column)} is null"
    if values.kind_of(column) == "number":  # NaN is missing, as it is to `required`
        is_null = (
            f"({is_null} or lower({draft.dialect.text.format(draft.column_sql(column))}) = 'nan')"
        )
    if metric == "nullvalues":
        return is_null
    if metric == "missingvalues":
        missing = _argument(rule, "missingValues")
        listed = values.is_listed(draft, column, missing)
        return listed if all(missing.items()) else f"{is_null} or {listed}"
    faults = []
    if valid := _argument(rule, "validValues"):
        faults.append(f"not ({values.is_listed(draft, column, valid)})")
    if pattern := _argument(rule, "pattern"):
        faults.append(f"not {values.matches(draft, column, pattern)}")
    if not faults:
        raise UnusableError("it has neither `validValues` nor a `pattern`")
    return " or ".join(faults)


def _filled_in(draft: TableDraft, column: Column | None, query: str) -> str:
    def filled(found: re.Match[str]) -> str:
        named = draft.table if found["name"] in ("object", "table") else column
        if named is None:
            raise UnusableError("its query names {property}, and it is not under one")
        if found["quote"] == "'":
            return (found["dot"] or "") + draft.dialect.string(named.name)
        if named is draft.table and not found["dot"]:
            return draft.table_sql
        return (found["dot"] or "") + draft.dialect.name(named.name)

    sql = _PLACEHOLDER.sub(filled, query).rstrip("; \t\r\n")
    if not sql:
        raise UnusableError("it has no `query`")
    dialect = draft.site.dialect
    try:
        tokens = sqlglot.tokenize(sql, dialect.sqlglot if dialect else None)
    except sqlglot.errors.TokenError:
        raise UnusableError("its query has a quote or a comment that is never closed") from None
    words = [token.token_type for token in tokens]
    kinds = sqlglot.TokenType
    if not words or words[0] not in (kinds.SELECT, kinds.WITH, kinds.L_PAREN, kinds.FROM):
        raise UnusableError("its query is not a SELECT")
    if kinds.SEMICOLON in words[:-1]:
        raise UnusableError("its query is several statements")
    return sql[: tokens[-1].start] if words[-1] is kinds.SEMICOLON else sql
