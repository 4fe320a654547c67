"""When a table last got data, by a column of its own."""

from datetime import UTC, date, datetime, time
from zoneinfo import ZoneInfo

from lineage_sentinel.model import measurements as sources
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.measurements import Measurement, MeasureRequest
from lineage_sentinel.warehouse.adapters.base import DATE_LENGTH
from lineage_sentinel.warehouse.connections import Warehouse
from lineage_sentinel.warehouse.selection import find_column, find_table


def read_latest(warehouse: Warehouse, request: MeasureRequest, column: str) -> Measurement:
    """When a table last got data, by its own column. An empty table has no such time."""
    with warehouse.session() as session:
        table = find_table(session, request.table or request.dataset.name)
        value = session.scalar(warehouse.adapter.latest(find_column(table, column)))
    try:
        latest = None if value is None else _instant_of(value, ZoneInfo(request.timezone))
    except (ValueError, OverflowError):
        raise UsageError(f"column {column} holds neither dates nor timestamps") from None
    return Measurement(source=sources.LATEST, at=datetime.now(UTC), latest=latest)


def _instant_of(value: object, zone: ZoneInfo) -> datetime:
    """A date stands for its first moment in the project's zone."""
    if isinstance(value, str):
        value = (datetime if len(value) > DATE_LENGTH else date).fromisoformat(value)
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)
    if isinstance(value, date):
        return datetime.combine(value, time.min, zone).astimezone(UTC)
    raise ValueError("not a time")
