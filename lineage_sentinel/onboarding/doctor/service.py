"""Whether events arrive, an engine applies them, and its decisions get out."""

from collections import Counter
from collections.abc import Iterator

from lineage_sentinel.config.rules import Rules
from lineage_sentinel.engine.engine import RULES
from lineage_sentinel.model.time import DAY, MINUTE, show_duration
from lineage_sentinel.onboarding.doctor.findings import Finding, Verdict
from lineage_sentinel.store.lease import Lease
from lineage_sentinel.store.log import Log
from lineage_sentinel.store.outbox import Outbox
from lineage_sentinel.store.view import View

_STUCK_AFTER = 5 * MINUTE
_REJECTIONS_READ = 1000


def is_settled(view: View) -> bool:
    """Whether it has watched for long enough that every daily job should have run."""
    first = Log(view.database).read(0, 1)
    return bool(first) and view.now - first[0].at > DAY


def server(view: View) -> Iterator[Finding]:
    log = Log(view.database)
    if not log.head().served:
        yield Finding("server", Verdict.UNTRIED, "no server has used this store yet")
        return
    if not Lease(view.database, lambda: view.now).is_taken(view.now):
        summary = "no server is running the engine, so nothing is watched and nobody is paged"
        yield Finding("server", Verdict.BROKEN, summary, fix="Start `lineage-sentinel serve`.")
        return
    lag = log.lag()
    if lag.since and view.now - lag.since > _STUCK_AFTER:
        summary = f"the engine is {show_duration(view.now - lag.since)} behind its log"
        yield Finding("server", Verdict.BROKEN, summary, fix="Read the server's log.")
    else:
        yield Finding("server", Verdict.SOUND, "a server is running the engine")
    served = view.snapshot.state.documents.get(RULES)
    if served is not None and Rules.from_document(served).document != view.project.rules.document:
        summary = "the server follows other rules than these files give"
        fix = "Deploy these files. If they are deployed, its log says why it did not load them."
        yield Finding("server", Verdict.DOUBTFUL, summary, fix=fix)


def deliveries(view: View) -> Iterator[Finding]:
    count, oldest = Outbox(view.database).backlog()
    if oldest and view.now - oldest > _STUCK_AFTER:
        waited = show_duration(view.now - oldest)
        summary = f"notifications are not getting out: {count:,} waiting, the oldest for {waited}"
        fix = "`lineage-sentinel incidents show` gives each delivery's error."
        yield Finding("deliveries", Verdict.BROKEN, summary, fix=fix)


def no_events(view: View) -> Finding:
    verdict = Verdict.BROKEN if is_settled(view) else Verdict.DOUBTFUL
    summary = "no event has named a dataset or a job, so no name could be compared"
    fix = "Set OPENLINEAGE_URL to this server where your jobs run, and run one. Check `ignore` too."
    return Finding("events", verdict, summary, fix=fix)


def rejections(view: View) -> Iterator[Finding]:
    latest = Log(view.database).rejections(_REJECTIONS_READ)
    reasons = Counter(one.reason for at, one in latest if view.now - at <= DAY)
    if total := reasons.total():
        amount = f"{total:,}{' or more' * (total == _REJECTIONS_READ)}"
        yield Finding(
            "rejected",
            Verdict.DOUBTFUL,
            f"events that could not be used in the last day: {amount}",
            [f"{count:,}: {reason}" for reason, count in reasons.most_common()],
            "`lineage-sentinel rejected` shows where each came from.",
        )
