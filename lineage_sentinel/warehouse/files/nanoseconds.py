"""DuckDB cuts a time that has a zone to microseconds, so a key may only seem to repeat.

Such keys are counted again from a copy. All else is measured with the zone, which SQL may rely on.
"""

from msgspec.structs import replace

from lineage_sentinel.model.findings import Fault, Finding
from lineage_sentinel.model.measurements import SUITE, Measurement, MeasureRequest, ProfileTask
from lineage_sentinel.warehouse.files.plain import PlainFiles
from lineage_sentinel.warehouse.files.table import FileTable

_CUT = "timestamp[ns, tz="  # as Arrow spells the type


def cut_in_repeated_keys(found: Measurement, request: MeasureRequest, table: FileTable) -> set[str]:
    """The columns whose nanoseconds might tell the repeated keys apart."""
    keys: list[str | None] = [finding.column for finding in found.verdicts if _repeats(finding)]
    if found.duplicates and request.profile:
        keys += request.profile.key
    if not isinstance(table.stored, PlainFiles):
        return set()
    cut = {name for name, kind in table.rows.schema.items() if kind.startswith(_CUT)}
    if None in keys:  # a finding does not name the columns of a compound key
        return cut
    return {name for name in cut if any(name.lower() == (key or "").lower() for key in keys)}


def only_keys(request: MeasureRequest, found: Measurement) -> MeasureRequest:
    """For the same rows."""
    again = replace(request, window=request.window or found.window, partitions=None, metadata=None)
    if found.source == SUITE:
        return replace(again, profile=None)
    assert request.profile
    return replace(again, profile=ProfileTask(key=request.profile.key), suite=None)


def correct_repeats(found: Measurement, exact: Measurement) -> None:
    """If they could not be counted again, they stand."""
    if exact.rows != found.rows:
        return
    if exact.duplicates is not None:
        found.duplicates = exact.duplicates
    found.verdicts = [
        again if _repeats(first) and again.is_verdict else first
        for first, again in zip(found.verdicts, exact.verdicts, strict=True)
    ]


def _repeats(finding: Finding) -> bool:
    return finding.fault is Fault.DUPLICATES and finding.is_off
