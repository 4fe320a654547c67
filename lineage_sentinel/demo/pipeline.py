"""Runs the example's jobs on its SQLite warehouse, and reports each run as any producer would."""

import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, time
from pathlib import Path

from openlineage.client import OpenLineageClient, event_v2
from openlineage.client.event_v2 import InputDataset, OutputDataset, Run, RunEvent, RunState
from openlineage.client.facet_v2 import column_lineage_dataset as lineage
from openlineage.client.facet_v2 import nominal_time_run, schema_dataset
from openlineage.client.facet_v2 import output_statistics_output_dataset as statistics
from openlineage.client.transport.http import HttpConfig, HttpTransport
from openlineage.client.transport.transport import Transport
from openlineage.client.uuid import generate_new_uuid

from lineage_sentinel.clock import Clock, utc_now
from lineage_sentinel.demo import gateway
from lineage_sentinel.demo.jobs import Job

FILE = "warehouse.db"
NAMESPACE = "sqlite://warehouse"
_JOBS = "nightly"
_PRODUCER = "https://example.com/nightly"


def client_for(url: str) -> OpenLineageClient:
    """Sends everything straight to `url`, whatever this machine's own settings say."""
    transport = HttpTransport(HttpConfig(url, timeout=30))
    transport.session.trust_env = False
    return client_with(transport)


def client_with(transport: Transport) -> OpenLineageClient:
    client = OpenLineageClient(transport=transport, config={"filters": []})
    client.transport = transport  # OPENLINEAGE_DISABLED overrides the argument
    return client


class Pipeline:
    def __init__(
        self, folder: Path, client: OpenLineageClient | None, clock: Clock = utc_now
    ) -> None:
        self._clock = clock
        self._folder = folder
        self._client = client
        self.events = 0

    def run(self, job: Job, start: date, end: date) -> int:
        """Rebuild the days from `start` up to `end`. Returns how many rows that wrote."""
        edges = (datetime.combine(day, time.min, UTC).isoformat() for day in (start, end))
        window = nominal_time_run.NominalTimeRunFacet(*edges)
        run = Run(str(generate_new_uuid()), {"nominalTime": window})
        self._emit(RunState.START, job, run)
        try:
            rows = self._rebuild(job, {"start": start.isoformat(), "end": end.isoformat()})
        except sqlite3.Error:
            self._emit(RunState.FAIL, job, run)
            raise
        self._emit(RunState.COMPLETE, job, run, rows)
        return rows

    def _rebuild(self, job: Job, days: dict[str, str]) -> int:
        columns = ", ".join(f"{column} {kind}" for column, kind in job.types.items())
        with closing(sqlite3.connect(self._folder / FILE, timeout=30)) as warehouse, warehouse:
            warehouse.execute("attach ? as gateway", [str(self._folder / gateway.FILE)])
            warehouse.execute(f"create table if not exists {job.table} ({columns})")
            warehouse.execute(f"delete from {job.table} where day >= :start and day < :end", days)
            return warehouse.execute(f"insert into {job.table} {job.select}", days).rowcount

    def _emit(self, state: RunState, job: Job, run: Run, rows: int | None = None) -> None:
        if self._client is None:
            return
        self._client.emit(
            RunEvent(
                eventType=state,
                eventTime=self._clock().isoformat(),
                producer=_PRODUCER,
                run=run,
                job=event_v2.Job(_JOBS, job.name),
                inputs=[InputDataset(NAMESPACE, table) for table in job.inputs],
                outputs=[_output(job, rows)],
            )
        )
        self.events += 1


def _output(job: Job, rows: int | None) -> OutputDataset:
    fields = [schema_dataset.SchemaDatasetFacetFields(*column) for column in job.types.items()]
    fed_by = {
        column: lineage.Fields([lineage.InputField(NAMESPACE, table, by) for table, by in sources])
        for column, sources in job.sources.items()
        if sources
    }
    output = OutputDataset(NAMESPACE, job.table)
    output.facets = {"schema": schema_dataset.SchemaDatasetFacet(fields)}
    if fed_by:
        output.facets["columnLineage"] = lineage.ColumnLineageDatasetFacet(fed_by)
    if rows is not None:
        counted = statistics.OutputStatisticsOutputDatasetFacet(rowCount=rows)
        output.outputFacets = {"outputStatistics": counted}
    return output
