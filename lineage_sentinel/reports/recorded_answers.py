"""Fits what the warehouse once answered to what another project would have asked."""

from msgspec.structs import replace

from lineage_sentinel.model.log import Measured
from lineage_sentinel.model.measurements import METADATA, WAREHOUSE, Measurement, MeasureRequest
from lineage_sentinel.model.metadata import TableState
from lineage_sentinel.model.names import Name


class RecordedAnswers:
    """A sweep or a look tells only what has changed, so what the rerun skips carries over."""

    def __init__(self) -> None:
        self._states: dict[Name | None, dict[str, TableState]] = {}  # by warehouse, and table
        self._scans: dict[Name | None, list[Measurement]] = {}  # by source

    def skip(self, answer: Measured) -> None:
        self._note_states(answer)
        if not answer.write and any(taken.source == WAREHOUSE for taken in answer.measurements):
            scans = (taken for taken in answer.measurements if taken.source != METADATA)
            self._scans[answer.dataset] = list(scans)

    def fitted(self, answer: Measured, request: MeasureRequest) -> list[Measurement]:
        self._note_states(answer)
        if request.sweep:
            return [self._swept(taken, answer, request) for taken in answer.measurements]
        given = {taken.source: taken for taken in answer.measurements}
        if request.metadata and request.metadata.is_look:
            given = {taken.source: taken for taken in self._scans.pop(answer.dataset, ())} | given
        if request.metadata and not request.profile and (scan := given.pop(WAREHOUSE, None)):
            given[METADATA] = _as_metadata(scan, given.get(METADATA))
        return list(given.values())

    def _note_states(self, answer: Measured) -> None:
        for taken in answer.measurements:
            if taken.swept:
                self._states.setdefault(answer.dataset, {}).update(taken.swept.changed)

    def _swept(self, taken: Measurement, answer: Measured, request: MeasureRequest) -> Measurement:
        if taken.swept is None or request.sweep is None:
            return taken
        tokens, states = request.sweep.tokens, self._states.pop(answer.dataset)
        changed = {table: states[table] for table in states.keys() & tokens.keys()}
        return replace(taken, swept=replace(taken.swept, changed=changed))


def _as_metadata(scan: Measurement, metadata: Measurement | None) -> Measurement:
    """What `light` would have read. The scan of one window does not give the table's total."""
    if scan.is_total:
        found = Measurement(METADATA, scan.at, scan.rows, is_total=True)
    else:
        found = Measurement(METADATA, scan.at, error=scan.error)
    return replace(found, schema=scan.schema, state=metadata.state if metadata else None)
