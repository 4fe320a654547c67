"""Small tables full of awkward cells, and suites whose bounds lie on or beside those cells."""

import random

import sqlalchemy as sa

from tests.support.warehouses import expect

DAYS = ["2026-03-01", "2026-03-02", "2026-03-03"]
WORDS = ["usd", "USD", "usd ", "eur", "é", "", " ", "a\nb", "ab\n", "it's", "50%", "12", "x@y.io"]
CELLS = {
    "id": range(1000),
    "n": [-3, 0, 1, 2, 3, 10, 2**31 + 5, 2**53 + 1],
    "price": [-1.5, 0, 0.1, 0.2, 0.3, 1, 2.5, 99.99],
    "ratio": [-0.0, 0.0, 0.1, 0.2, 0.30000000000000004, 1e-9, 1e16, -1e16],
    "small": [0.1, 0.5, 1.1, 2.0],
    "word": WORDS,
    "Code": WORDS,
    "flag": [True, False],
    "day": DAYS,
    "seen": ["2026-03-01 00:00:00", "2026-03-02 10:30:00", "2026-03-03 00:00:00"],
}
TYPES = {
    "id": "integer",
    "n": "bigint",
    "price": "decimal(10, 2)",
    "ratio": "double precision",
    "small": "float4",
    "word": "varchar(20)",
    "Code": "varchar(20)",
    "flag": "boolean",
    "day": "date",
    "seen": "timestamp null",
}
NUMBERS, TEXTS = ["id", "n", "price", "ratio", "small"], ["word", "Code"]
# What each database has beyond the others: a collation that ignores case, and odd numbers.
CASE_BLIND = {
    "sqlite": "nocase",
    "duckdb": "nocase",
    "postgresql": '"C"',
    "mysql": "utf8mb4_general_ci",
}
NOT_FINITE = ["NaN", "Infinity", "-Infinity"]
ODD_CELLS = {
    "sqlite": {"n": ["n/a", 1.5], "ratio": ["NaN"]},
    "duckdb": {"ratio": NOT_FINITE},
    "postgresql": {"ratio": NOT_FINITE, "price": ["NaN"]},
}
REGEXES = [".*", "^[a-z]*$", "^.+$", "d", "^u|r$", "(?i)^usd", r"^\d+$", "^(usd|eur)$", "(", "b$"]


class RandomCase:
    def __init__(self, seed, dialect):
        self._random = random.Random(seed)
        self._dialect = dialect
        count = self._pick([0, 1, 2, 3, 3, 5, 5, 8, 20])
        self._cells = {name: self._column(name, count) for name in CELLS}
        self.parameters = {}

    def statements(self, table):
        quote = self._dialect.identifier_preparer.quote
        types = TYPES | {"Code": f"varchar(20) collate {CASE_BLIND[self._dialect.name]}"}
        yield f"drop table if exists {table}"
        yield f"create table {table} ({', '.join(f'{quote(n)} {types[n]}' for n in types)})"
        rows = [", ".join(map(self._sql, row)) for row in zip(*self._cells.values(), strict=True)]
        if rows:
            yield f"insert into {table} values ({'), ('.join(rows)})"

    def expectation(self):
        kind, arguments = self._pick([self._of_rows, self._of_rows, self._statistic, self._table])()
        if self._chance(0.25):
            arguments["row_condition"] = self._condition()
            arguments["condition_parser"] = "great_expectations"
        if self._chance(0.1):
            self._respell(arguments)
        return expect(kind, severity=self._pick(["critical", "WARNING"]), **arguments)

    def _column(self, name, count):
        choices = list(CELLS[name])
        if self._chance(0.25):
            choices += ODD_CELLS.get(self._dialect.name, {}).get(name, []) * 3
        if count <= len(choices) and self._chance(0.6 if name != "id" else 0.9):
            cells = self._random.sample(choices, count)
        else:
            cells = self._random.choices(self._random.sample(choices, 2), k=count)
        nulls = self._pick([0, 0, 0, 0, 0.3, 0.3, 1])
        return [None if self._chance(nulls) else cell for cell in cells]

    def _sql(self, cell):
        options = {"literal_binds": True}
        return str(sa.literal(cell).compile(dialect=self._dialect, compile_kwargs=options))

    def _of_rows(self):
        column, text = self._pick(CELLS), self._usually(TEXTS)
        ordered = self._usually([*NUMBERS, "day", "seen"])
        kept = [cell for cell in self._cells[column] if cell is not None and self._chance(0.9)]
        values = {"column": column, "value_set": kept + self._some(CELLS[column], 1)}
        ignored = self._pick(["all_values_are_missing", "any_value_is_missing", "never"])
        key = {"column_list": self._some(CELLS, 2), "ignore_row_if": ignored}
        kind, arguments = self._pick(
            [
                ("column_values_to_not_be_null", {"column": column}),
                ("column_values_to_be_null", {"column": column}),
                ("column_values_to_be_unique", {"column": self._pick([column, text])}),
                ("compound_columns_to_be_unique", key),
                ("column_values_to_be_between", self._around(ordered)),
                ("column_values_to_be_between", self._around(ordered)),
                ("column_values_to_be_in_set", values),
                (
                    "column_values_to_not_be_in_set",
                    values | {"value_set": values["value_set"][-1:]},
                ),
                ("column_value_lengths_to_be_between", self._bounds([0, 1, 2, 3, 4, 9], text)),
                ("column_value_lengths_to_equal", {"column": text, "value": self._pick([1, 2, 3])}),
                ("column_values_to_match_regex", {"column": text, "regex": self._pick(REGEXES)}),
            ]
        )
        if self._chance(0.4):
            arguments["mostly"] = self._pick([0, 0.2, 0.5, 0.6, 2 / 3, 0.8, 1])
        return kind, arguments

    def _statistic(self):
        number, column = self._usually(NUMBERS), self._pick(CELLS)
        cells = [cell for cell in self._cells[number] if type(cell) in (int, float)] or [0]
        total, shares = sum(cells), [0, 0.5, 2 / 3, 1]
        sums = [-1e18, total, round(total, 2), total / len(cells), 1e18]
        name, arguments = self._pick(
            [
                ("min", self._around(number)),
                ("max", self._around(number)),
                ("mean", self._bounds(sums, number)),
                ("sum", self._bounds(sums, number)),
                ("unique_value_count", self._bounds([0, 1, 2, 2.5, 3, 30], column)),
                ("proportion_of_unique_values", self._bounds(shares, column)),
                ("proportion_of_non_null_values", self._bounds(shares, column)),
            ]
        )
        return f"column_{name}_to_be_between", arguments

    def _table(self):
        rows, names = len(self._cells["id"]), list(CELLS)[self._pick([0, 0, 1]) :]
        return self._pick(
            [
                ("table_row_count_to_be_between", self._bounds([0, 1, rows, rows + 0.5, 50])),
                ("table_row_count_to_equal", {"value": self._pick([rows, rows, 0, 1])}),
                ("column_to_exist", {"column": self._pick(CELLS)}),
                ("table_column_count_to_equal", {"value": len(names)}),
                ("table_columns_to_match_ordered_list", {"column_list": names}),
                ("table_columns_to_match_set", {"column_set": names, "exact_match": rows > 2}),
            ]
        )

    def _around(self, column):
        if column in ("day", "seen"):
            return self._bounds(["2026-02-01", *DAYS, "2026-04-01"], column)
        cells = [cell for cell in self._cells[column] if type(cell) in (int, float)] or [0]
        return self._bounds([-(10**15), min(cells), max(cells), self._pick(cells), 10**15], column)

    def _bounds(self, choices, column=None):
        low, high = sorted(self._random.choices(choices, k=2), reverse=self._chance(0.05))
        arguments = {"column": column} if column else {}
        for side, bound in (("min", low), ("max", high)):
            if self._chance(0.7):
                arguments[f"{side}_value"] = bound
            if self._chance(0.2):
                arguments[f"strict_{side}"] = True
        return arguments

    def _condition(self):
        def test():
            name = self._pick(["n", "price", "ratio", "word", "code", "day"])
            value = self._pick(self._cells.get(name) or WORDS)
            if value is None or self._chance(0.2):
                return f'col("{name}").notnull()'
            literal = f'"{value}"' if isinstance(value, str) else repr(value)
            return f'col("{name}") {self._pick(["==", "!=", "<", ">="])} {literal}'

        return self._pick([test(), test(), f"{test()} | {test()}", f"not ({test()} and {test()})"])

    def _respell(self, arguments):
        """One argument becomes a parameter, or is spelled in a way that GX may reject."""
        name = self._pick([*arguments, "mostly", "typo"])
        value = arguments.get(name, 0.5)
        parameter = f"p{len(self.parameters)}"
        self.parameters[parameter] = self._pick([value, value, "nonsense"])
        odd = [None, str(value), str(value).upper(), [value, None], 1.5, True, float("nan")]
        arguments[name] = self._pick([{"$PARAMETER": parameter}] * 4 + odd)

    def _usually(self, columns):
        return self._pick(CELLS if self._chance(0.08) else columns)

    def _some(self, choices, count):
        return self._random.sample(list(choices), count)

    def _pick(self, choices):
        return self._random.choice(list(choices))

    def _chance(self, share):
        return self._random.random() < share
