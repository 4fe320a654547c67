"""The example's nightly jobs, which run on SQLite and report each run as any producer would."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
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

FILE = "warehouse.db"
NAMESPACE = "sqlite://warehouse"
_JOBS = "nightly"
_PRODUCER = "https://example.com/nightly"


@dataclass(frozen=True)
class Job:
    """Replaces the days from `:start` up to `:end` in one table."""

    name: str
    table: str
    columns: dict[str, str]  # each with its type, then every `table.column` that feeds it
    select: str

    @property
    def types(self) -> dict[str, str]:
        return {column: text.split()[0] for column, text in self.columns.items()}

    @property
    def sources(self) -> dict[str, list[list[str]]]:
        return {
            column: [source.split(".") for source in text.split()[1:]]
            for column, text in self.columns.items()
        }

    @property
    def inputs(self) -> list[str]:
        return sorted({table for sources in self.sources.values() for table, _ in sources})


LOAD_PAYMENTS = Job(
    "load_payments",
    "raw_payments",
    {
        "day": "date",
        "payment_id": "text",
        "merchant_id": "text",
        "amount": "real",
        "currency": "text",
        "status": "text",
    },
    "select * from gateway.payments where day >= :start and day < :end",
)


# In an order that can be run.
JOBS = (
    LOAD_PAYMENTS,
    Job(
        "load_fx_rates",
        "raw_fx_rates",
        {"day": "date", "currency": "text", "usd_rate": "real"},
        "select * from gateway.fx_rates where day >= :start and day < :end",
    ),
    Job(
        "stage_payments",
        "stg_payments",
        {
            "day": "date raw_payments.day",
            "payment_id": "text raw_payments.payment_id",
            "merchant_id": "text raw_payments.merchant_id",
            "currency": "text raw_payments.currency",
            "amount_usd": "real raw_payments.amount raw_payments.currency raw_fx_rates.usd_rate",
        },
        """
        select day, payment_id, merchant_id, currency, round(amount * usd_rate, 2)
        from raw_payments left join raw_fx_rates using (day, currency)
        where day >= :start and day < :end and status = 'captured'
        """,
    ),
    Job(
        "build_payouts",
        "merchant_payouts",
        {
            "day": "date stg_payments.day",
            "merchant_id": "text stg_payments.merchant_id",
            "currency": "text stg_payments.currency",
            "payments": "integer stg_payments.payment_id",
            "payout_usd": "real stg_payments.amount_usd",
        },
        """
        select day, merchant_id, currency, count(payment_id), round(sum(amount_usd) * 0.98, 2)
        from stg_payments where day >= :start and day < :end
        group by day, merchant_id, currency
        """,
    ),
    Job(
        "post_ledger",
        "ledger_entries",
        {
            "day": "date stg_payments.day",
            "payment_id": "text stg_payments.payment_id",
            "account": "text stg_payments.merchant_id",
            "credit_usd": "real stg_payments.amount_usd",
        },
        """
        select day, payment_id, 'payable:' || merchant_id, round(amount_usd * 0.98, 2)
        from stg_payments where day >= :start and day < :end
        """,
    ),
    Job(
        "sum_revenue",
        "daily_revenue",
        {"day": "date stg_payments.day", "revenue_usd": "real stg_payments.amount_usd"},
        """
        select day, round(sum(amount_usd) * 0.02, 2)
        from stg_payments where day >= :start and day < :end
        group by day
        """,
    ),
    Job(
        "roll_revenue",
        "revenue_7d",
        {"day": "date daily_revenue.day", "revenue_usd": "real daily_revenue.revenue_usd"},
        """
        select latest.day, round(sum(week.revenue_usd), 2)
        from daily_revenue latest
        join daily_revenue week on week.day between date(latest.day, '-6 days') and latest.day
        where latest.day >= :start and latest.day < :end
        group by latest.day
        """,
    ),
)


def client_for(url: str) -> OpenLineageClient:
    """Sends everything straight to `url`, whatever this machine's own settings say."""
    transport = HttpTransport(HttpConfig(url, timeout=30))
    transport.session.trust_env = False
    return client_with(transport)


def client_with(transport: Transport) -> OpenLineageClient:
    client = OpenLineageClient(transport=transport, config={"filters": []})
    client.transport = transport  # OPENLINEAGE_DISABLED overrides the argument
    return client


@dataclass
class Pipeline:
    folder: Path
    client: OpenLineageClient | None
    clock: Clock = utc_now
    events: int = 0  # how many it has sent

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
        with closing(sqlite3.connect(self.folder / FILE, timeout=30)) as warehouse, warehouse:
            warehouse.execute("attach ? as gateway", [str(self.folder / gateway.FILE)])
            warehouse.execute(f"create table if not exists {job.table} ({columns})")
            warehouse.execute(f"delete from {job.table} where day >= :start and day < :end", days)
            return warehouse.execute(f"insert into {job.table} {job.select}", days).rowcount

    def _emit(self, state: RunState, job: Job, run: Run, rows: int | None = None) -> None:
        if self.client is None:
            return
        event = RunEvent(
            eventType=state,
            eventTime=self.clock().isoformat(),
            producer=_PRODUCER,
            run=run,
            job=event_v2.Job(_JOBS, job.name),
            inputs=[InputDataset(NAMESPACE, table) for table in job.inputs],
            outputs=[_output(job, rows)],
        )
        self.client.emit(event)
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
