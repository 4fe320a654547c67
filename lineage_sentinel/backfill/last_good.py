"""What changed between a root's last good write and its first bad one, as a page tells it."""

import re
from collections.abc import Callable, Collection
from itertools import pairwise

from lineage_sentinel.backfill import sql_diff
from lineage_sentinel.backfill.changes import changes_over, is_first_increment
from lineage_sentinel.events import kept_sql
from lineage_sentinel.events.secrets import MASK
from lineage_sentinel.lineage.shares import share_at_fault, writes_of_share
from lineage_sentinel.lineage.write_history import WriteHistory, in_order
from lineage_sentinel.model.incidents import OnsetChange
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause.thresholds import LOOK_BACK

_MOST_CHANGES = 6
_RUNS_COMPARED = 3  # before the onset, to see whether the SQL differs on every run
_IS_OF_SQL = re.compile(r"[0-9a-f]{12}").fullmatch  # any other code is a version that a job gave


def changes_before(bad: Write, keys: Collection[str], history: WriteHistory) -> list[OnsetChange]:
    """`keys` are those of the findings that are off in the write."""
    catalog = history.catalog
    known = history.since(history.dataset_of(bad), bad.at - LOOK_BACK)
    ours = writes_of_share(known, share_at_fault(bad, catalog), catalog)
    writes = [*(write for write in ours if in_order(write) < in_order(bad)), bad]
    good, first_bad = _onset(writes, keys)
    if good < 0:
        return []
    found = [
        OnsetChange(change.at, change.kind, change.detail)
        for change in changes_over(writes[good : first_bad + 1], history)
        if change.kind != "code"
    ]
    before = [write for write in writes[: good + 1] if write.job]
    after = [write for write in writes[good + 1 : first_bad + 1] if write.job]
    if before and after and (recoded := _recoding(before, after[-1], history)):
        found.insert(0, recoded)
    return found[:_MOST_CHANGES]


def _onset(writes: list[Write], keys: Collection[str]) -> tuple[int, int]:
    """The places of the last good write and the first bad one. Those between were not judged."""
    first_bad = len(writes) - 1
    for place in reversed(range(first_bad)):
        write = writes[place]
        if write.released_by is not None:
            return place, first_bad
        if any(finding.is_off for finding in write.findings if finding.key in keys):
            first_bad = place
        elif any(map(write.passes, keys)):
            return place, first_bad
    return first_bad - 1, first_bad


def _recoding(before: list[Write], new: Write, history: WriteHistory) -> OnsetChange | None:
    old = before[-1]
    # A full refresh runs other SQL than an increment does, from the same code.
    is_like = old.job == new.job and old.rebuild == new.rebuild
    if not (is_like and old.code and new.code) or old.code == new.code:
        return None
    if len(before) == 1 and is_first_increment(old, history):
        return None
    usual = [write.code or "" for write in before[-_RUNS_COMPARED:]]
    if not (_IS_OF_SQL(old.code) and _IS_OF_SQL(new.code)):
        detail = f"the code of {new.job} changed, from {old.code} to {new.code}"
        return OnsetChange(new.at, "code", detail) if _is_steady(usual) else None
    change = OnsetChange(new.at, "code", f"the SQL of {new.job} changed")
    state, keeps_sql = history.catalog.state, history.catalog.rules.keep_sql
    texts = {code: state.history.sql(code) or "" for code in {*usual, new.code} if keeps_sql}
    if not (texts.get(old.code) and texts.get(new.code)):
        return change if _is_steady(usual) else None
    masks: tuple[Callable[[str], str], ...] = (sql_diff.without_ids, sql_diff.without_numbers)
    for mask in masks:
        if _is_steady([" ".join(mask(texts[code] or code).split()) for code in usual]):
            change.diff = sql_diff.unified(mask(texts[old.code]), mask(texts[new.code]))
            break
    if change.diff:
        return change
    is_hidden = MASK in texts[new.code] or texts[new.code].endswith(kept_sql.CUT)
    change.detail += ", in a part that is not kept"
    return change if is_hidden and _is_steady(usual) else None


def _is_steady(versions: list[str]) -> bool:
    """SQL that differs on every run says nothing by differing once more."""
    return len(versions) == 1 or any(old == new for old, new in pairwise(versions))
