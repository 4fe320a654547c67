"""Decides which writes a dataset's trusted view serves."""

from collections.abc import Callable
from typing import Literal

from lineage_sentinel.checks.registry import promised_checks
from lineage_sentinel.checks.requests import locate, profile_for
from lineage_sentinel.engine.parts import Parts
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.reads import extent_of, own_window
from lineage_sentinel.lineage.write_history import in_order
from lineage_sentinel.model.measurements import TRUSTED, Measurement, MeasureRequest, TrustedTask
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.writes import QuarantinedWrite, Write

Action = Literal["publish", "withhold", "discard"]

# The view of each write whose copy awaits a decision. The ledger keeps only the last few writes.
UNSETTLED = "unsettled copies of {0.namespace} {0.name}"
_RESULTS: dict[Action, Literal["published", "withheld", "discarded"]] = {
    "publish": "published",
    "withhold": "withheld",
    "discard": "discarded",
}


class TrustedViews:
    def __init__(self, parts: Parts, ask: Callable[[Write, MeasureRequest], object]) -> None:
        self._parts = parts
        self._state = parts.state
        self._catalog = parts.catalog
        self._ask = ask

    def prepare(
        self, dataset: Name, write: Write, request: MeasureRequest | None
    ) -> MeasureRequest | None:
        """Have the write copied aside, and its checks run on that copy."""
        contract = self._catalog.contract(dataset)
        trusted = contract.trusted
        if trusted is None or self._parts.graph.facts(dataset).is_ephemeral:
            return request
        request = self._narrowed(request or locate(dataset, write, self._catalog), write)
        if request.profile is None and any(promised_checks(contract)):
            # The numbers in the events say nothing about the copy.
            request.profile = profile_for(dataset, request.dataset, self._catalog)
        request.trusted = TrustedTask("stage", trusted.view, write.at)
        write.copy = "staged"
        self._track(write, trusted.view)
        return request

    def review(self, dataset: Name) -> None:
        """Ask for whatever step each of the dataset's copies is now due."""
        if not self._state.head.live:
            return
        trusted = self._catalog.contract(dataset).trusted
        views = self._unsettled(dataset)
        if not (views or trusted):
            return
        holds = self._parts.quarantine.on(dataset)
        if trusted:  # a test may fail after its write was published
            views = {hold.write: trusted.view for hold in holds} | views
        writes = sorted(filter(None, map(self._state.writes.get, views)), key=in_order)
        for write in reversed(writes):  # a later copy may make an earlier one needless
            if write.copy is None or write.copy == "discarded":
                continue
            view = views[write.id]
            is_wanted = trusted is not None and trusted.view == view
            action = self._due(dataset, write, holds) if is_wanted else "discard"
            if action is not None and _RESULTS[action] != write.copy:
                request = self._narrowed(locate(dataset, write, self._catalog), write)
                request.trusted = TrustedTask(action, view, write.at)
                write.copy = _RESULTS[action]
                self._track(write, view if action == "withhold" else None)
                self._ask(write, request)

    def failed(self, dataset: Name, write: Write, measurement: Measurement) -> None:
        """A step did not happen. The next review asks again."""
        trusted = self._catalog.contract(dataset).trusted
        if trusted is not None and write.copy is not None:
            write.copy = "staged"
            self._track(write, trusted.view)

    def _due(self, dataset: Name, write: Write, holds: list[QuarantinedWrite]) -> Action | None:
        quarantine = self._parts.quarantine
        if any(hold.write == write.id for hold in holds):
            return "withhold"
        if write.awaiting:
            return None
        staging = write.measurements.get(TRUSTED)
        if write.superseded or (staging and staging.error):
            return "discard"
        if quarantine.passed(write):
            if not any(self._carries(dataset, write, hold) for hold in holds):
                return "publish"
        elif quarantine.is_unjudged(write):
            return None
        return "discard" if self._is_replaced(dataset, write) else "withhold"

    def _carries(self, dataset: Name, write: Write, hold: QuarantinedWrite) -> bool:
        """Whether a copy that passed as a whole may still have an earlier, held write's rows."""
        held = self._state.writes.get(hold.write)
        if held is not None and in_order(held) > in_order(write):
            return False
        if self._is_whole(dataset, write):
            return True
        extent = extent_of(write, self._catalog)
        if (window := extent.own_window) is None or not extent.only_adds:
            return False
        return not hold.windows or any(map(window.overlaps, hold.windows))

    def _is_replaced(self, dataset: Name, write: Write) -> bool:
        """Whether a later copy has all the rows that this one has."""
        window = None if self._is_whole(dataset, write) else own_window(write, self._catalog)
        for later in self._parts.write_history.recent(dataset):
            if later.copy in ("published", "withheld") and in_order(later) > in_order(write):
                other = own_window(later, self._catalog)
                if self._is_whole(dataset, later) or (window and other and other.covers(window)):
                    return True
        return reads.is_replaced(write, self._parts.write_history)

    def _is_whole(self, dataset: Name, write: Write) -> bool:
        request = self._narrowed(locate(dataset, write, self._catalog), write)
        return request.window is None or request.partition_by is None

    def _narrowed(self, request: MeasureRequest, write: Write) -> MeasureRequest:
        """A merge may change any row, so only a window that bounds the write limits its copy."""
        request.partitions = None
        if own_window(write, self._catalog) is None:
            request.window = None
        return request

    def _unsettled(self, dataset: Name) -> dict[int, str]:
        keys = map(UNSETTLED.format, self._parts.graph.spellings(dataset))
        documents = (self._state.documents.get(key, {}) for key in keys)
        return {int(number): view for views in documents for number, view in views.items()}

    def _track(self, write: Write, view: str | None) -> None:
        documents, key = self._state.documents, UNSETTLED.format(write.dataset)
        views = documents.get(key, {}) | {str(write.id): view}
        if kept := {number: name for number, name in views.items() if name}:
            documents.save(key, kept)
        else:
            documents.drop(key)
        self._state.writes.save(write)
