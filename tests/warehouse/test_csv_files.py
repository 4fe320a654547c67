import pytest

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.warehouse.files.csv_files import read_csv


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return read_csv({tmp_path / "t.csv": {}}).to_dict("list")

    return read


@pytest.mark.parametrize(
    "text",
    [
        'id,amount\n1,"1,234.5"\n2,-20\n',
        "id;amount\n1;1234,5\n2;\u221220\n",
        "id;amount\n1;1.234,5\n2;-20\n",
        "id;amount\n1;1\xa0234,5\n2;-20\n",
        "sep=;\nid;amount\n1;1234.5\n2;-20\n",
        "id,amount,\n1,1234.5,\n2,-20,\n",
        ",id,amount\n0,1,1234.5\n1,2,-20\n",
    ],
)
def test_a_spreadsheets_export_gives_the_same_table(read, text):
    assert read(text) == {"id": [1, 2], "amount": [1234.5, -20]}


def test_a_list_in_a_cell_stays_text(read):
    assert read('id,tags\n1,"1,2"\n')["tags"] == ["1,2"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id;amount\n1;1,234\n", "column amount could mark thousands or decimals"),
        ("Payments,\nid,amount\n1,2\n", "must start with a header"),
        (",Payments\nid,amount\n1,2\n", "must start with a header"),
    ],
)
def test_what_could_be_misread_is_refused(read, text, cause):
    with pytest.raises(UsageError, match=cause):
        read(text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_text_is_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "t.csv").write_bytes("a\r\n\u00e9\rb\r".encode(encoding))
    assert read_csv({tmp_path / "t.csv": {}}).to_dict("list") == {"a": ["\u00e9", "b"]}


def test_a_legacy_encoding_is_not_guessed(tmp_path):
    (tmp_path / "t.csv").write_text("a\n\u00e9\n", "cp1252")
    with pytest.raises(UsageError, match="line 2 is not UTF-8"):
        read_csv({tmp_path / "t.csv": {}})
