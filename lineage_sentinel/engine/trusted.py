"""Decides which writes a dataset's trusted view serves."""

from typing import Literal

from lineage_sentinel.checks.registry import promised_checks
from lineage_sentinel.checks.requests import locate, profile_for
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.shares import repairs, share_of
from lineage_sentinel.lineage.snapshot import Snapshot, UsesSnapshot
from lineage_sentinel.lineage.write_history import in_order
from lineage_sentinel.model.findings import Finding, Status
from lineage_sentinel.model.measurements import TRUSTED, Measurement, MeasureRequest, TrustedTask
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.model.writes import CopyState, QuarantinedWrite, Write
from lineage_sentinel.quarantine.holds import TESTS_WAIT, Quarantine

REVIEW = "review copies"
_Step = Literal["publish", "withhold", "discard"]
_RESULTS: dict[_Step, CopyState] = {
    "publish": "published",
    "withhold": "withheld",
    "discard": "discarded",
}


class TrustedViews(UsesSnapshot):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._quarantine = Quarantine(snapshot)

    def stage(
        self, dataset: Name, write: Write, request: MeasureRequest | None
    ) -> MeasureRequest | None:
        """Changes the request for a write's checks, so that they run on a copy of its rows."""
        contract = self._catalog.contract(dataset)
        if contract.trusted is None or self._catalog.graph.facts(dataset).is_ephemeral:
            return request
        request = self._narrowed(request or locate(dataset, write, self._catalog), write)
        if request.profile is None and any(promised_checks(contract)):
            # The numbers in the events say nothing about the copy.
            request.profile = profile_for(dataset, request.dataset, self._catalog)
        request.trusted = TrustedTask("stage", contract.trusted.view, write.at)
        self._set_copy(write, "staged", contract.trusted.view)
        self._review_later(dataset)
        return request

    def review(self, dataset: Name) -> None:
        """Asks for whatever step each of the dataset's copies is now due."""
        if not self._state.head.live:
            return
        trusted, views = self._catalog.contract(dataset).trusted, dict[int, str]()
        for name in self._catalog.graph.spellings(dataset):
            views |= self._state.unsettled_copies(name)
        if not (views or trusted):
            return
        holds = self._quarantine.on(dataset)
        if trusted:  # a test may fail after its write was published
            views = {hold.write: trusted.view for hold in holds} | views
        writes = sorted(filter(None, map(self._state.writes.get, views)), key=in_order)
        for write in reversed(writes):  # a later copy may make an earlier one needless
            if write.copy is None or write.copy == "discarded":
                continue
            view = views[write.id]
            is_wanted = trusted is not None and trusted.view == view
            step = self._step_due(dataset, write, holds) if is_wanted else "discard"
            if step is not None and _RESULTS[step] != write.copy:
                self._take(step, dataset, write, view)

    def step_ended(self, write: Write, measurements: list[Measurement]) -> None:
        """If the step failed, the next review asks for it again."""
        dataset = self._history.dataset_of(write)
        trusted = self._catalog.contract(dataset).trusted
        for result in measurements:
            if result.source == TRUSTED and result.error:
                finding = Finding(TRUSTED, Status.ERROR, detail=result.error, source=TRUSTED)
                self._state.add_to_digest(dataset, finding, result.at)
                if trusted is not None and write.copy is not None:
                    self._set_copy(write, "staged", trusted.view)
                self._review_later(dataset)

    def _take(self, step: _Step, dataset: Name, write: Write, view: str) -> None:
        request = self._narrowed(locate(dataset, write, self._catalog), write)
        request.trusted = TrustedTask(step, view, write.at)
        if step != "publish":  # the view keeps any rows that it was given
            write.was_published = write.was_published or write.copy == "published"
        self._set_copy(write, _RESULTS[step], view if step == "withhold" else None)
        self._state.ask(request, write)
        if step == "publish":
            self._state.changes.writes.append(write)

    def _step_due(self, dataset: Name, write: Write, holds: list[QuarantinedWrite]) -> _Step | None:
        if any(hold.write == write.id for hold in holds):
            return "withhold"
        if write.awaiting:
            return None
        staging = write.measurements.get(TRUSTED)
        if write.superseded or (staging and staging.error):
            return "discard"
        if self._quarantine.passed(write):
            if not any(self._has_held_rows(dataset, write, hold) for hold in holds):
                return "publish"
        elif self._quarantine.is_unjudged(write):
            return None
        if self._has_later_copy(dataset, write) or reads.is_replaced(write, self._history):
            return "discard"
        return "withhold"

    def _has_held_rows(self, dataset: Name, write: Write, hold: QuarantinedWrite) -> bool:
        """Whether a copy that passed as a whole may still have an earlier, held write's rows."""
        held = self._state.writes.get(hold.write)
        if held is not None and in_order(held) > in_order(write):
            return False
        if self._is_copied_whole(dataset, write):
            return True
        extent = reads.extent_of(write, self._catalog)
        # A copy is of the whole window, whatever share of it was written.
        is_other = held and not repairs(write, share_of(held, self._catalog), self._catalog)
        return bool(extent.only_adds or is_other) and hold.touches(extent.window)

    def _has_later_copy(self, dataset: Name, write: Write) -> bool:
        """One with all the rows that this one has."""
        is_whole = self._is_copied_whole(dataset, write)
        window = None if is_whole else reads.own_window(write, self._catalog)
        for later in self._history.recent(dataset):
            if later.copy in ("published", "withheld") and in_order(later) > in_order(write):
                theirs = reads.own_window(later, self._catalog)
                covers = window is not None and theirs is not None and theirs.covers(window)
                if covers or self._is_copied_whole(dataset, later):
                    return True
        return False

    def _is_copied_whole(self, dataset: Name, write: Write) -> bool:
        request = self._narrowed(locate(dataset, write, self._catalog), write)
        return request.window is None or request.partition_by is None

    def _narrowed(self, request: MeasureRequest, write: Write) -> MeasureRequest:
        """A merge may change any row, so only a window that bounds the write limits its copy."""
        request.partitions = None
        if reads.own_window(write, self._catalog) is None:
            request.window = None
        return request

    def _review_later(self, dataset: Name) -> None:
        self._state.timers.set(Timer(REVIEW, dataset), self._state.now + TESTS_WAIT)

    def _set_copy(self, write: Write, copy: CopyState, unsettled_in: str | None) -> None:
        write.copy = copy
        self._state.writes.save(write)
        self._state.set_unsettled_copy(write, unsettled_in)
