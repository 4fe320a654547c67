"""Runs an attempt's programs in order, detached from whoever asked, and records how they ended.

It is run as a script, with only the standard library, so that it starts at once.
"""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NotRequired, TypedDict

BEGUN, OUTPUT, STATUS = "begun", "output.log", "status.json"
_GRACE_SECONDS = 10


class Program(TypedDict):
    label: str
    arguments: list[str]
    input: NotRequired[str]
    environment: NotRequired[dict[str, str]]  # beside what it inherits


class Instructions(TypedDict):
    programs: list[Program]
    cwd: str
    timeout: float | None  # seconds, for each program
    secrets: list[str]


def supervise(folder: Path, instructions: Instructions) -> None:
    _record(folder / BEGUN, {})
    if os.fork():  # the caller waits only for this half
        os._exit(0)
    failures = (_run(program, instructions) for program in instructions["programs"])
    failure = next(filter(None, failures), None)  # the first failure stops the rest
    with suppress(OSError):
        _mask(folder / OUTPUT, instructions["secrets"])
    _record(folder / STATUS, {"failure": failure})


def _run(program: Program, instructions: Instructions) -> str | None:
    """Why it failed, if it did."""
    label = program["label"]
    try:
        child = subprocess.Popen(
            program["arguments"],
            cwd=instructions["cwd"],
            env=os.environ | program.get("environment", {}),
            stdin=subprocess.PIPE,
            process_group=0,
        )
    except (OSError, ValueError) as error:
        return f"{label} could not start: {getattr(error, 'strerror', error)}"
    try:
        child.communicate(program.get("input", "").encode(), instructions["timeout"])
    except subprocess.TimeoutExpired:
        _stop(child)
        return f"{label} was stopped at its timeout of {instructions['timeout']:g} s"
    if child.returncode < 0:
        return f"{label} was ended by signal {-child.returncode}"
    return f"{label} exited with status {child.returncode}" if child.returncode else None


def _stop(child: subprocess.Popen[bytes]) -> None:
    """Stop its children too, or they could still be writing when the job is tried again."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, number)
        with suppress(subprocess.TimeoutExpired):
            child.wait(_GRACE_SECONDS)


def _mask(output: Path, secrets: list[str]) -> None:
    if not secrets:
        return
    masked = output.with_suffix(".new")
    with output.open("rb") as lines, masked.open("wb") as file:
        for line in lines:
            for secret in secrets:
                line = line.replace(os.fsencode(secret), b"***")
            file.write(line)
    masked.replace(output)


def _record(path: Path, document: object) -> None:
    """Writes the file whole or not at all, and to disk before anything depends on it."""
    draft = path.with_suffix(".new")
    with draft.open("w") as file:
        json.dump(document, file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    with suppress(OSError):  # some network file systems cannot
        os.fsync(folder)
    os.close(folder)


if __name__ == "__main__":
    supervise(Path(sys.argv[1]), json.load(sys.stdin))
