"""What holds for the command line as a whole."""

import inspect
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import defaultdict

import pytest
import typer

from tests.release.offered import commands, is_argument

COMMANDS = commands()
SPINNER = re.compile("[\u2800-\u28ff]")
COLOUR = re.compile(r"\x1b\[[\d;]*3[0-7]m")
LONG_WORK = (
    "replay events.jsonl",
    "backfill plan 1",
    "report review",
    "report what-if --against .",
)


@pytest.mark.parametrize("name", COMMANDS)
def test_its_help_has_an_example_that_parses_and_can_be_pasted(name):
    command = COMMANDS[name]
    [example] = re.findall(r"Example: (.*)", inspect.getdoc(command.callback))
    assert example in command.get_help(typer.Context(command, terminal_width=60))
    assert f"{example} ".startswith(f"lineage-sentinel {name} ")
    command.make_context(name, shlex.split(example)[1 + len(name.split()) :])
    assert all(one.help for one in command.params)


def test_no_summary_is_cut_short(cli):
    assert not [line for line in cli("--help").out.splitlines()[1:] if line.endswith("...")]


def test_an_option_takes_the_same_kind_of_value_everywhere():
    kinds, takers = defaultdict(set), defaultdict(set)
    for name, command in COMMANDS.items():
        for one in command.params:
            if not is_argument(one):
                kinds[one.opts[0]].add((one.is_flag, one.multiple))
                takers[one.opts[0]].add(name)
    assert [option for option, some in kinds.items() if len(some) > 1] == []
    assert takers["--json"] == takers["--project"] | {"demo"} == takers["--db"] | {"demo"}
    assert takers["--json"] == set(COMMANDS)


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is not installed")
def test_bash_completes_commands_options_and_choices(cli, monkeypatch, tmp_path):
    monkeypatch.setattr("shellingham.detect_shell", lambda: ("bash", "bash"))
    program = tmp_path / "lineage-sentinel"
    program.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m lineage_sentinel "$@"')
    program.chmod(0o755)
    script = cli("--show-completion").out
    function = re.search(r"-F (\w+)", script)[1]
    for line in ("incidents a", "gate x --wi", "incidents list --status res"):
        script += f"COMP_WORDS=(lineage-sentinel {line}); COMP_CWORD={len(line.split())}\n"
        script += f'{function} ./lineage-sentinel; echo "${{COMPREPLY[@]}}"\n'
    completed = subprocess.check_output(["bash", "-c", script], text=True, timeout=120)
    assert completed.splitlines() == ["ack", "--window", "restored resolved"]


@pytest.fixture
def colourful(monkeypatch):
    for name in {"NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"} & set(os.environ):
        monkeypatch.delenv(name)
    monkeypatch.setenv("TERM", "xterm")


def test_progress_is_shown_only_on_a_terminals_standard_error(cli, broken, monkeypatch, colourful):
    broken("raw", "mart")
    for command in LONG_WORK:
        with monkeypatch.context() as patch:
            patch.setenv("FORCE_COLOR", "1")  # as CI services set it
            piped = cli(*command.split(), "--json")
        with monkeypatch.context() as patch:
            patch.setattr(sys.stderr, "isatty", lambda: True)
            watched = cli(*command.split(), "--json")
        assert (piped.status, piped.err, watched.json) == (0, "", piped.json), command
        assert SPINNER.search(watched.err), command


def test_colour_is_for_terminals_that_want_it(cli, broken, monkeypatch, colourful):
    broken("raw", "mart")
    assert "\x1b" not in cli("incidents", "list").out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert COLOUR.search(cli("incidents", "list").out)
    monkeypatch.setenv("NO_COLOR", "1")
    assert not COLOUR.search(cli("incidents", "list").out)


def test_times_are_read_and_shown_in_the_projects_zone(cli, write, broken):
    write("sentinel.yml", {"timezone": "Asia/Kolkata"})
    broken("raw", "mart")  # at 02:00 UTC
    silence = "silence add raw --reason x --from 2026-03-03T07:30 --for 1h"
    for command in (
        *("incidents list", "incidents show 1", "lineage mart", "backfill plan 1"),
        *("report retro 1", "report review", "report handoff", "replay events.jsonl"),
        *(silence, "silence list"),
    ):
        out = cli(*command.split()).out
        assert re.search(r"\b0[78]:3\d", out), out
        assert not re.search(r"\b0[23]:0\d|UTC", out), out


def test_ctrl_c_ends_quietly(cli, broken, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    broken("raw", "mart")
    monkeypatch.setattr("lineage_sentinel.store.driver.Driver.apply", interrupted)
    assert cli("replay", "events.jsonl") == (130, "", "")


def test_since_takes_how_long_ago_wherever_it_is_offered(cli, broken):
    broken("raw", "mart")
    cli("incidents", "resolve", "1")
    opened = cli("incidents", "open", "mart", "--reason", "x", "--since", "2d", "--json").json
    period = cli("report", "review", "--since", "2d", "--json").json["period"]
    shown = cli("incidents", "show", opened["id"]).out
    assert period["start"].startswith("2026-02-28")
    assert re.search(r"Since +2026-02-28", shown), shown
