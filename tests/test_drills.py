"""The drills, through the installed command."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.long


def run(shared, drill, *options):
    command = shlex.quote(str(Path(sys.executable).with_name("lineage-sentinel")))
    done = subprocess.run(
        [sys.executable, "-B", shared / "drills" / f"{drill}.py", *options],
        env=os.environ | {"DRILL_COMMAND": command},
        capture_output=True,
        text=True,
        check=False,
    )
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize("events", [[], ["--sparse"]], ids=["dense", "sparse"])
@pytest.mark.parametrize(("drill", "seeds"), [("paging", "1"), ("backfill", "1,2")])
def test_the_drill_is_perfect(shared, drill, seeds, events):
    status, output = run(shared, drill, "--seeds", seeds, *events)
    assert status == 0, output


def test_a_monitor_meets_its_goal_on_a_year_of_real_rows(shared):
    status, output = run(shared, "detection", "--tables", "weather")
    assert status == 0, output
