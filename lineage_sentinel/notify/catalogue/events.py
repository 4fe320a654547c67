"""A report as OpenLineage events. Importing the client takes a third of a second."""

from datetime import timedelta
from importlib.metadata import version
from typing import Any

from openlineage.client import event_v2 as ol
from openlineage.client import facet_v2 as facets
from openlineage.client.facet_v2 import data_quality_assertions_dataset as assertions
from openlineage.client.facet_v2 import data_quality_metrics_input_dataset as metrics
from openlineage.client.facet_v2 import parent_run, schema_dataset
from openlineage.client.uuid import generate_static_uuid

from lineage_sentinel.model.catalogue import (
    PRODUCER,
    Checked,
    Rewritten,
    RunKey,
    RunReport,
    Verdict,
)
from lineage_sentinel.model.events import EventType
from lineage_sentinel.model.findings import Status

_NAME = "lineage-sentinel"
_VERSION = version(_NAME)
_SEVERITIES = {Status.WARN: "warn", Status.CRITICAL: "error", Status.ERROR: "error"}


def events_of(report: RunReport) -> list[ol.RunEvent]:
    """The same each time, so that a repeat adds nothing."""
    return [_event(report, state) for state in report.states]


def _event(report: RunReport, state: EventType) -> ol.RunEvent:
    is_start = state is EventType.START
    inputs = [ol.InputDataset(*name) for name in report.inputs]
    if report.checked:
        verdicts = {} if is_start else _quality_facets(report.checked)
        inputs.append(ol.InputDataset(*report.checked.dataset, inputFacets=verdicts))
    # Catalogues order a run's events by their times, so its START must not tie with its end.
    at = report.at if is_start else max(report.at, report.run.began + timedelta(milliseconds=1))
    kind = facets.job_type_job.JobTypeJobFacet(
        processingType="BATCH",
        integration=_NAME,
        jobType="TEST" if report.checked else "BACKFILL",
        producer=PRODUCER,
    )
    return ol.RunEvent(
        eventTime=at.isoformat(),
        eventType=ol.RunState(state.value),
        producer=PRODUCER,
        run=ol.Run(_run_id(report.run), _run_facets(report, is_start)),
        job=ol.Job(*report.run.job, facets={"jobType": kind}),
        inputs=inputs,
        outputs=list(map(_output, report.outputs)),
    )


def _run_id(run: RunKey) -> str:
    return str(generate_static_uuid(run.began, "\n".join((*run.job, run.seed)).encode()))


def _run_facets(report: RunReport, is_start: bool) -> dict[str, Any]:
    # Without this facet, DataHub answers 500 to a producer that it does not know.
    engine = facets.processing_engine_run.ProcessingEngineRunFacet
    found: dict[str, Any] = {"processing_engine": engine(_VERSION, _NAME, producer=PRODUCER)}
    if report.window:
        start, end = (edge.isoformat() for edge in report.window)
        nominal = facets.nominal_time_run.NominalTimeRunFacet
        found["nominalTime"] = nominal(start, end, producer=PRODUCER)
    if report.parent:
        run, job = parent_run.Run(_run_id(report.parent)), parent_run.Job(*report.parent.job)
        found["parent"] = parent_run.ParentRunFacet(run, job, producer=PRODUCER)
    if report.failure and not is_start:
        error = facets.error_message_run.ErrorMessageRunFacet
        found["errorMessage"] = error(report.failure, "python", producer=PRODUCER)
    return found


def _quality_facets(checked: Checked) -> dict[str, Any]:
    verdicts = list(map(_assertion, checked.verdicts))
    listed = assertions.DataQualityAssertionsDatasetFacet(verdicts, producer=PRODUCER)
    found: dict[str, Any] = {"dataQualityAssertions": listed}
    if checked.rows is not None or checked.columns:
        columns = {
            name: metrics.ColumnMetrics(stats.nulls, stats.distinct, min=stats.min, max=stats.max)
            for name, stats in checked.columns.items()
        }
        found["dataQualityMetrics"] = metrics.DataQualityMetricsInputDatasetFacet(
            columnMetrics=columns, rowCount=checked.rows, producer=PRODUCER
        )
    return found


def _assertion(verdict: Verdict) -> assertions.Assertion:
    # Marquez shows only the name and a pass or a fail.
    note = {Status.WARN: " (warning)", Status.ERROR: " (could not be checked)"}
    return assertions.Assertion(
        assertion=verdict.check + note.get(verdict.status, ""),
        success=verdict.status is Status.OK,
        column=verdict.column,
        severity=_SEVERITIES.get(verdict.status),
        description=verdict.words,
    )


def _output(output: Rewritten) -> ol.OutputDataset:
    if not output.schema:
        return ol.OutputDataset(*output.dataset)
    field = schema_dataset.SchemaDatasetFacetFields
    fields = [field(name, kind or None) for name, kind in output.schema.items()]
    schema = schema_dataset.SchemaDatasetFacet(fields, producer=PRODUCER)
    return ol.OutputDataset(*output.dataset, facets={"schema": schema})
