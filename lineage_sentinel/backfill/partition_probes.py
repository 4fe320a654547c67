"""What to measure next in order to date a fault, and what the answer says.

The engine and `backfill plan` both follow this, so that either can take over from the other.
"""

from msgspec.structs import replace

from lineage_sentinel.backfill.onset import RootHistory, pasts_of
from lineage_sentinel.checks.judge import judge
from lineage_sentinel.checks.registry import CHECKS
from lineage_sentinel.checks.requests import locate, profile_for, stored_as
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.findings import Fault, Finding
from lineage_sentinel.model.incidents import Incident, PartitionProbe
from lineage_sentinel.model.measurements import (
    NUMBER_SOURCES,
    SUITE,
    WAREHOUSE,
    Measurement,
    MeasureRequest,
    SuiteTask,
)
from lineage_sentinel.model.time import Window
from lineage_sentinel.model.writes import Write

MOST_PARTITION_PROBES = 60  # of one root; each scans a partition


def next_partition_probe(
    incident: Incident, history: WriteHistory
) -> tuple[PartitionProbe, MeasureRequest] | None:
    """None once the warehouse can tell no more."""
    if not history.catalog.rules.warehouses:
        return None
    for past in pasts_of(incident, history):
        if request := request_to_date(past, history.catalog):
            assert request.window is not None
            return PartitionProbe(past.dataset, request.window), request
    return None


def request_to_date(past: RootHistory, catalog: Catalog) -> MeasureRequest | None:
    dataset = past.dataset
    if stored_as(dataset, catalog) is None or len(past.probes) >= MOST_PARTITION_PROBES:
        return None
    shown = [found for found in past.shown.values() if _is_of_a_partition(found, past, catalog)]
    window = past.next_window() if shown else None
    if window is None:
        return None
    request = locate(dataset, _as_if_for(window, past.first), catalog)
    if any(finding.check in CHECKS for finding in shown):
        request.profile = task = profile_for(dataset, request.dataset, catalog)
        columns = (found.column for found in shown if found.column and found.fault is Fault.NULLS)
        task.nulls = list(dict.fromkeys([*task.nulls, *columns]))
    suite = catalog.contract(dataset).suite
    if suite and any(finding.source == SUITE for finding in shown):
        request.suite = SuiteTask(suite)
    return request if request.window and (request.profile or request.suite) else None


def answered(
    asked: PartitionProbe,
    measurements: list[Measurement],
    incident: Incident,
    history: WriteHistory,
) -> PartitionProbe | None:
    """None if the partition was rewritten while it waited, or the root is no longer one."""
    catalog = history.catalog
    pasts = pasts_of(incident, history)
    past = next((root for root in pasts if root.dataset == asked.dataset), None)
    if past is None or past.is_rewritten(asked.window):
        return None
    probe = PartitionProbe(asked.dataset, asked.window, at=catalog.state.now)
    probe.error = next((taken.error for taken in measurements if taken.error), None)
    # An empty partition that no run is known to have written is from before the table began.
    was_written = any(catalog.window(write) == asked.window for write in past.writes)
    if not probe.error and (was_written or any(measurement.rows for measurement in measurements)):
        probe.findings = _verdicts(asked.window, measurements, past, catalog)
    return probe


def with_probes(incident: Incident, new: list[PartitionProbe]) -> list[PartitionProbe]:
    """The incident's probes, with each new one in place of any earlier one of its partition."""
    probes = incident.partition_probes
    for probe in new:
        place = probe.dataset, probe.window
        probes = [*(old for old in probes if (old.dataset, old.window) != place), probe]
    return probes


def _verdicts(
    window: Window, measurements: list[Measurement], past: RootHistory, catalog: Catalog
) -> list[Finding]:
    """Where events give the numbers the baseline is theirs, and a recount is held against it."""
    write, found = _as_if_for(window, past.first), dict[str, Finding]()
    for source in NUMBER_SOURCES:
        if source == WAREHOUSE or source in past.first.measurements:
            write.measurements = {
                source if measurement.source == WAREHOUSE else measurement.source: (
                    replace(measurement, source=source)
                    if measurement.source == WAREHOUSE
                    else measurement
                )
                for measurement in measurements
            }
            for finding in judge(past.dataset, write, catalog):
                if finding.is_verdict and finding.key in past.shown:
                    found.setdefault(finding.key, replace(finding, buckets=()))
    return list(found.values())


def _as_if_for(window: Window, like: Write) -> Write:
    return Write(0, like.dataset, like.at, like.started, like.job, window=window, mode=like.mode)


def _is_of_a_partition(finding: Finding, past: RootHistory, catalog: Catalog) -> bool:
    """Today's schema, or a query that ignores the window, would fail every old partition alike."""
    if finding.check == "rules":
        rules = catalog.contract(past.dataset).rules or ()
        return any(
            rule.name == finding.name and ":start" in (rule.query or ":start") for rule in rules
        )
    is_ours = finding.check in CHECKS or finding.source == SUITE
    return is_ours and finding.fault is not Fault.SCHEMA
