"""Dates a fault in the warehouse, where no server has done so."""

from collections.abc import Callable
from contextlib import closing

from lineage_sentinel.backfill.partition_probes import answered, next_partition_probe, with_probes
from lineage_sentinel.model.backfills import Scope
from lineage_sentinel.model.commands import Command, DateIncident
from lineage_sentinel.model.incidents import PartitionProbe
from lineage_sentinel.store.view import View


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
    from lineage_sentinel.warehouse.measure import Measurer  # slow to import, and seldom needed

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
