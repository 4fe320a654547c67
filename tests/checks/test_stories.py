"""Four faults on real rows, each caught on its first write by the lines that the docs give."""

import re
from pathlib import Path

from lineage_sentinel.config.loader import load_project
from tests.checks.rig import first

PAGE = (Path(__file__).parents[2] / "docs/reference/checks.md").read_text("utf-8")
BLOCKS = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)


def lines_for(story):
    (block,) = (one for one in BLOCKS if one.startswith(f"# {story}"))
    return block


def caught_by(table, number):
    assert table.held == [number]
    assert table.world.paged == ["payments"]
    assert not table.gate(number).is_open
    (breach,) = table.last.breaches
    return breach.check


def test_timestamps_that_become_1970(rig, database_url):
    table = rig(lines_for("Seconds read as milliseconds"), url=database_url)
    table.load(0)
    table.store(1)
    table.sql("update payments set paid_at = '1970-01-21 12:20:09' where id < 230")
    table.report(1)
    assert caught_by(table, 1) == "rules"
    assert table.finding("rules").value == 230


def test_an_eighth_of_the_ids_rounded_to_float64(rig, database_url):
    table = rig(lines_for("Ids"), url=database_url)
    exact = "1500000000000000000 + i * 4194319"
    table.load(0, 5000, id=exact)
    rounded = f"cast(cast({exact} as double precision) as bigint)"
    table.load(1, 5000, id=first(600, rounded, exact))
    assert caught_by(table, 1) == "precision"


def test_847_null_currencies_in_16_934(rig, database_url):
    table = rig(lines_for("A required"), url=database_url)
    table.load(0, 16_934, currency=first(847, "null", "'EUR'"))
    assert caught_by(table, 0) == "null_rate"


def test_450_000_rows_where_5_000_000_are_usual(rig):
    table = rig(lines_for("A load"), stored=True)
    table.load(0, 450_000)
    assert caught_by(table, 0) == "volume"
    assert "450,000 rows, 91% below the usual 5,000,000" in table.words("volume")


def test_the_page_s_files_load(tmp_path):
    for block in (one for one in BLOCKS if one.startswith("# expectations/")):
        path = tmp_path / block.split()[1]
        path.parent.mkdir(exist_ok=True)
        path.write_text(block)
    (entry,) = load_project(tmp_path).rules.datasets
    assert entry.suite == "expectations/payments-suite.yml"
