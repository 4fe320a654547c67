"""dbt, through dbt-ol: in its default mode and with --consume-structured-logs."""

import re

from lineage_sentinel.events.assertions import Assertion
from lineage_sentinel.events.datasets import Dataset, EventDraft
from lineage_sentinel.events.names import owner_name
from lineage_sentinel.events.producers.base import Producer, ProducerTraits
from lineage_sentinel.events.producers.dbt_sql import complete_lineage
from lineage_sentinel.events.values import Json, at, facet, label, mapping, objects, word
from lineage_sentinel.model.events import DatasetRef, EventType, Role, Shape
from lineage_sentinel.model.findings import Status
from lineage_sentinel.model.measurements import DBT_TOTAL, DBT_WRITTEN
from lineage_sentinel.model.time import Grain
from lineage_sentinel.model.writes import WriteMode

# From this release of openlineage-dbt on, every test that ran gives its number of failures.
_COUNTS_FAILURES_SINCE = (1, 47)
_RELEASE = re.compile(r"/(\d{1,4})\.(\d{1,4})\.[^/]*/integration/dbt")
_TEST_RAN = re.compile(r"Got \d+ results?")
# A backfill selects it. A space, comma, + or * would select other models too.
BUILT_NODE = re.compile(r"(?:model|seed|snapshot)\.[\w.-]+")

_ROLES = {"job": Role.BATCH, "test": Role.TEST, "sql": Role.DETAIL}
_SHAPES = {"view": Shape.VIEW, "ephemeral": Shape.EPHEMERAL, "snapshot": Shape.SNAPSHOT}
_REBUILT = ("table", "view", "seed", "ephemeral", "materialized_view", "dynamic_table")
_GRAINS: dict[str, Grain] = {"hour": "hour", "day": "day", "month": "month", "year": "year"}


def _refine(draft: EventDraft) -> None:
    event = draft.event
    event.role = _ROLES.get(draft.job_type, event.role)
    if event.role is not Role.TASK:
        draft.outputs = []  # a test "writes" an audit table that does not exist
    if event.role is Role.DETAIL:
        draft.inputs, draft.sql = [], ""
    _read_catalog(draft.inputs + draft.outputs)
    for dataset in draft.inputs:
        _configure(dataset)
    node = facet(draft.job, "dbt_node")
    if event.role is Role.TASK:
        _read_model(draft, node)
    elif event.role is Role.TEST and word(node.get("unique_id")).startswith("source."):
        _read_source_owner(draft)


def _correct_results(draft: EventDraft, results: list[Assertion], on_run: bool) -> list[Assertion]:
    """dbt reports tests that were skipped, or could not be run, as failures."""
    release = _RELEASE.search(draft.producer_url)
    recent = release is not None and (int(release[1]), int(release[2])) >= _COUNTS_FAILURES_SINCE
    counts = recent or any(result.actual is not None for result in results)
    summary = word(facet(draft.job, "dbt_node").get("unique_id")).startswith(("model.", "source."))
    corrected = []
    for result in results:
        if on_run or (result.name == result.type and counts and result.column is None):
            # A model's summary puts a singular test on just one of the datasets that it read.
            # The test's own event names them all.
            if summary and recent:
                continue
            result = result._replace(name=result.name.rpartition(".")[2], type="")
        corrected.append(result._replace(status=_status(draft, result, counts)))
    return corrected


def _status(draft: EventDraft, result: Assertion, counts: bool) -> Status:
    if result.status not in (Status.CRITICAL, Status.WARN):
        return result.status
    if draft.event.type is EventType.ABORT:
        return Status.SKIPPED
    if result.actual or _TEST_RAN.search(draft.error):
        return result.status
    if draft.error and (counts or "Error" in draft.error):
        return Status.ERROR
    if result.actual is None and counts:
        # Only `dbt build` skips tests, so under `dbt test` one with no result has errored.
        job = str(draft.event.job)
        tested = job.endswith(".test") and not job.endswith(".build.test")
        return Status.ERROR if tested else Status.SKIPPED
    return result.status


def _read_model(draft: EventDraft, node: Json) -> None:
    event = draft.event
    event.last_try = event.type is EventType.FAIL
    event.rebuild = facet(draft.run, "dbt_run").get("full_refresh") is True
    unique_id = label(node.get("unique_id"))
    if unique_id and BUILT_NODE.fullmatch(unique_id):
        event.node = unique_id
        event.site = ".".join(filter(None, map(label, (node.get("database"), node.get("schema")))))
    for dataset in draft.outputs:
        if draft.job_type in ("seed", "snapshot"):
            _materialize(dataset.ref, draft.job_type, "")
        override = at(_configure(dataset), "incremental", "full_refresh")
        if isinstance(override, bool):
            event.rebuild = override
        if dataset.ref.shape is Shape.SNAPSHOT:
            event.rebuild = False  # --full-refresh leaves snapshots alone


def _configure(dataset: Dataset) -> Json:
    ref = dataset.ref
    exposures = objects(facet(dataset.facets, "dbt_exposures").get("exposures"))
    ref.exposures = tuple(filter(None, (label(exposure.get("name")) for exposure in exposures)))
    config = mapping(facet(dataset.facets, "dbt_model").get("config"))
    incremental = mapping(config.get("incremental"))
    if materialized := word(config.get("materialized")):
        _materialize(ref, materialized, word(incremental.get("strategy")))
    ref.time_column = label(incremental.get("event_time"))
    ref.grain = _GRAINS.get(word(incremental.get("batch_size")))
    ref.owner = ref.owner or owner_name(config.get("owner"))
    return config


def _materialize(ref: DatasetRef, materialized: str, strategy: str) -> None:
    ref.shape = _SHAPES.get(materialized, Shape.TABLE)
    ref.mode = write_mode(materialized, strategy) or ref.mode


def write_mode(materialized: str, strategy: str) -> WriteMode | None:
    """None for a materialization of the user's own."""
    if materialized in _REBUILT:
        return WriteMode.FULL
    if strategy in ("microbatch", "insert_overwrite"):
        return WriteMode.PARTITION
    return WriteMode.MERGE if materialized in ("incremental", "snapshot") else None


def _read_catalog(datasets: list[Dataset]) -> None:
    """Once `dbt docs generate` has run, schemas and row counts come from its catalog.

    There every column has a type, while one declared in YAML always has a description, if only
    an empty one. So a typed schema with an undescribed column proves that a catalog exists.
    """
    typed = [found for found in datasets if found.ref.schema and all(found.ref.schema.values())]
    exists = any(
        field.get("description") is None
        for dataset in typed
        for field in objects(facet(dataset.facets, "schema").get("fields"))
    )
    listed = {dataset.ref.name for dataset in typed} if exists else set()
    for ref, _, _ in datasets:
        ref.schema_is_partial = ref.schema is not None and ref.name not in listed
        if ref.rows is not None:
            # PostgreSQL's catalog has no row counts.
            total = ref.name in listed and not ref.name.namespace.startswith("postgres")
            ref.source = DBT_TOTAL if total else DBT_WRITTEN


def _read_source_owner(draft: EventDraft) -> None:
    for tag in objects(facet(draft.run, "tags").get("tags")):
        if tag.get("key") == "owner":
            for ref, _, _ in draft.inputs:
                ref.owner = ref.owner or owner_name(tag.get("value"))


PRODUCER = Producer(
    ProducerTraits(
        reuses_run_id_for_batches=True,
        parent_is_build=True,
        reports_when_build_ends=True,
        tests_count_failing_rows=True,
        test_judges_inputs_together=True,
        error_advice="for the error's text here, run dbt-ol with --consume-structured-logs",
    ),
    marker_facet="dbt_version",
    refine=_refine,
    complete_lineage=complete_lineage,
    correct_results=_correct_results,
)
