"""A daily pipeline whose root, `raw`, can go bad; and what its plans say, in short."""

from datetime import datetime

from lineage_sentinel.model.backfills import Scope
from lineage_sentinel.queries.plans import plan_document
from lineage_sentinel.runners.work import work_for
from tests.support.world import MONDAY, at, day, project

EMAILS = {"name": "raw", "null_rate": {"columns": {"email": "1%"}}}
GOOD, BAD = 10, 400  # null emails in a thousand rows


def rules(*contracts, jobs=(), **more):
    """`jobs` is {table: the keys of its job's entry}."""
    entries = [{"name": f"build.{table}"} | keys for table, keys in dict(jobs).items()]
    return project(*(contracts or [EMAILS]), reads=["raw"], jobs=entries, **more)


def load(w, number, nulls=GOOD, start=None, **more):
    """Day `number` of `raw`, in the night after it. With `nulls=None` nothing is counted."""
    counts = {} if nulls is None else {"rows": 1000, "nulls": {"email": nulls}}
    start = start or max(at(number + 1, "01:00"), w.now)
    w.run("raw", start=start, window=day(number), **counts | more)


def nights(w, days, bad=(), tables=()):
    """`tables` is {table: its inputs}, upstream first."""
    for number in days:
        load(w, number, BAD if number in bad else GOOD)
        for table, reads in dict(tables).items():
            w.run(table, reads, window=day(number))


def plan_of(w, scope=None, **given):
    view = w.view
    return plan_document(view, work_for(view, scope or Scope(1, **given)))


def days_in(step):
    edges = [[_day(one[edge]) for edge in ("start", "end")] for one in step["windows"]]
    return [number for first, end in edges for number in range(first, end)]


def work(plan):
    """{table: the days to run again}; none for a whole table."""
    found = {}
    for step in plan["steps"]:
        found.setdefault(step["outputs"][0]["name"], []).extend(days_in(step))
    return found


def landed(number):
    return at(number + 1, "01:05").isoformat()


def says(plan, words):
    return any(words in line for line in plan["assumptions"] + plan["prerequisites"])


def _day(text):
    return (datetime.fromisoformat(text) - MONDAY).days
