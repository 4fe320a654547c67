"""What happens in the demo, on a copy of the example project. Every verdict is the server's."""

import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lineage_sentinel.demo import gateway
from lineage_sentinel.demo.pipeline import JOBS, LOAD_PAYMENTS, Job, Pipeline, client_for
from lineage_sentinel.demo.server import Server, serving
from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.model.time import DAY
from lineage_sentinel.queries.incidents import IncidentJson

_DAYS_IN_THE_PAST = 28
PARTS = ("sentinel.yml", "expectations", "routing", "backfill", "alert-tests")


def example_folder() -> Path:
    """The folder with `PARTS` in it. In a checkout that is the top, which has much else."""
    here = Path(__file__).resolve().parent
    for folder in (here / "project", here.parents[1]):
        if all((folder / part).exists() for part in PARTS):
            return folder
    raise UnavailableError("this installation lacks the example project: install it again")


def copy_example(target: Path) -> None:
    """Contents only: the copy can be edited even where the installation is read-only."""
    source = example_folder()
    for part in PARTS:
        for path in (source / part, *(source / part).rglob("*")):
            if path.is_file():
                copy = target / path.relative_to(source)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)


class Story:
    """The runs happen now, and their windows are the last five days."""

    def __init__(self, folder: Path, server: Server, pipeline: Pipeline) -> None:
        self._folder = folder
        self._pipeline = pipeline
        self.server = server
        today = datetime.now(UTC).date()
        *self.healthy_days, self.bad_day, self.next_day = (today - n * DAY for n in range(5, 0, -1))

    def load_the_past(self) -> None:
        """What the source held before anybody watched it. A monitor learns from that."""
        first = self.healthy_days[0]
        for days_before in range(_DAYS_IN_THE_PAST, 0, -1):
            gateway.export(self._folder, first - days_before * DAY)
        Pipeline(self._folder, None).run(LOAD_PAYMENTS, first - _DAYS_IN_THE_PAST * DAY, first)

    def night(self, day: date, *, faulty: bool = False) -> dict[str, Any]:
        gateway.export(self._folder, day, gateway.Flaw.NO_CURRENCY if faulty else None)
        return self._run(JOBS, day)

    def correct_source(self) -> dict[str, Any]:
        gateway.export(self._folder, self.bad_day)
        return self._run([LOAD_PAYMENTS], self.bad_day)

    def incident(self) -> IncidentJson:
        listed = self.server.get("incidents")["incidents"]
        if len(listed) != 1:
            raise UnavailableError(f"one fault should open one incident, not {len(listed)}")
        incident: IncidentJson = self.server.get(f"incidents/{listed[0]['id']}")
        return incident

    def summary(self) -> dict[str, Any]:
        incident = self.incident()
        plan = self.server.get(f"incidents/{incident['id']}/plan")
        return {"events": self._pipeline.events, "incident": incident, "plan": plan}

    def _run(self, jobs: Sequence[Job], day: date) -> dict[str, Any]:
        rows = sum(self._pipeline.run(job, day, day + DAY) for job in jobs)
        self.server.wait_until_idle()
        still_open = self.server.get("incidents?status=open")["incidents"]
        return {"day": day, "jobs": len(jobs), "rows": rows, "open_incidents": len(still_open)}


@contextmanager
def served_example(keep: Path | None, port: int = 0) -> Iterator[Story]:
    """A copy of the example project, with a server running on it."""
    with example_copy(keep) as folder, serving(folder, port) as server:
        client = client_for(server.url)
        with closing(client.transport):
            yield Story(folder, server, Pipeline(folder, client))


@contextmanager
def example_copy(keep: Path | None) -> Iterator[Path]:
    """A copy of the example project, in `keep` or else in a temporary folder."""
    with TemporaryDirectory(prefix="lineage-sentinel-demo-") as scratch:
        folder = (keep or Path(scratch)).resolve()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if any(folder.iterdir()):
                raise UsageError(f"{folder} is not empty: give --keep a new or empty folder")
            copy_example(folder)
            # Its commands must use this Python, which may not be the one on the PATH.
            jobs = folder / "backfill" / "jobs.yml"
            python = json.dumps(sys.executable, ensure_ascii=False)
            jobs.write_text(jobs.read_text("utf-8").replace("[python,", f"[{python},"), "utf-8")
        except OSError as error:
            raise UsageError(f"cannot put the demo in {folder}: {error.strerror}") from None
        yield folder
