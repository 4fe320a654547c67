import pytest

from lineage_sentinel.model.measurements import ProfileTask

PLAIN = "id,amount,name\n1,1234.5,José\n2,-20,\n"
RULES = "count(*)", "sum(id)", "sum(amount)", "sum(name = 'José')", "count(name)"


def save(lake, data):
    (lake.base / "t.csv").write_bytes(data if isinstance(data, bytes) else data.encode())


@pytest.mark.parametrize(
    "data",
    [
        *(PLAIN.encode(e) for e in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        f"\ufeff{PLAIN}".encode("utf-16-be"),
        *(PLAIN.replace(",", delimiter) for delimiter in (";", "\t", "|", ", ")),
        *(PLAIN.replace("\n", ending) for ending in ("\r\n", "\r", ",\n", "\n\n", "\n  \n")),
        PLAIN.replace("\n", "\r\n", 2),
        PLAIN.rstrip(),
        f"\n{PLAIN}",
        '"id", "amount", "name"\n"1", "1234.5", "José"\n2, -20, ""\n',
        'id,amount,name\n1,"1,234.5",José\n2,-2e1,\n',
        "id;amount;name\n1;1234,5;José\n2;\u221220;\n",
        "id;amount;name\n1;1.234,5;José\n2;-20;\n",
        "id;amount;name\n1;1\xa0234,5;José\n2;-20;\n",
        "sep=;\nid;amount;name\n1;1234.5;José\n2;-20;\n",
        ",id,amount,name\n0,1,1234.5,José\n1,2,-20,\n",
    ],
)
def test_a_table_is_the_same_however_it_was_saved(lake, data):
    save(lake, data)
    assert lake.rules("t.csv", *RULES) == [2, 3, 1214.5, 1, 1]
    assert list(lake.metadata("t.csv").schema) == ["id", "amount", "name"]


def test_only_an_empty_cell_is_null_and_no_line_is_a_comment(lake):
    save(lake, 'code,tags\nNA,"1,2"\n#7," a\n""b"""\n,\n')
    rules = "count(*)", "count(code)", "sum(tags = '1,2')", "max(length(tags))"
    assert lake.rules("t.csv", *rules) == [3, 2, 1, 6]
    save(lake, "id\n1\n\n2\n")
    assert lake.rules("t.csv", "count(*)", "count(id)") == [3, 2]


def test_a_line_of_tabs_is_a_row_of_nulls_where_tabs_separate_the_cells(lake):
    save(lake, "id\tamount\n1\t1.234\n\t\n  \n2\t1.000\n\t")
    assert lake.rules("t.csv", "count(*)", "count(id)", "max(amount)") == [4, 2, 1.234]
    save(lake, "id,amount\n1,5\n\t\n")
    assert lake.rules("t.csv", "count(*)") == [1]


@pytest.mark.parametrize(
    "header",
    [
        *("0,1,2", "2024,2025,2026", "country,2026-03-01,2026-03-02", "2025,amount,fee"),
        *('id,size",fee', 'id,width",height"'),
    ],
)
def test_a_header_may_hold_numbers_and_quotes(lake, header):
    save(lake, f"{header}\n5,6,7\n")
    assert list(lake.look("t.csv").schema) == header.split(",")


def test_codes_and_long_ids_are_not_rounded_into_each_other(lake):
    save(lake, f"code,id,longer\n007,{2**62},{10**25}\n7,{2**62 + 1},{10**25 + 1}\n")
    taken = lake.look("t.csv", ProfileTask(distinct=["code", "id", "longer"]))
    assert [stats.distinct for stats in taken.columns.values()] == [2, 2, 2]


@pytest.mark.parametrize(
    ("data", "total"),
    [
        ("id;fee\n1;1.234\n2;n/a\n3;980\n", None),
        ("id;fee\n1;1.234\n2;n/a\n3;1.234.567\n", None),
        ("rate\tfee\n0,5\t 1.234\n2\tn/a\n", None),
        ("id;fee\n1;1.234\n2;n/a\n3;0.5\n", 1.734),
        ("id;fee\n1;1.234 €\n2;980 €\n", None),
        ("id;fee\n1;1.234\t\n2;n/a\n", None),
        ("id,fee\n1,1.234\n2,n/a\n", 1.234),
        ("fee;version\n1.234;1.100\nn/a;x\n0.5;y\n", 1.734),
    ],
)
def test_a_point_among_text_is_read_only_if_its_meaning_is_clear(lake, data, total):
    save(lake, data)
    fee = "nullif(replace(fee, ' €', ''), 'n/a')"
    nested = f"select sum(paid) from (select {fee} as paid from dataset)"
    found, again, rows = lake.rules("t.csv", f"sum({fee})", nested, "count(upper(fee))")
    assert found == again
    refusal = "column fee holds a point that could mark thousands or decimals"
    assert found == pytest.approx(total) if total else refusal in found
    assert rows == data.count("\n") - 1


def test_a_columns_last_cell_counts_towards_its_type(lake):
    save(lake, "amount,fee\n" + "1,1\n" * 50_000 + "0.5,n/a\n")
    total, problem = lake.rules("t.csv", "sum(amount)", "sum(fee)")
    assert (total, "column fee holds text" in problem) == (50_000.5, True)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("id,amount\n1,2\nsecret\n", "line 3 has 1 fields, but its header has 2"),
        ("id,amount\n1,2,secret\n", "line 2 has over 2 fields"),
        ('id,amount\n1,"secret\n', "line 2 is not valid CSV"),
        ('id,name\n1,"a \\"secret\\""\n', "line 2 is not valid CSV"),
        ("id,name\n1,José\n".encode("cp1252"), "line 2 is not UTF-8"),
        ("id,name\n1,secret\n\0\0\0", "line 3 holds a NUL byte"),
        ("id,name\n1,secret\n".encode("utf-16")[:-1], "is not UTF-16"),
        ("", "must start with a header"),
        ("17,secret\n18,b\n", "must start with a header"),
        ("2026-03-02,5\n2026-03-03,6\n", "must start with a header"),
        ("id,ID\n1,2\n", "two columns called id"),
        ("Payments,\nid,amount\n1,2\n", "must start with a header"),
        (",Payments\nid,amount\n1,2\n", "must start with a header"),
        ("Payments\nid;amount\n1;2\n", "must start with a header"),
        ("Payments\nid,amount\n1,2\n", "line 2 has over 1 fields"),
        ("id,amount\n1,2\nid,amount\n3,4\n", "header is repeated"),
        ("id;amount\n1;1,234\n", "comma in column amount could mark thousands or decimals"),
        ("id;amount\n1;1.234\n2;12.500\n3;980\n", "point in column amount could mark thousands"),
        ("2025,secret\n2026,open\n", "first line begins with a number or a date"),
        ("2025,NULL\n2026,5\n", "first line begins with a number or a date"),
        ('id,"amount\n1,2\n', "must start with a header"),
        ("count;amount\n1.234;1,5\n", "point in column count could mark thousands or decimals"),
    ],
)
def test_what_could_be_misread_is_an_error_that_names_the_cause_and_no_cell(lake, data, cause):
    save(lake, data)
    error = lake.look("t.csv").error
    assert cause in error
    assert "secret" not in error
