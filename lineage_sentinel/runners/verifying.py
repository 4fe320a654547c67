"""What a backfill asks the warehouse: when the fault began, and whether the data is good now."""

from collections.abc import Callable
from contextlib import closing

from lineage_sentinel.backfill.partition_probes import answered, next_partition_probe, with_probes
from lineage_sentinel.checks.judge import judge
from lineage_sentinel.checks.requests import request_for
from lineage_sentinel.checks.wording import describe
from lineage_sentinel.lineage.backfill_writes import root_faults_at_sources
from lineage_sentinel.model.backfills import Scope, Task
from lineage_sentinel.model.commands import Command, DateIncident
from lineage_sentinel.model.findings import Status
from lineage_sentinel.model.incidents import Incident, PartitionProbe
from lineage_sentinel.model.measurements import MeasureRequest
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.writes import Write
from lineage_sentinel.store.view import View
from lineage_sentinel.warehouse.measure import Measurer


def requests_after(view: View, task: Task) -> dict[Name, MeasureRequest]:
    """By output. One that no contract or warehouse covers has none."""
    requests = {}
    for name in task.outputs:
        write = Write(0, name, view.now, view.now, task.job, window=task.window, mode=task.mode)
        write.rebuild = task.full_refresh
        if request := request_for(name, write, view.snapshot.catalog):
            request.partitions = None
            requests[name] = request
    return requests


def relapse(view: View, scope: Scope) -> str | None:
    """Says so if a source has failed a check since it was taken as corrected."""
    incident = view.snapshot.state.incidents.get(scope.incident) if scope.incident else None
    for root_fault in root_faults_at_sources(incident, view.snapshot.catalog) if incident else ():
        if scope.restoration is None or root_fault.since >= scope.restoration:
            return (
                f"{root_fault.dataset} has gone bad again: {describe(root_fault.finding)}; "
                "once it is corrected, say --restoration now"
            )
    return None


def why_not_corrected(
    view: View, source: Name, incident: Incident, measurer: Measurer
) -> str | None:
    """None if the warehouse now passes every check that the source failed."""
    catalog = view.snapshot.catalog
    bad = filter(None, map(view.snapshot.state.writes.get, incident.bad_writes))
    own = (one for one in bad if catalog.graph.canonical(one.dataset) == source)
    for window in {catalog.window(one) for one in own} or {None}:
        write = Write(0, source, view.now, view.now, window=window)
        if request := request_for(source, write, catalog):
            request.partitions = None
            write.measurements = {one.source: one for one in measurer.measure(request)}
        found = {one.key: one for one in judge(source, write, catalog) if one.is_verdict}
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
    """What is found goes into the view and the log. What stops it shows in the view's plan."""
    catalog, write_history, incidents = (
        view.snapshot.catalog,
        view.snapshot.write_history,
        view.snapshot.state.incidents,
    )
    incident = incidents.get(scope.incident) if scope.incident and not scope.onset else None
    if incident is None or next_partition_probe(incident, catalog, write_history) is None:
        return
    incidents.save(incident)
    found: list[PartitionProbe] = []
    with closing(Measurer(view.project)) as measurer:
        while wanted := next_partition_probe(incident, catalog, write_history):
            asked, request = wanted
            if request.dataset.namespace not in view.project.warehouses:
                asked.error = (
                    f"the variables of the warehouse {request.dataset.namespace} are unset"
                )
                incident.partition_probes = with_probes(incident, [asked])
                break
            partition_probe = answered(
                asked, measurer.measure(request), incident, catalog, write_history
            )
            assert partition_probe is not None  # a view does not change
            incident.partition_probes = with_probes(incident, [partition_probe])
            if partition_probe.error:
                break
            found.append(partition_probe)
    if found:
        send(DateIncident(incident.id, found))
