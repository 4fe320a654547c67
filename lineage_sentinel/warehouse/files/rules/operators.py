"""SQLite's operators and functions, where DuckDB's of the same name would differ."""

import re
from collections.abc import Callable
from string import ascii_lowercase, ascii_uppercase

from sqlglot import exp

from lineage_sentinel.warehouse.files.rules import times
from lineage_sentinel.warehouse.files.rules.kinds import (
    NUMERIC,
    TEXTUAL,
    Kind,
    as_number,
    as_text,
    call,
    cast,
    convert,
    kind_of,
    noted,
)

_NUMBER = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*")
_OF_NUMBERS = (
    *(exp.Add, exp.Sub, exp.Mul, exp.Neg, exp.Abs, exp.Sign, exp.Ceil, exp.Floor, exp.Trunc),
    *(exp.Pow, exp.Exp, exp.BitwiseAnd, exp.BitwiseOr),
    *(exp.BitwiseLeftShift, exp.BitwiseRightShift, exp.Sum, exp.Avg),
)
_TEXT_TO_TEXT = (exp.DPipe, exp.Trim, exp.Replace)
_TEXT_TO_NUMBER = (exp.Length, exp.StrPosition, exp.Unicode)
_EQUALITIES = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In)
_ORDERINGS = (exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between)
_PICK_A_ROW = (exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue, exp.NthValue)
_COUNTS = (exp.Count, exp.RowNumber, exp.Rank, exp.DenseRank, exp.Ntile)

Change = Callable[[exp.Expr], exp.Expr]


def translate_node(node: exp.Expr) -> None:
    """In place. What is below it must have been translated already."""
    is_branch = isinstance(node, exp.If) and isinstance(node.parent, exp.Case)
    change = next((change for types, change in _CHANGES if isinstance(node, types)), None)
    if change and not is_branch:
        convert(node, change)


def spell_out_totals(query: exp.Query) -> None:
    """total() is a sum() that gives a float, and 0 for no rows."""
    for node in list(query.find_all(exp.Anonymous)):
        if node.name.lower() == "total" and len(node.expressions) == 1:
            whole = convert(node, lambda total: exp.Sum(this=total.expressions[0]))
            while isinstance(whole.parent, exp.Filter | exp.Window) and whole.arg_key == "this":
                whole = whole.parent
            convert(whole, _or_zero)


def _or_zero(node: exp.Expr) -> exp.Expr:
    return cast(exp.Coalesce(this=node, expressions=[exp.Literal.number(0)]), "double")


def _operands(node: exp.Expr) -> list[exp.Expr]:
    operands = list(node.iter_expressions())
    if operands and isinstance(operands[0], exp.Distinct):
        return _operands(operands[0])
    return operands


def _taking(change: Change, gives: Kind) -> Change:
    def translate(node: exp.Expr) -> exp.Expr:
        for operand in _operands(node):
            convert(operand, change)
        return noted(node, gives)

    return translate


def _as_wide_number(node: exp.Expr) -> exp.Expr:
    """In DuckDB, 86400 * 36500 would overflow."""
    return noted(cast(node, "bigint"), Kind.NUMBER) if node.is_int else as_number(node)


def _literal(node: exp.Expr) -> exp.Expr:
    is_float = node.is_number and not node.is_int
    return noted(cast(node, "double"), Kind.NUMBER) if is_float else node


def _division(node: exp.Expr) -> exp.Expr:
    """DuckDB's // rounds only whole numbers, and gives null for a zero."""
    dividend, divisor = map(as_number, _operands(node))
    return noted(exp.IntDiv(this=dividend, expression=divisor), Kind.NUMBER)


def _defined_where(is_defined: type[exp.Binary]) -> Change:
    """Of a function that DuckDB refuses for some numbers, and SQLite answers with null."""

    def guarded(operand: exp.Expr) -> exp.Expr:
        number = as_number(operand)
        test = is_defined(this=number.copy(), expression=exp.Literal.number(0))
        return exp.If(this=test, true=number)

    return _taking(guarded, Kind.NUMBER)


def _as_whole(node: exp.Expr) -> exp.Expr:
    return noted(cast(call("trunc", as_number(node)), "hugeint"), Kind.NUMBER)


def _as_float(node: exp.Expr) -> exp.Expr:
    return noted(cast(as_number(node), "double"), Kind.NUMBER)


def _cast(node: exp.Expr) -> exp.Expr:
    to = node.args["to"]
    if to.is_type(*exp.DataType.INTEGER_TYPES):
        return _as_whole(node.this)
    if to.is_type(*exp.DataType.TEXT_TYPES):
        return noted(as_text(node.this), Kind.TEXT)
    if to.is_type(*exp.DataType.FLOAT_TYPES):
        return _as_float(node.this)
    return node if to.is_type("varbinary", "blob") else as_number(exp.paren(node.this, copy=False))


def _of_first(change: Change, gives: Kind) -> Change:
    def translate(node: exp.Expr) -> exp.Expr:
        first, *rest = _operands(node)
        convert(first, change)
        for operand in rest:
            if kind_of(operand) is Kind.NUMBER:
                convert(operand, lambda number: cast(number, "integer"))
        return noted(node, gives)

    return translate


def _like(node: exp.Expr) -> exp.Expr:
    return _taking(_in_one_case, Kind.TRUTH)(node)


def _in_one_case(node: exp.Expr, is_upper: bool = False) -> exp.Expr:
    """SQLite changes the case of ASCII letters only."""
    letters = (ascii_lowercase, ascii_uppercase) if is_upper else (ascii_uppercase, ascii_lowercase)
    return noted(call("translate", as_text(node), *map(exp.Literal.string, letters)), Kind.TEXT)


def _in_order(node: exp.Expr) -> exp.Expr:
    """Of min(), max() and ORDER BY."""
    if kind_of(operand := _operands(node)[0]) in (Kind.MIXED, Kind.DIGITS, Kind.TRUTH):
        operand = convert(operand, as_number)
    return noted(node, kind_of(operand))


def _made_alike(operands: list[exp.Expr], is_ordered: bool) -> Kind:
    """Numbers if any is one, unless a word is among them. Returns what they now are."""
    kinds = {kind_of(operand) for operand in operands}
    has_word = any(o.is_string and not _NUMBER.fullmatch(o.name) for o in operands)
    is_numeric = kinds.intersection(NUMERIC) or (is_ordered and kinds & {Kind.MIXED, Kind.DIGITS})
    if is_numeric and not has_word:
        change, kind = as_number, Kind.NUMBER
    elif kinds.intersection(TEXTUAL):
        change, kind = as_text, Kind.MIXED if Kind.MIXED in kinds else Kind.TEXT
    else:
        return kinds.pop() if len(kinds) == 1 else Kind.UNKNOWN
    for operand in operands:
        convert(operand, change)
    return kind


def _comparison(node: exp.Expr) -> exp.Expr:
    operands = _operands(node)
    if isinstance(query := node.args.get("query"), exp.Subquery):
        operands = [node.this, *(selected.unalias() for selected in query.selects[:1])]
    kinds = set(map(kind_of, operands))
    has_time = kinds & {Kind.TIME, Kind.EDGE}
    is_text = _made_alike(operands, isinstance(node, _ORDERINGS)) in TEXTUAL
    if not (has_time and is_text) or query:
        return node
    # As text, 05:00 after a T would come later than 10:00 after a space.
    as_times = node.copy()
    for operand in _operands(as_times):
        convert(operand, times.parsed if Kind.EDGE in kinds else times.in_order)
    return noted(call("coalesce", as_times, node), Kind.TRUTH)


def _one_of(node: exp.Expr) -> exp.Expr:
    is_ordered = isinstance(node, exp.Greatest | exp.Least)
    return noted(node, _made_alike(_operands(node), is_ordered))


def _null_if(node: exp.Expr) -> exp.Expr:
    """It gives its first argument, whatever the second is."""
    value, is_same = node.this.copy(), _comparison(exp.EQ(**node.args))
    return noted(exp.If(this=is_same, true=exp.Null(), false=value), kind_of(value))


def _case(node: exp.Expr) -> exp.Expr:
    branches = node.args.get("ifs") or [node]
    if isinstance(node, exp.Case) and node.this:
        _made_alike([node.this, *(branch.this for branch in branches)], is_ordered=False)
    otherwise = node.args.get("default") or node.args.get("false")
    results = [branch.args["true"] for branch in branches] + ([otherwise] if otherwise else [])
    return noted(node, _made_alike(results, is_ordered=False))


def _by_name(node: exp.Expr) -> exp.Expr:
    name = node.name.lower()
    if name.startswith(times.PREFIX):
        return times.translated(name.removeprefix(times.PREFIX), node.expressions)
    return noted(node, Kind.TEXT) if name == "printf" else node


def _now(function: str) -> Change:
    return lambda _: times.translated(function, [])


_CHANGES: list[tuple[type[exp.Expr] | tuple[type[exp.Expr], ...], Change]] = [
    (exp.Literal, _literal),
    (exp.Placeholder, lambda node: noted(exp.Var(this=f":{node.name}"), Kind.EDGE)),
    (_OF_NUMBERS, _taking(_as_wide_number, Kind.NUMBER)),
    (exp.Div, _division),
    ((exp.Ln, exp.Log), _defined_where(exp.GT)),
    (exp.Sqrt, _defined_where(exp.GTE)),
    (exp.Mod, _taking(_as_whole, Kind.NUMBER)),
    (exp.Round, _of_first(_as_float, Kind.NUMBER)),
    (_COUNTS, lambda node: noted(node, Kind.NUMBER)),
    (exp.Cast, _cast),
    (_TEXT_TO_TEXT, _taking(as_text, Kind.TEXT)),
    (_TEXT_TO_NUMBER, _taking(as_text, Kind.NUMBER)),
    ((exp.Substring, exp.GroupConcat), _of_first(as_text, Kind.TEXT)),
    (exp.JSONExtractScalar, lambda node: noted(node, Kind.TEXT)),
    (exp.Typeof, lambda node: noted(call("sqlite_typeof", node.this), Kind.TEXT)),
    (exp.Glob, _taking(as_text, Kind.TRUTH)),
    (exp.Like, _like),
    (exp.Lower, lambda node: _in_one_case(node.this)),
    (exp.Upper, lambda node: _in_one_case(node.this, is_upper=True)),
    ((exp.Max, exp.Min, exp.Ordered), _in_order),
    (_PICK_A_ROW, lambda node: noted(node, kind_of(node.this))),
    (_EQUALITIES + _ORDERINGS, _comparison),
    ((exp.Coalesce, exp.Greatest, exp.Least), _one_of),
    (exp.Nullif, _null_if),
    ((exp.Case, exp.If), _case),
    (exp.CurrentDate, _now("date")),
    (exp.CurrentTime, _now("time")),
    (exp.CurrentTimestamp, _now("datetime")),
    (exp.Anonymous, _by_name),
]
