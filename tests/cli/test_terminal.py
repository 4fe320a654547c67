import os
import subprocess
import sys

import pytest

COMMAND = [sys.executable, "-m", "lineage_sentinel"]
HOSTILE = '[/bold]:smile: "]-->x\x1b[2J\u202e é'


def answers(table):
    incident = [("incidents", "list"), ("incidents", "show", "1"), ("backfill", "plan", "1")]
    return [*incident, ("report", "coverage"), ("lineage", table), ("replay", "events.jsonl")]


def test_names_are_text(cli, broken):
    broken(HOSTILE, "mart")
    for command in answers("mart"):
        out = cli(*command).out
        assert '[/bold]:smile: "]-->x' in out, command
        assert not {"\x1b", "\u202e"} & set(out), command
    chart = cli("lineage", "mart", "--format", "mermaid").out
    assert (chart.count("-->"), chart.count('"')) == (2, 6)


def test_a_line_break_in_a_name_forges_no_row(cli, broken):
    broken("raw\nforged", "mart")
    for command in (("report", "coverage"), ("lineage", "mart")):
        lines = [line for line in cli(*command).out.splitlines() if "forged" in line]
        assert lines
        assert all("raw" in line for line in lines), lines


def test_eighty_columns_split_no_name(cli, broken):
    tables = "payments.analytics.customer_lifetime_value", "payments.analytics.daily_revenue"
    broken(*tables)
    for command in answers(tables[1]):
        out = cli(*command, columns=80).out
        assert max(map(len, out.splitlines())) <= 80, out
        assert out.count(tables[0]) == cli(*command).out.count(tables[0]) > 0, out


def test_a_deep_tree_loses_no_branch(cli, broken):
    broken(*(f"table_{n}" for n in range(30)))
    assert "table_29" in cli("lineage", "table_0", columns=80).out


def test_an_ascii_terminal_gets_escapes(broken):
    broken("café", "mart")
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    out = subprocess.check_output([*COMMAND, "lineage", "mart"], env=env)
    assert "caf\\xe9" in out.decode("ascii")


def test_a_closed_pipe_is_no_error(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    ran = subprocess.run(
        [*COMMAND, "validate"], cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (ran.returncode, ran.stderr) == (0, b"")


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "typer" in imported
    slow = {"sqlalchemy", "pydantic", "networkx", "fastapi", "great_expectations", "rich"}
    assert not imported & slow


@pytest.mark.parametrize(("arguments", "status"), [((), 2), (("report",), 2), (("-h",), 0)])
def test_an_unfinished_command_lists_its_choices(cli, arguments, status):
    ran = cli(*arguments)
    assert ran.status == status
    assert "Commands:" in ran.out + ran.err


def test_the_version_is_printed(cli):
    assert cli("--version").out.startswith("lineage-sentinel ")
