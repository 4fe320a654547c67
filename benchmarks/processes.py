"""The processes under measurement, and what they have used. It reads Linux's /proc."""

import io
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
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


def cpu_seconds(process: subprocess.Popen) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def resident_bytes(process: subprocess.Popen) -> int:
    pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE")
