"""The difference between two versions of a job's SQL, short enough for a page."""

import re
from difflib import SequenceMatcher

MOST_LINES = 30
_CONTEXT = 2
_WIDEST = 160
_MOST_COMPARED = 2_000  # lines between the first difference and the last; the time is quadratic
# Times in seconds, and hashes. The parser has already taken out dates and UUIDs.
_RUN_ID = re.compile(r"\b(?=[a-f]*\d)[0-9a-f]{16,}\b|\d{10,}")
_NUMBER = re.compile(r"\d+")
_BREAK = re.compile(
    r"(?<=,)\s*|\s+(?=(?:select|from|where|and|or|on|when|having|union|limit|(?:group|order) by"
    r"|(?:left|right|full|inner|cross)(?: outer)? join)\b)",
    re.IGNORECASE,
)


def without_ids(sql: str) -> str:
    return _RUN_ID.sub("?", sql)


def without_numbers(sql: str) -> str:
    """For a job that fills in a new number on each run, such as the last id that it loaded."""
    return _NUMBER.sub("?", without_ids(sql))


def unified(old: str, new: str) -> list[str]:
    """Empty if they differ only in white space."""
    if old.split() == new.split():
        return []
    before, after = _lines(old), _lines(new)
    left, right = ([" ".join(line.split()) for line in lines] for lines in (before, after))
    same = next((n for n, (a, b) in enumerate(zip(left, right, strict=False)) if a != b), None)
    start = max(0, (min(len(left), len(right)) if same is None else same) - _CONTEXT)
    compared = slice(start, start + _MOST_COMPARED)
    diff = []
    for hunk in SequenceMatcher(None, left[compared], right[compared]).get_grouped_opcodes(
        _CONTEXT
    ):
        (_, low, _, new_low, _), (_, _, high, _, new_high) = hunk[0], hunk[-1]
        old_range, new_range = (
            f"{start + first + 1},{end - first}"
            for first, end in ((low, high), (new_low, new_high))
        )
        diff.append(f"@@ -{old_range} +{new_range} @@")
        for action, low, high, new_low, new_high in hunk:
            is_equal = action == "equal"
            if not is_equal:
                diff += (f"-{line}" for line in before[start + low : start + high])
            mark = " " if is_equal else "+"
            diff += (mark + line for line in after[start + new_low : start + new_high])
    if len(diff) > MOST_LINES:
        diff[MOST_LINES - 1 :] = [f"… and {len(diff) - MOST_LINES + 1:,} more lines"]
    return diff


def _lines(sql: str) -> list[str]:
    """Without blank ones. A long one is broken at its clauses, so that a change in it shows."""
    lines: list[str] = []
    for line in filter(str.strip, sql.expandtabs(4).splitlines()):
        for part in [line] if len(line) <= _WIDEST else _BREAK.split(" ".join(line.split())):
            lines += (part[at : at + _WIDEST].rstrip() for at in range(0, len(part), _WIDEST))
    return lines
