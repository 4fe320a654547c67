"""What a later process can tell of an attempt, whatever became of the one that began it."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.runners.attempts import AttemptState, new_attempt
from tests.runners.tasks import begin, carry_out, outcome, runner, task
from tests.support.waiting import wait_until

WORK = task(mode="full")
WAIT = "for i in $(seq 1500); do [ -e go ] && break; sleep 0.02; done"
HELD = ["sh", "-c", f"echo $PPID > supervisor; {WAIT}; echo ran >> calls"]
APPLY = """
import os, sys
from pathlib import Path
from tests.runners.tasks import runner, task
folder, attempt, *command = sys.argv[1:]
runner(Path(folder), command=command).start(task(mode="full"), attempt)
os.killpg(0, 9)
"""


def test_a_run_outlives_the_process_group_that_began_it(tmp_path):
    attempt, held = new_attempt(), runner(tmp_path, command=HELD)
    killed = subprocess.run(
        [sys.executable, "-c", APPLY, tmp_path, attempt, *HELD],
        cwd=Path(__file__).parents[2],
        start_new_session=True,
    )
    assert killed.returncode == -signal.SIGKILL
    assert held.look_up(WORK, attempt).state is AttemptState.RUNNING
    (tmp_path / "go").touch()
    assert outcome(held, WORK, attempt).state is AttemptState.SUCCEEDED


def test_an_attempt_runs_once_however_often_it_is_started(tmp_path):
    attempt, held = new_attempt(), runner(tmp_path, command=HELD)
    assert held.look_up(WORK, attempt).state is AttemptState.NOT_STARTED
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: held.start(WORK, attempt), range(4)))
    (tmp_path / "go").touch()
    outcome(held, WORK, attempt)
    held.start(WORK, attempt)
    assert outcome(held, WORK, attempt).state is AttemptState.SUCCEEDED
    assert (tmp_path / "calls").read_text() == "ran\n"


def test_a_supervisor_that_died_leaves_the_outcome_unknown(tmp_path):
    held, pid = runner(tmp_path, command=HELD), tmp_path / "supervisor"
    attempt = begin(held, WORK)
    wait_until(lambda: pid.exists() and pid.read_text())
    os.kill(int(pid.read_text()), signal.SIGKILL)
    result = outcome(held, WORK, attempt)
    (tmp_path / "go").touch()
    assert result.state is AttemptState.UNKNOWN
    assert "may still be running" in result.detail


def test_an_attempt_from_another_host_is_unknown(tmp_path):
    attempt = new_attempt().partition("@")[0] + "@elsewhere"
    result = runner(tmp_path, command=["true"]).look_up(WORK, attempt)
    assert result == (AttemptState.UNKNOWN, "it was begun on elsewhere; ask there")


def test_a_deleted_record_is_not_taken_for_a_run_that_never_started(tmp_path):
    quick = runner(tmp_path, command=["true"])
    attempt = begin(quick, WORK)
    outcome(quick, WORK, attempt)
    shutil.rmtree(tmp_path / ".sentinel")
    assert quick.look_up(WORK, attempt).state is AttemptState.UNKNOWN


def test_a_failure_gives_its_status_its_last_lines_and_where_the_rest_is(tmp_path):
    script = r"seq 500; printf '\033[31mno \377 table\033[0m\n' >&2; exit 7"
    result = carry_out(runner(tmp_path, command=["sh", "-c", script]), WORK)
    headline, *lines, where = result.detail.splitlines()
    assert (result.state, headline) == (AttemptState.FAILED, "the command exited with status 7")
    assert lines[-2:] == ["  500", "  no \ufffd table"]
    assert len(lines) == 10
    assert Path(where.rpartition(" in ")[2]).read_bytes().startswith(b"1\n2\n")


def test_a_timeout_stops_the_job_and_what_it_started(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    slow = runner(tmp_path, command=["sh", "-c", "sleep 600 > pipe & wait"], timeout="1s")
    attempt = begin(slow, WORK)
    assert (tmp_path / "pipe").read_bytes() == b""  # returns once the sleeper is gone
    result = outcome(slow, WORK, attempt)
    assert result.state is AttemptState.FAILED
    assert "timeout of 1 s" in result.detail


def test_a_project_that_cannot_be_written_to_keeps_its_records_in_the_state_folder(tmp_path):
    (tmp_path / ".sentinel").touch()
    result = carry_out(runner(tmp_path, command=["false"]), WORK)
    assert result.state is AttemptState.FAILED
    assert os.environ["XDG_STATE_HOME"] in result.detail


def test_nothing_runs_where_no_record_can_be_kept(tmp_path, monkeypatch):
    (tmp_path / ".sentinel").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".sentinel"))
    with pytest.raises(UnavailableError, match="cannot keep a record"):
        begin(runner(tmp_path, command=["true"]), WORK)


def test_old_records_are_removed_unless_their_outcome_is_unknown(tmp_path):
    ended, unknown = (tmp_path / f".sentinel/runs/20200101T000000-{n}@host" for n in "ab")
    for folder in (ended, unknown):
        folder.mkdir(parents=True)
    (ended / "status.json").touch()
    carry_out(runner(tmp_path, command=["true"]), WORK)
    assert (ended.exists(), unknown.exists()) == (False, True)
