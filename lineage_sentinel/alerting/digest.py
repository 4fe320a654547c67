"""What each team should know this morning, and need not have been woken for."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime

from lineage_sentinel.alerting import message
from lineage_sentinel.alerting.routing import CONSOLE, routes, team_of
from lineage_sentinel.alerting.sender import Sender
from lineage_sentinel.alerting.silences import Silences
from lineage_sentinel.checks.wording import describe, headline
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.facts import RunOutcome
from lineage_sentinel.model.findings import Status
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.notifications import Kind, Notification, Section
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.time import DAY, show_duration, show_time, show_window
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.model.words import plural

Line = tuple[str | None, str, str]  # the team, the section and the text


DIGEST = Timer("digest")
_HOLDS_LISTED = 20  # of one dataset


def schedule_digests(catalog: Catalog) -> None:
    rules, now = catalog.rules, catalog.state.now
    today = now.astimezone(rules.zone).date()
    times = (datetime.combine(day, rules.digest_at, rules.zone) for day in (today, today + DAY))
    catalog.state.timers.set(DIGEST, next(at.astimezone(UTC) for at in times if at > now))


def send_digests(catalog: Catalog) -> None:
    for digest in digests(catalog, catalog.state.now):
        team = routes(digest.team, catalog.rules)
        receivers = team.digest or team.ticket or (CONSOLE,)
        Sender(catalog).inform(digest, f"digest/{digest.team}", receivers)
    for key in list(catalog.state.digest_items):
        catalog.state.digest_items.drop(key)
    schedule_digests(catalog)


def digests(catalog: Catalog, now: datetime) -> list[Notification]:
    """One for each team that has anything to read."""
    by_team: dict[str | None, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    sources = (_digest_items, _incidents, _quarantines, _stale_consumers, _silences, _mechanics)
    lines = (line for source in sources for line in source(catalog, now))
    for team, label, text in dict.fromkeys(lines):
        by_team[team][label].append(text)
    found = []
    for team in sorted(by_team, key=lambda name: name or ""):
        sections = [Section(label, lines) for label, lines in by_team[team].items()]
        counts = ", ".join(f"{section.label.lower()} {len(section.lines)}" for section in sections)
        summary = f"Digest for {now.astimezone(catalog.rules.zone):%a %d %b}: {counts}"
        found.append(Notification(now, Kind.DIGEST, summary, Severity.P3, team, sections=sections))
    return found


def _digest_items(catalog: Catalog, _: datetime) -> Iterator[Line]:
    for _key, digest_item in sorted(catalog.state.digest_items.items()):
        label = "Warnings" if digest_item.finding.status is Status.WARN else "Checks that erred"
        text = f"{digest_item.dataset}: {describe(digest_item.finding)}"
        yield team_of(digest_item.dataset, catalog), label, text


def _incidents(catalog: Catalog, now: datetime) -> Iterator[Line]:
    """Those that are P3 or silenced, and so were announced nowhere else."""
    for _, incident in sorted(catalog.state.incidents.live.items()):
        is_current = incident.is_open or incident.opened_at > now - DAY
        if is_current and incident.peak_severity is None and not incident.merged_into:
            team = incident.team or team_of(incident.root.dataset, catalog)
            state = f"{incident.label} {incident.severity} {incident.standing}"
            yield team, "Incidents", f"{state}: {message.summary(incident, catalog)}"


def _quarantines(catalog: Catalog, now: datetime) -> Iterator[Line]:
    for name, holds in sorted(catalog.state.holds.items()):
        dataset = catalog.graph.canonical(name)
        if (older := len(holds) - _HOLDS_LISTED) > 0:
            yield (
                team_of(dataset, catalog),
                "Quarantines",
                f"{dataset}: {plural(older, 'older write')}",
            )
        for hold in holds[-_HOLDS_LISTED:]:
            days = "".join(f", {show_window(held, catalog.rules.zone)}" for held in hold.windows)
            age, why = show_duration(now - hold.since), describe(hold.findings[0])
            yield team_of(dataset, catalog), "Quarantines", f"{dataset}{days}, for {age}: {why}"


def _stale_consumers(catalog: Catalog, _: datetime) -> Iterator[Line]:
    state, canonical = catalog.state, catalog.graph.canonical
    stale: dict[Name, str] = {canonical(name): "is in quarantine" for name in state.holds}
    absences = sorted((key, b) for key, b in state.breaches.items() if b.is_absence)
    stale |= {breach.dataset: headline(breach.finding) for _, breach in absences}
    topmost = [name for name in stale if stale.keys().isdisjoint(catalog.graph.parents(name))]
    for dataset in sorted(topmost or stale):
        for consumer in catalog.consumers(dataset):
            text = f"{consumer.name} ({consumer.tier}): {dataset} {stale[dataset]}"
            yield team_of(dataset, catalog), "Consumers on stale data", text


def _silences(catalog: Catalog, now: datetime) -> Iterator[Line]:
    for _, silence in sorted(catalog.state.silences.items()):
        if silence.end <= now + DAY:
            until = show_time(silence.end, catalog.rules.zone)
            why = f"{silence.by}: {silence.reason}"
            text = f"{silence.label} on {silence.scope} ends {until} ({why})"
            for dataset in sorted(Silences(catalog).covered_by(silence)):
                yield team_of(dataset, catalog), "Silences about to end", text


def _mechanics(catalog: Catalog, now: datetime) -> Iterator[Line]:
    counts: dict[str | None, Counter[str]] = defaultdict(Counter)
    for job in (job for job in catalog.state.jobs.values() if job.outputs):
        for attempt in job.tries:
            went_wrong = attempt.outcome in (RunOutcome.FAILED, RunOutcome.ABORTED)
            if went_wrong and attempt.started > now - DAY:
                kind = "failed for good" if attempt.reported else "failed and were retried"
                team = team_of(catalog.graph.outputs(job)[0], catalog)
                counts[team][kind if attempt.outcome is RunOutcome.FAILED else "were aborted"] += 1
    for team, kinds in counts.items():
        yield from ((team, "Mechanics", f"tries that {k}: {n}") for k, n in sorted(kinds.items()))
