"""The processes under measurement, and what they have used. It reads Linux's /proc."""

import io
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.nightly import write_project
from tests.support.server import Server

PATIENCE = 600  # seconds, for anything to finish


@contextmanager
def project(files: dict[str, dict]) -> Iterator[Path]:
    with TemporaryDirectory(prefix="sentinel-benchmark-") as name:
        write_project(Path(name), files)
        yield Path(name)


class QuietServer(Server):
    """Prints its log only after an error. It is killed: a slow stop must not cost the figures."""

    stop = Server.kill

    def __exit__(self, kind, *_):
        with redirect_stdout(sys.stderr if kind else io.StringIO()):
            super().__exit__()


@contextmanager
def running(module: str, *arguments: object) -> Iterator[subprocess.Popen]:
    with subprocess.Popen([sys.executable, "-m", module, *map(str, arguments)]) as process:
        try:
            yield process
        finally:
            process.kill()


def output_of(module: str, *arguments: object) -> bytes:
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


def replay_into_store(folder: Path, events: Path) -> None:
    store = f"sqlite:///{folder / 'sentinel.db'}"
    output_of("lineage_sentinel", "replay", events, "--project", folder, "--db", store, "--json")


def family(process: subprocess.Popen) -> list[int]:
    """Its id, and those of all the processes that descend from it."""
    pids = [process.pid]
    for pid in pids:
        for listed in Path(f"/proc/{pid}/task").glob("*/children"):
            with suppress(OSError):  # that thread has ended
                pids += map(int, listed.read_text().split())
    return pids


def cpu_seconds(process: subprocess.Popen) -> float:
    """With its descendants', also of those that have ended."""
    fields = (stat.rpartition(")")[2].split() for stat in _of_family(process, "stat"))
    return sum(int(ticks) for own in fields for ticks in own[11:15]) / os.sysconf("SC_CLK_TCK")


def resident_bytes(process: subprocess.Popen) -> int:
    pages = sum(int(statm.split()[1]) for statm in _of_family(process, "statm"))
    return pages * os.sysconf("SC_PAGE_SIZE")


def _of_family(process: subprocess.Popen, file: str) -> Iterator[str]:
    for pid in family(process):
        with suppress(OSError):
            yield Path(f"/proc/{pid}/{file}").read_text()
