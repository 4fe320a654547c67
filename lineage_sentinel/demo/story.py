"""What happens in the demo. It acts only on the warehouse; every verdict is the server's."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lineage_sentinel.demo import gateway
from lineage_sentinel.demo.example import copy_example, pin_python
from lineage_sentinel.demo.jobs import JOBS, LOAD_PAYMENTS, Job
from lineage_sentinel.demo.pipeline import Pipeline, client_for
from lineage_sentinel.demo.server import Server, free_port, serving
from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.model.time import DAY
from lineage_sentinel.queries.incidents import IncidentJson


class Story:
    """The runs happen now, and their windows are the last five days."""

    def __init__(self, folder: Path, server: Server, pipeline: Pipeline) -> None:
        self._folder = folder
        self._pipeline = pipeline
        self.server = server
        today = datetime.now(UTC).date()
        *self.healthy_days, self.bad_day, self.next_day = (today - n * DAY for n in range(5, 0, -1))

    def night(self, day: date, *, faulty: bool = False) -> dict[str, Any]:
        gateway.export(self._folder, day, gateway.Flaw.NO_CURRENCY if faulty else None)
        return self._run(JOBS, day)

    def correct_source(self) -> dict[str, Any]:
        gateway.export(self._folder, self.bad_day)
        return self._run([LOAD_PAYMENTS], self.bad_day)

    def incidents(self) -> list[IncidentJson]:
        listed = self.server.get("incidents")["incidents"]
        return [self.server.get(f"incidents/{one['id']}") for one in listed]

    def incident(self) -> IncidentJson:
        incidents = self.incidents()
        if len(incidents) != 1:
            raise UnavailableError(f"one fault should open one incident, not {len(incidents)}")
        return incidents[0]

    def summary(self) -> dict[str, Any]:
        incident = self.incident()
        return {
            "events": self._pipeline.events,
            "incident": incident,
            "plan": self.server.get(f"incidents/{incident['id']}/plan"),
        }

    def _run(self, jobs: Sequence[Job], day: date) -> dict[str, Any]:
        rows = sum(self._pipeline.run(job, day, day + DAY) for job in jobs)
        self.server.wait_until_idle()
        still_open = self.server.get("incidents?status=open")["incidents"]
        return {"day": day, "jobs": len(jobs), "rows": rows, "open_incidents": len(still_open)}


@contextmanager
def staged(keep: Path | None, port: int = 0) -> Iterator[Story]:
    """A copy of the example project, with a server running on it."""
    with furnished(keep) as folder, serving(folder, free_port(port)) as server:
        client = client_for(server.url)
        with closing(client.transport):
            yield Story(folder, server, Pipeline(folder, client))


@contextmanager
def furnished(keep: Path | None) -> Iterator[Path]:
    with TemporaryDirectory(prefix="lineage-sentinel-demo-") as scratch:
        folder = (keep or Path(scratch)).resolve()
        _furnish(folder)
        yield folder


def _furnish(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise UsageError(f"{folder} is not empty: give --keep a new or empty folder")
        copy_example(folder)
        pin_python(folder)
    except OSError as error:
        raise UsageError(f"cannot put the demo in {folder}: {error.strerror}") from None
