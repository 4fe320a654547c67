"""An attempt's id, and the folder from which any later process can tell how it went."""

import fcntl
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from pathlib import Path
from typing import IO, NamedTuple

from lineage_sentinel.events.secrets import scrub
from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.runners import supervisor
from lineage_sentinel.runners.supervisor import BEGUN, OUTPUT, STATUS, Instructions

KEPT_FOR = timedelta(days=30)
_UNANSWERED = "unheard"
_LAST_LINES = 10
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0e-\x1f\x7f-\x9f]")


class AttemptState(StrEnum):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    NOT_STARTED = "not started"
    UNKNOWN = "unknown"


class AttemptStatus(NamedTuple):
    state: AttemptState
    detail: str = ""


def new_attempt() -> str:
    attempt = f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(4)}@{_host()}"
    with suppress(OSError):
        _unused_marker(attempt).touch(exist_ok=False)
    return attempt


def age_of(attempt: str) -> timedelta:
    return datetime.now(UTC) - datetime.fromisoformat(f"{attempt.partition('-')[0]}Z")


def _unused_marker(attempt: str) -> Path:
    """A file that exists until the attempt starts. A missing folder would not prove that."""
    return Path(tempfile.gettempdir(), f"lineage-sentinel-{attempt}")


def _host() -> str:
    return re.sub(r"[^\w.-]", "_", socket.gethostname())


class AttemptFolder:
    """Has a lock while the attempt runs, its output, and then its exit status."""

    def __init__(self, project: Path, attempt: str) -> None:
        if not re.fullmatch(r"\w[\w.@-]*", attempt):
            raise UsageError(f"{attempt!r} is not the id of an attempt")
        self._attempt = attempt
        state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
        self._places = [
            project.absolute() / ".sentinel" / "runs" / attempt,
            Path(state, "lineage-sentinel", "runs", attempt),
        ]

    @property
    def path(self) -> Path | None:
        return next((place for place in self._places if os.path.isdir(place)), None)  # noqa: PTH112

    @property
    def has_begun(self) -> bool:
        return self.path is not None and (self.path / BEGUN).exists()

    def make(self) -> Path:
        if self.path is not None:
            return self.path
        causes = []
        for place in self._places:
            try:
                place.parent.mkdir(parents=True, exist_ok=True)
                place.mkdir(mode=0o700, exist_ok=True)
                (place.parent / ".gitignore").write_text("*\n")
            except OSError as error:
                causes.append(f"{place.parent} ({error.strerror})")
                with suppress(OSError):
                    place.rmdir()
            else:
                _unused_marker(self._attempt).unlink(missing_ok=True)
                _prune(place.parent)
                return place
        raise UnavailableError(f"cannot keep a record of the run in {' or '.join(causes)}")

    def launch(self, instructions: Instructions) -> None:
        """Starts a supervisor that outlives this process, unless one was started before."""
        path = self.make()
        try:
            with (path / "lock").open("a") as lock:
                while not (self.has_begun or _take(lock, fcntl.LOCK_EX)):
                    time.sleep(0.01)
                if self.has_begun:
                    return
                # The supervisor inherits the lock, so it is never free while anything may start.
                # The instructions contain secrets, so they go by a pipe.
                with (path / OUTPUT).open("ab") as output:
                    subprocess.run(
                        [sys.executable, "-I", "-S", supervisor.__file__, path],
                        input=json.dumps(instructions).encode(),
                        stdout=output,
                        stderr=output,
                        pass_fds=[lock.fileno()],
                        start_new_session=True,
                        check=False,
                    )
        except OSError as error:
            if not self.has_begun:
                raise UnavailableError(f"could not start the run: {error}") from None
        if not self.has_begun:
            raise UnavailableError(self.with_output("could not start the run"))

    def result(self) -> AttemptStatus:
        path, host = self.path, self._attempt.partition("@")[2]
        if host and host != _host() and not (path and (path / STATUS).exists()):
            return _unknown(f"it was begun on {host}; ask there")
        if path is None and _unused_marker(self._attempt).exists():
            return AttemptStatus(AttemptState.NOT_STARTED)
        if path is None:
            return _unknown(f"there is no record of it in {self._places[0].parent}")
        try:
            return self._read(path)
        except (OSError, ValueError) as error:
            return _unknown(f"its record in {path} cannot be read: {error}")

    def _read(self, path: Path) -> AttemptStatus:
        with (path / "lock").open("a") as lock:
            if not _take(lock, fcntl.LOCK_SH):
                return AttemptStatus(AttemptState.RUNNING)
            if not (path / BEGUN).exists():
                return AttemptStatus(AttemptState.NOT_STARTED)
            if not (path / STATUS).exists():
                cause = "its supervisor ended with no exit status; the job may still be running"
                return _unknown(f"{cause}\nIts output is in {path / OUTPUT}")
        if failure := json.loads((path / STATUS).read_text())["failure"]:
            return AttemptStatus(AttemptState.FAILED, self.with_output(failure))
        return AttemptStatus(AttemptState.SUCCEEDED)

    def unanswered_for(self) -> timedelta:
        """Records that the job's service did not answer, and returns for how long it has not."""
        if self.path is None:
            return timedelta.max
        with suppress(FileExistsError):
            (self.path / _UNANSWERED).touch(exist_ok=False)
        return timedelta(seconds=time.time() - (self.path / _UNANSWERED).stat().st_mtime)

    def mark_answered(self) -> None:
        if self.path is not None:
            (self.path / _UNANSWERED).unlink(missing_ok=True)

    def with_output(self, headline: str) -> str:
        output = self.make() / OUTPUT
        return "\n".join([headline, *_last_lines(output), f"The whole output is in {output}"])


def _unknown(why: str) -> AttemptStatus:
    return AttemptStatus(AttemptState.UNKNOWN, why)


def _take(lock: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(lock, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _last_lines(output: Path) -> Sequence[str]:
    try:
        with output.open("rb") as file:
            file.seek(max(output.stat().st_size - 64_000, 0))
            text = file.read().decode(errors="replace")
    except OSError:
        return []
    lines = [line for line in scrub(_COLOUR.sub("", text)).splitlines() if line.strip()]
    return [f"  {line[:300]}" for line in lines[-_LAST_LINES:]]


def _prune(runs: Path) -> None:
    oldest = f"{datetime.now(UTC) - KEPT_FOR:%Y%m%d}"
    for old in runs.glob("????????T??????-*@*"):
        with suppress(OSError):
            if old.name < oldest and (old / STATUS).exists():
                shutil.rmtree(old)
