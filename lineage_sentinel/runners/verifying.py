"""What a backfill asks the warehouse: when the fault began, and whether the data is good now."""

from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING

from lineage_sentinel.backfill.partition_probes import answered, next_partition_probe, with_probes
from lineage_sentinel.checks.judge import judge
from lineage_sentinel.checks.requests import request_for
from lineage_sentinel.checks.wording import describe
from lineage_sentinel.lineage.backfill_writes import source_faults
from lineage_sentinel.model.backfills import Scope, Task
from lineage_sentinel.model.commands import Command, DateIncident
from lineage_sentinel.model.findings import Status
from lineage_sentinel.model.incidents import Incident, PartitionProbe
from lineage_sentinel.model.measurements import MeasureRequest
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.writes import Write
from lineage_sentinel.store.view import View

if TYPE_CHECKING:
    from lineage_sentinel.warehouse.measure import Measurer


def requests_after(view: View, task: Task) -> dict[Name, MeasureRequest]:
    """What to measure on each of the task's outputs that has a contract and a warehouse."""
    requests = {}
    for name in task.outputs:
        write = Write(0, name, view.now, view.now, task.job, window=task.window, mode=task.mode)
        write.rebuild = task.full_refresh
        if request := request_for(name, write, view.catalog):
            request.partitions = None
            requests[name] = request
    return requests


def relapse(view: View, scope: Scope) -> str | None:
    """Says so if a source has failed a check since it was taken as corrected."""
    incident = view.state.incidents.get(scope.incident) if scope.incident else None
    if incident is None:
        return None
    for root_fault in source_faults(incident, view.catalog):
        if scope.restoration is None or root_fault.since >= scope.restoration:
            return (
                f"{root_fault.dataset} has gone bad again: {describe(root_fault.finding)}; "
                "once it is corrected, say --restoration now"
            )
    return None


def why_not_corrected(
    view: View, source: Name, incident: Incident, measurer: "Measurer"
) -> str | None:
    """None if the warehouse now passes every check that the source failed."""
    catalog = view.catalog
    bad = filter(None, map(view.state.writes.get, incident.bad_writes))
    own = (write for write in bad if catalog.graph.canonical(write.dataset) == source)
    for window in set(map(catalog.window, own)) or {None}:
        write = Write(0, source, view.now, view.now, window=window)
        if request := request_for(source, write, catalog):
            request.partitions = None
            write.measurements = {result.source: result for result in measurer.measure(request)}
        findings = judge(source, write, catalog)
        found = {finding.key: finding for finding in findings if finding.is_verdict}
        for key in incident.faults:
            if key not in found:
                return (
                    f"nothing shows that {source} has been corrected: run its tests again, or say "
                    "so with --restoration now"
                )
            if found[key].status is not Status.OK:
                return f"{source} is still bad: {describe(found[key])}"
    return None


def date_fault(view: View, scope: Scope, send: Callable[[Command], object]) -> None:
    """Searches the warehouse for the fault's onset, if no server has done so.

    What is found goes into the view and the log. An error shows in the view's plan.
    """
    history, incidents = view.snapshot.write_history, view.state.incidents
    incident = incidents.get(scope.incident) if scope.incident and not scope.onset else None
    if incident is None or next_partition_probe(incident, history) is None:
        return
    from lineage_sentinel.warehouse.measure import Measurer  # slow, and most plans ask nothing

    incidents.save(incident)
    found: list[PartitionProbe] = []
    with closing(Measurer(view.project)) as measurer:
        while wanted := next_partition_probe(incident, history):
            asked, request = wanted
            if (namespace := request.dataset.namespace) not in view.project.warehouses:
                asked.error = f"the variables of the warehouse {namespace} are unset"
                incident.partition_probes = with_probes(incident, [asked])
                break
            probe = answered(asked, measurer.measure(request), incident, history)
            assert probe is not None  # a view does not change
            incident.partition_probes = with_probes(incident, [probe])
            if probe.error:
                break
            found.append(probe)
    if found:
        send(DateIncident(incident.id, found))
