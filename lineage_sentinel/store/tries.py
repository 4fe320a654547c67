"""A job's tries are rows of their own, so that an event adds one and leaves the others alone.

A job that an earlier release saved has them in its record, until it is next saved.
"""

from collections.abc import Iterable

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from lineage_sentinel.model.facts import BY_START, JobFacts, RunAttempt, RunOutcome
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.tracking import Tracked
from lineage_sentinel.store import tables
from lineage_sentinel.store.database import chunks, digest, encode
from lineage_sentinel.store.row_changes import RowChanges

_TRIES = tables.tries.c
_ALL = sa.select(_TRIES.job, _TRIES.body)
_OF_JOBS = _ALL.where(_TRIES.job.in_(sa.bindparam("jobs", expanding=True)))
_decode = msgspec.json.Decoder(RunAttempt).decode_lines


def join_tries(
    connection: sa.Connection, jobs: Iterable[JobFacts], *, of_all: bool
) -> list[JobFacts]:
    """Gives these jobs their stored tries. Returns those that have any."""
    by_key = {digest(job.key): job for job in jobs}
    if of_all:
        rows = connection.execute(_ALL).all()
    else:
        asked = (connection.execute(_OF_JOBS, {"jobs": keys}) for keys in chunks(list(by_key)))
        rows = [row for answer in asked for row in answer]
    bodies: dict[bytes, list[bytes]] = {key: [] for key in by_key}
    for key, body in rows:
        bodies[key].append(body)
    joined = [(by_key[key], own) for key, own in bodies.items() if own]
    for job, own in joined:
        job.tries = sorted(_decode(b"\n".join(own)), key=BY_START)
    return [job for job, _ in joined]


def note_as_stored(jobs: Tracked[Name, JobFacts], keys: Iterable[Name]) -> None:
    failed = RunOutcome.FAILED
    for key in keys:
        if job := jobs.get(key):
            # A failure is copied, since it is marked as reported in place.
            jobs.as_stored[key] = [replace(t) if t.outcome is failed else t for t in job.tries]
        else:
            jobs.as_stored.pop(key, None)


def changed_tries(jobs: Tracked[Name, JobFacts]) -> RowChanges:
    rows = RowChanges(tables.tries)
    for key in jobs.changed:
        job, stored = digest(key), {(t.run, t.attempt): t for t in jobs.as_stored.get(key, ())}
        for tried in jobs[key].tries if key in jobs else ():
            if stored.pop((tried.run, tried.attempt), None) != tried:
                row = {"job": job, "run": tried.run, "attempt": tried.attempt}
                rows.saved.append(row | {"body": encode(tried)})
        rows.dropped.extend({"job": job, "run": run, "attempt": number} for run, number in stored)
    return rows
