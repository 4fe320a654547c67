"""Imported checks on real databases: each passes on its very edge, and fails just past it."""

from datetime import date, timedelta

import pytest
import sqlalchemy as sa

from tests.onboarding.odcs.conftest import column, contract, options, reasons, table

ROWS = 200
NEW_YEAR = "2026-01-01"


class Warehouse:
    def __init__(self, kind, url, cli, write, imported):
        self.engine = sa.create_engine(url, poolclass=sa.NullPool)
        self._cli, self._imported = cli, imported
        name, self._arguments = self.engine.url.database, ()
        self.server, namespace, self._prefix = {
            "postgres": (
                {"type": "postgres", "host": "db", "database": name, "schema": "public"},
                "postgres://db:5432",
                f"{name}.public",
            ),
            "mariadb": ({"type": "mysql", "host": "db", "database": name}, "mysql://db:3306", name),
            "duckdb": ({"type": "duckdb", "database": name}, f"duckdb://{name}", "shop.main"),
            "sqlite": ({"type": "custom", "schema": "main"}, "sqlite://shop", "main"),
        }[kind]
        if kind == "sqlite":
            self._arguments = ("--namespace", namespace)
        write("sentinel.yml", {"warehouses": {namespace: url}})

    def take(self, *tables):
        return self._imported(contract(*tables, servers=[self.server]), *self._arguments)

    def fill(self, name, columns):
        """Each column is its type and its values, of which the last fills the other rows."""
        quote = self.engine.dialect.identifier_preparer.quote_identifier
        cells = [[*values, *values[-1:] * ROWS][:ROWS] for _, values in columns.values()]
        rows = (", ".join(map(literal, row)) for row in zip(*cells, strict=True))
        types = ", ".join(f"{quote(key)} {kind}" for key, (kind, _) in columns.items())
        with self.engine.begin() as connection:
            connection.exec_driver_sql(f"drop table if exists {name}")
            connection.exec_driver_sql(f"create table {name} ({types})")
            connection.exec_driver_sql(f"insert into {name} values ({'), ('.join(rows)})")

    def findings(self, name, *arguments):
        ran = self._cli("check", f"{self._prefix}.{name}", *arguments, "--json")
        assert ran.status in (0, 1), ran
        return ran.json["findings"]


def literal(value):
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "null" if value is None else str(value)


@pytest.fixture(params=["postgres", "mariadb", "sqlite", "duckdb"])
def warehouse(request, tmp_path, cli, write, imported):
    kind = request.param
    in_a_file = f"duckdb:///{tmp_path / 'shop.duckdb'}"
    url = in_a_file if kind == "duckdb" else request.getfixturevalue(f"{kind}_url")
    return Warehouse(kind, url, cli, write, imported)


def metric(name, /, **rule):
    return {"metric": name, **rule}


def valid(*values, **rule):
    return metric("invalidValues", arguments={"validValues": list(values)}, **rule)


def sql(query, **rule):
    return {"type": "sql", "query": query, **rule}


def some(count, value, rest):
    return [value] * count + [rest]


def repeating(count):
    return [0] * count + list(range(ROWS - count))


TEXT, SUM = "varchar(40)", "select sum({property}) from {object};"
CODES = {"pattern": r"^[A-Z]\d\b"}
# A column's promise, its type, values that only just keep it, and values that only just do not.
CASES = [
    (column("needed", required=True), "integer", [1], [None, 1]),
    (column("first_key", unique=True), "integer", repeating(0), repeating(1)),
    (column("second_key", unique=True), "integer", [None, None, 1, None], [1, 1, None]),
    (options("low", "number", minimum=0.1), "decimal(9,3)", [0.1, None], [0.099, 1]),
    (options("high", "integer", maximum=10), "integer", [10], [11, 1]),
    (options("above", "integer", exclusiveMinimum=0), "integer", [1], [0, 1]),
    (options("below_in_3_0", "integer", maximum=9, exclusiveMaximum=True), "integer", [8], [9, 1]),
    (options("up_to_in_3_0", "integer", maximum=9, exclusiveMaximum=False), "integer", [9], [10]),
    (options("huge", "integer", maximum=2**60), "bigint", [2**60], [2**60 + 1, 1]),
    (options("short", "string", maxLength=2), TEXT, ["éé", None], ["abc", "a"]),
    (options("long", "string", minLength=2), TEXT, ["ab"], ["é", "ab"]),
    (options("coded", "string", **CODES), TEXT, ["A1 and more", None], ["a1", "A1"]),
    (options("fives", "integer", multipleOf=5), "integer", [0, -10, 15], [7, 5]),
    (options("born", "date", exclusiveMinimum=NEW_YEAR), "date", ["2026-01-02"], [NEW_YEAR]),
    (
        options("last_day", "date", maximum=NEW_YEAR),
        "timestamp",
        [f"{NEW_YEAR} 23:59:59"],
        ["2026-01-02 00:00:00"],
    ),
    (
        options("instant", "timestamp", maximum=f"{NEW_YEAR}T10:00:00+02:00"),
        "timestamp",
        [f"{NEW_YEAR} 08:00:00"],
        [f"{NEW_YEAR} 08:00:01"],
    ),
    (options("opens", "time", minimum="09:00:00"), "time", ["09:00:00"], ["08:59:59"]),
    (
        column("few", metric("nullValues", mustBeLessThan=3)),
        TEXT,
        some(2, None, "a"),
        some(3, None, "a"),
    ),
    (
        column("under", metric("nullValues", mustBeLessThan=1, unit="percent")),
        TEXT,
        some(1, None, "a"),
        some(2, None, "a"),
    ),
    (
        column("at_most", metric("nullValues", mustBeLessOrEqualTo=3.5, unit="percent")),
        TEXT,
        some(7, None, "a"),
        some(8, None, "a"),
    ),
    (column("status", valid("paid", "it's", mustBe=0)), TEXT, ["it's", None], ["PAID", "paid"]),
    (column("blank", valid("", " a", "1e3", mustBe=0)), TEXT, ["", " a", "1e3"], ["a", ""]),
    (
        column("order", valid("x", "a:b%", mustBeLessThan=2)),
        TEXT,
        ["y", None, "x"],
        ["y", "X", "x"],
    ),
    (
        column("rate", valid(1.5, 2, mustBeLessThan=2), logicalType="number"),
        "decimal(9,2)",
        [3, 1.5, 2],
        [3, 3, 2],
    ),
    (
        column("is_on", valid(True, mustBe=0), logicalType="boolean"),
        "boolean",
        [True, None],
        [False, True],
    ),
    (column("old", {"rule": "validValues", "validValues": ["NO"]}), TEXT, ["NO"], ["SE", "NO"]),
    (
        column("iban", metric("invalidValues", arguments=CODES, mustBeLessOrEqualTo=1)),
        TEXT,
        ["a1", "A1-"],
        ["a1", "A12", "A1"],
    ),
    (
        column("gaps", metric("missingValues", missingValues=[None, "", "N/A"], mustBeLessThan=3)),
        TEXT,
        [None, "", "n/a"],
        [None, "", "N/A", "a"],
    ),
    (
        column("twice", metric("duplicateValues", mustBeLessOrEqualTo=1, unit="percent")),
        "integer",
        repeating(2),
        repeating(3),
    ),
    (column("inside", sql(SUM, mustBeBetween=[0, 2])), "integer", [1, 0], [2, 0]),
    (column("over", sql(SUM, mustBeGreaterThan=0, mustBeLessThan=9)), "integer", [1, 0], [0]),
    (column("not_3", sql(f"{SUM} -- a total", mustNotBe=3)), "integer", [4, 0], [3, 0]),
    (column("outside", sql(SUM, mustNotBeBetween=[1, 3])), "integer", [3, 0], [2, 0]),
    (
        column("truth", sql("select min(${property}) > 0 from ${object}", mustBe=True)),
        "integer",
        [1],
        [0, 1],
    ),
    (
        column(
            "mean",
            {
                "type": "custom",
                "engine": "greatExpectations",
                "implementation": "type: expect_column_mean_to_be_between\nkwargs: {minValue: 5}",
            },
        ),
        "integer",
        [5],
        [4, 5],
    ),
]


def test_each_promise_about_a_column_is_kept_to_the_letter(warehouse):
    result = warehouse.take(table("orders", *(promise for promise, *_ in CASES)))
    assert {skipped["what"] for skipped in result["skipped"]} == {"type"}

    warehouse.fill("orders", {c["name"]: (kind, good) for c, kind, good, _ in CASES})
    good = warehouse.findings("orders")
    assert [finding for finding in good if finding["status"] != "ok"] == []

    warehouse.fill("orders", {c["name"]: (kind, bad) for c, kind, _, bad in CASES})
    bad = warehouse.findings("orders")
    passed = [(f["check"], f["column"], f["name"]) for f in bad if f["status"] != "critical"]
    assert passed == [("schema", None, None)]
    assert len(good) == len(bad) == len(CASES) + 1


def statuses(findings):
    return {finding["name"] or finding["check"]: finding["status"] for finding in findings}


def test_keys_relationships_counts_and_types_use_the_physical_names(warehouse):
    orders = table(
        "Orders",
        column("Shop", physicalName="shop_id", primaryKey=True, physicalType="integer"),
        column("Number", physicalName="n", primaryKey=True, relationships=[{"to": "Shops.Code"}]),
        physicalName="orders_v2",
        quality=[metric("rowCount", mustBeBetween=[ROWS - 1, ROWS + 1], name="size")],
        relationships=[{"from": ["Orders.Shop", "Number"], "to": ["Shops.id", "Shops.Code"]}],
    )
    shops = table("Shops", column("id"), column("Code", physicalName="code"), physicalName="shops")
    assert reasons(warehouse.take(orders, shops)) == []
    numbers = ("integer", repeating(0))
    warehouse.fill("shops", {"id": ("integer", [1]), "code": numbers})

    warehouse.fill("orders_v2", {"shop_id": ("integer", [1]), "n": numbers})
    assert set(statuses(warehouse.findings("orders_v2")).values()) == {"ok"}

    warehouse.fill(
        "orders_v2", {"shop_id": ("decimal(9,2)", [1]), "n": ("integer", [-1, -1, None])}
    )
    with warehouse.engine.begin() as connection:
        connection.exec_driver_sql("insert into orders_v2 values (null, 1)")
    assert [finding["status"] for finding in warehouse.findings("orders_v2")] == ["critical"] * 7


def test_a_partition_narrows_only_the_promises_about_each_row(warehouse):
    day = column("day", logicalType="date", physicalType="date", partitioned=True, required=True)
    count = metric("rowCount", mustBeGreaterOrEqualTo=ROWS, name="size")
    amount = options("amount", "integer", minimum=0)
    warehouse.take(table("orders", day, column("id", unique=True), amount, quality=[count]))
    days = [None, *(str(date(2026, 1, 1) + timedelta(n)) for n in range(3))]
    columns = {"day": ("date", days), "id": ("integer", [0, 1, 1, *range(2, ROWS)])}
    warehouse.fill("orders", columns | {"amount": ("integer", [0, 0, -1, 0])})

    found = statuses(warehouse.findings("orders", "--day", NEW_YEAR))

    assert found == {
        "schema": "ok",
        "day required": "critical",
        "id repeats": "critical",
        "size": "ok",
        "expect_column_values_to_be_between": "ok",
    }


def test_a_rule_of_mild_severity_only_warns(warehouse):
    rules = [
        metric("nullValues", mustBe=0),
        valid("a", mustBe=0),
        metric("duplicateValues", mustBe=0),
    ]
    warehouse.take(table("orders", column("id", *(r | {"severity": "Warning"} for r in rules))))
    warehouse.fill("orders", {"id": (TEXT, [None, "b"])})
    found = [finding["status"] for finding in warehouse.findings("orders")]
    assert sorted(found) == ["ok", "warn", "warn", "warn"]


def test_a_contract_for_a_file_is_checked_on_it(cli, write, imported, tmp_path):
    write("sentinel.yml", {"warehouses": {"file": tmp_path.as_uri()}})
    file = tmp_path / "orders.csv"
    server = {"type": "local", "path": f"{tmp_path}/{{object}}.csv", "format": "csv"}
    few = metric("invalidValues", arguments=CODES, mustBeLessThan=2)
    columns = [
        column("id", sql(SUM, mustBe=3), primaryKey=True, relationships=[{"to": "ids.id"}]),
        options("code", "string", maxLength=2) | {"quality": [few]},
        options("day", "date", maximum=NEW_YEAR),
    ]
    imported(contract(table("orders", *columns), table("ids", column("id")), servers=[server]))
    (tmp_path / "ids.csv").write_text("id\n1\n2\n")

    def found(text):
        file.write_text(f"id,code,day\n{text}")
        return sorted(f["status"] for f in cli("check", file, "--json").json["findings"])

    assert found(f"1,A1,{NEW_YEAR}\n2,a,{NEW_YEAR}\n") == ["ok"] * 8
    assert found(f"9,a,2026-01-02\n9,abc,{NEW_YEAR}\n,A1,\n") == ["critical"] * 7 + ["ok"]


@pytest.mark.parametrize("warehouse", ["postgres", "duckdb"], indirect=True)
def test_nan_counts_among_null_values(warehouse):
    ratio = column("ratio", metric("nullValues", mustBeLessThan=2), logicalType="number")
    warehouse.take(table("readings", ratio))
    warehouse.fill("readings", {"ratio": ("float8", ["NaN", "NaN", "1.5"])})
    [found] = (found for found in warehouse.findings("readings") if found["check"] == "rules")
    assert (found["status"], found["value"]) == ("critical", 2)
