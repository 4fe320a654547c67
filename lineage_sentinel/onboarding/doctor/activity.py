"""What the server and the producers have been doing, or have stopped doing."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from lineage_sentinel.checks.requests import stored_as
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.engine.engine import RULES
from lineage_sentinel.events.producers import PRODUCERS
from lineage_sentinel.lineage.reads import extent_of
from lineage_sentinel.lineage.schedule import cadence, schedule_of
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.facts import JobFacts
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, HOUR, MINUTE, show_duration, show_time
from lineage_sentinel.onboarding.doctor.findings import Diagnosis, Health, Paste
from lineage_sentinel.store.lease import Lease
from lineage_sentinel.store.log import Log
from lineage_sentinel.store.outbox import Outbox
from lineage_sentinel.store.view import View

_STUCK_AFTER = 5 * MINUTE
_REJECTIONS_READ = 1000
_CORRECT_THEM = (
    "Backfills rest on these guesses, so correct them as you paste. `writes` is partition, "
    "cumulative, append, full or merge. A name may be a glob."
)


def is_settled(view: View) -> bool:
    """Whether it has watched for long enough that every daily job should have run."""
    first = Log(view.database).read(0, 1)
    return bool(first) and view.now - first[0].at > DAY


def server(view: View) -> Iterator[Diagnosis]:
    log = Log(view.database)
    if not log.head().served:
        yield Diagnosis("server", Health.UNTRIED, "no server has used this store yet")
        return
    if not Lease(view.database, lambda: view.now).is_taken(view.now):
        summary = "no server is running the engine, so nothing is watched and nobody is paged"
        yield Diagnosis("server", Health.BROKEN, summary, fix="Start `lineage-sentinel serve`.")
        return
    lag = log.lag()
    if lag.since and view.now - lag.since > _STUCK_AFTER:
        summary = f"the engine is {show_duration(view.now - lag.since)} behind its log"
        yield Diagnosis("server", Health.BROKEN, summary, fix="Read the server's log.")
    else:
        yield Diagnosis("server", Health.SOUND, "a server is running the engine")
    served = view.state.documents.get(RULES)
    if served is not None and Rules.from_document(served).document != view.project.rules.document:
        summary = "the server follows other rules than these files give"
        fix = "Deploy these files. If they are deployed, its log says why it did not load them."
        yield Diagnosis("server", Health.DOUBTFUL, summary, fix=fix)


def deliveries(view: View) -> Iterator[Diagnosis]:
    count, oldest = Outbox(view.database).backlog()
    if oldest and view.now - oldest > _STUCK_AFTER:
        waited = show_duration(view.now - oldest)
        summary = f"notifications are not getting out: {count:,} waiting, the oldest for {waited}"
        fix = "`lineage-sentinel incidents show` gives each delivery's error."
        yield Diagnosis("deliveries", Health.BROKEN, summary, fix=fix)


def no_events(view: View) -> Diagnosis:
    health = Health.BROKEN if is_settled(view) else Health.DOUBTFUL
    summary = "no event has named a dataset or a job, so no name could be compared"
    fix = "Set OPENLINEAGE_URL to this server where your jobs run, and run one. Check `ignore` too."
    return Diagnosis("events", health, summary, fix=fix)


def rejections(view: View) -> Iterator[Diagnosis]:
    latest = Log(view.database).rejections(_REJECTIONS_READ)
    reasons = Counter(rejection.reason for at, rejection in latest if view.now - at <= DAY)
    if total := reasons.total():
        amount = f"{total:,} or more" if total == _REJECTIONS_READ else f"{total:,}"
        summary = f"events that could not be used in the last day: {amount}"
        details = [f"{count:,}: {reason}" for reason, count in reasons.most_common()]
        fix = "`lineage-sentinel rejected` shows where each came from."
        yield Diagnosis("rejected", Health.DOUBTFUL, summary, details, fix)


def quiet_producers(view: View) -> Iterator[Diagnosis]:
    """A producer is all the jobs of one kind in one namespace."""
    rules = view.project.rules
    producers: dict[tuple[str, str], list[JobFacts]] = {}
    for job in view.state.jobs.values():
        if not rules.ignore.has_namespace(job.key.namespace):
            # Unknown producers count as one, since jobs stored by 0.1.0 lack their names.
            kind = job.producer if job.producer in PRODUCERS else ""
            producers.setdefault((job.key.namespace, kind), []).append(job)
    details, health = [], Health.DOUBTFUL
    for (namespace, _), jobs in sorted(producers.items()):
        last = max(job.seen for job in jobs)
        is_overdue = any(_has_missed_two(job, last, view.now) for job in jobs)
        if (is_overdue or _is_long_gone(jobs, last, view.now)) and _is_needed(view.snapshot, jobs):
            since = f"{show_time(last, rules.zone)}, {show_duration(view.now - last)} ago"
            names = ", ".join(sorted({job.producer for job in jobs if job.producer}))
            details.append(f"{namespace}{f' ({names})' if names else ''}: last heard {since}")
            health = Health.BROKEN if is_overdue else health
    if details:
        fix = (
            "Check that it runs, and its OpenLineage URL and token: clients drop events silently. "
            "If it is retired, list it under `ignore.namespaces` in sentinel.yml."
        )
        summary = f"producers gone quiet: {len(details):,}"
        yield Diagnosis("producers", health, summary, details, fix)


def _has_missed_two(job: JobFacts, last: datetime, now: datetime) -> bool:
    schedule = schedule_of(job)
    if schedule.next_start is None or schedule.cadence is None:
        return False
    due, margin = schedule.next_start
    # A job that was already overdue when the producer was last heard has merely been retired.
    return last < due + schedule.cadence and now > max(due, last) + schedule.cadence + margin


def _is_long_gone(jobs: list[JobFacts], last: datetime, now: datetime) -> bool:
    shortest = min(filter(None, map(cadence, jobs)), default=31 * DAY)
    return now - last > max(7 * DAY, 2 * shortest)


def _is_needed(snapshot: Snapshot, jobs: list[JobFacts]) -> bool:
    """Not once other jobs have taken over all that it wrote."""
    written = [(job, output) for job in jobs for output in snapshot.graph.outputs(job)]
    return not written or any(snapshot.graph.producer(output) is job for job, output in written)


def assumed_jobs(snapshot: Snapshot, seen: list[Name]) -> Iterator[Diagnosis]:
    catalog = snapshot.catalog
    details: dict[Name, str] = {}
    entries: dict[Name, dict[str, Any]] = {}
    for dataset in sorted(seen, key=catalog.tier):
        writes = snapshot.write_history.recent(dataset)
        write = next((write for write in reversed(writes) if write.job), None)
        facts = snapshot.graph.facts(dataset)
        if not write or not write.job or write.rebuild or facts.is_view or facts.is_dropped:
            continue
        job, extent = snapshot.state.jobs[write.job], extent_of(write, catalog)
        mode = extent.mode
        name = Name(job.key.namespace, job.node or job.name.name)
        column = catalog.contract(dataset).partition_by or facts.time_column
        lacks_window = mode.has_windows and extent.window is None
        settings = {}
        if extent.is_assumed:
            how = "replace one window" if mode.has_windows else "rewrite its whole table"
            doubt, settings = f"is assumed to {how}", {"writes": mode.value}
        elif lacks_window and not column:
            grain = "hour" if cadence(job) == HOUR else "day"
            doubt, settings = "gives no window", {"window": f"previous {grain}"}
        elif lacks_window and not stored_as(dataset, catalog):
            doubt = f"gives no window; a warehouse for {dataset.namespace} would show it"
        else:
            continue
        details.setdefault(name, f"{name} ({catalog.tier(dataset)}) {doubt}")
        if settings:
            entries.setdefault(name, {"name": name.name, "namespace": name.namespace, **settings})
    if details:
        summary = f"jobs whose write mode or window is only assumed: {len(details):,}"
        paste = Paste("backfill/", "jobs", list(entries.values())) if entries else None
        fix = _CORRECT_THEM if entries else None
        yield Diagnosis("assumed", Health.DOUBTFUL, summary, list(details.values()), fix, paste)
