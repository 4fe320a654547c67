"""The windows of a late table that no run wrote, when it went on with a later one."""

from itertools import islice

from lineage_sentinel.backfill.taint import Seed
from lineage_sentinel.backfill.taint_index import TaintedRange
from lineage_sentinel.checks.freshness import calendar_of
from lineage_sentinel.lineage.reads import own_window
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, Window, cut_like, joined, windows_over
from lineage_sentinel.rootcause.thresholds import LOOK_BACK

_MOST_OWED = 4096  # windows


def passed_over(dataset: Name, incident: Incident, history: WriteHistory) -> Seed | None:
    catalog, since = history.catalog, incident.opened_at
    writes = [write for write in history.since(dataset, since - LOOK_BACK) if write.job]
    dated = [(window, write.at) for write in writes if (window := own_window(write, catalog))]
    before = [(window, at) for window, at in dated if at < since]
    ended = incident.restored_at or catalog.state.now
    after = [window for window, at in dated if since <= at <= ended]
    if not before or not after or writes[-1].from_nothing:
        return None
    newest, landed = min(before, key=lambda pair: (-pair[0].start.timestamp(), pair[1]))
    if newest.is_far:
        return None
    written, calendar = joined(window for window, _ in dated), calendar_of(dataset, catalog)

    def is_day_off(window: Window) -> bool:
        due = landed + (window.start - newest.start)
        if calendar and not calendar.counts(due.astimezone(calendar.zone).date()):
            return True
        week_before = window.start + window.width / 2 - 7 * DAY
        is_known = written[0].start <= week_before < newest.end
        return is_known and not any(start <= week_before < end for start, end in written)

    failed = {gap.window for gap in incident.missed if gap.dataset == dataset}
    between = windows_over(
        Window(newest.end, max(after).start), cut_like(newest, catalog.rules.zone)
    )
    owed = [
        TaintedRange(window, since, missing=True, skips_readers=True)
        for window in islice(between, _MOST_OWED)
        if window not in failed and not is_day_off(window) and not any(map(window.overlaps, after))
    ]
    return Seed(since, ranges=owed) if owed else None
