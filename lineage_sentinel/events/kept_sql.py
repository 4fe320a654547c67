"""A job's SQL as it is kept under `keep_sql`: with no secret, and the same for each of its runs."""

from lineage_sentinel.events.secrets import scrub
from lineage_sentinel.events.values import storable, without_times

LONGEST = 100_000  # characters
CUT = "-- the rest is too long to keep"
_MARGIN = 2_000  # a secret that the first cut splits may go unrecognised


def as_kept(sql: str) -> str:
    text = without_times(scrub(storable(sql[: LONGEST + _MARGIN])))
    if len(sql) <= LONGEST:
        return text
    return f"{text[:-_MARGIN][:LONGEST]}\n{CUT}"
