"""What a project asks of its warehouses that their adapters are known not to do."""

from collections.abc import Iterator

from lineage_sentinel.config.connections import WarehouseSettings
from lineage_sentinel.config.problems import Problem
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.warehouse.trusted import writer_of


def refusals(project: Project) -> Iterator[Problem]:
    """An entry with no namespace is refused only if no warehouse could serve it."""
    for entry in project.rules.datasets:
        if entry.trusted:
            own = project.rules.aliases.get(entry.namespace or "", entry.namespace)
            spaces = [space for space in project.warehouses if own in (None, space)]
            reasons = [_why_not(entry.name, space, project.warehouses[space]) for space in spaces]
            if reasons and all(reasons):
                yield Problem("sentinel.yml", None, f"trusted view of {entry.name}: {reasons[0]}")


def _why_not(table: str, namespace: str, settings: WarehouseSettings) -> str | None:
    try:
        writer_of(table, namespace, settings)
    except UsageError as error:
        return str(error)
    return None
