"""Alerts that can no longer fire, and so give false comfort."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from lineage_sentinel.checks.registry import checks_named
from lineage_sentinel.checks.sources import is_watched
from lineage_sentinel.checks.wording import explanation
from lineage_sentinel.config.matching import Index
from lineage_sentinel.model.commands import AddSilence
from lineage_sentinel.model.findings import Status
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.namesakes import Namesakes, in_namespace
from lineage_sentinel.model.time import DAY, HOUR, Window, joined, show_duration, show_time
from lineage_sentinel.reports.report import ReportContext
from lineage_sentinel.reports.watching import Watching

LONGEST_SILENCE = 30 * DAY


class Dead(NamedTuple):
    name: str  # a dataset's, or a glob
    namespace: str | None
    check: str
    why: str  # one word: gone, errors, idle or silenced
    detail: str

    def shown(self, names: Namesakes) -> str:
        if self.namespace is None or self.why == "silenced":
            return in_namespace(self.name, self.namespace)
        return names.shown(Name(self.namespace, self.name))


def dead_alerts(context: ReportContext, watching: Iterable[Watching]) -> list[Dead]:
    found = [alert for one in watching for alert in _of_dataset(context, one)]
    found += (*_unmatched(context), *_silenced(context))
    return sorted(found, key=lambda dead: dead._replace(namespace=dead.namespace or ""))


def _of_dataset(context: ReportContext, watching: Watching) -> Iterator[Dead]:
    dataset, contract = watching.dataset, watching.contract
    # A monitor takes what it can get. It is dead only where it was asked for, or where it errs.
    checks = [check for check in checks_named(contract) if not contract.monitors(check)]
    if not checks and not contract.monitor:
        return
    dead = partial(Dead, dataset.name, dataset.namespace)
    writes = [write for write in watching.writes if not write.awaiting]
    is_stale = bool(writes) and writes[-1].at < context.period.start
    if checks and watching.facts.is_dropped:
        yield dead(", ".join(checks), "gone", "it has been dropped")
    elif checks and not watching.writes and not _is_polled(context, dataset):
        yield dead(", ".join(checks), "idle", f"no write of it has been seen {_so_far(context)}")
    elif checks and is_stale and not _is_polled(context, dataset):
        last = show_time(writes[-1].at, context.zone)
        yield dead(", ".join(checks), "gone", f"it was last written {last}")
    elif writes:
        judged = {finding.check for finding in writes[-1].findings if finding.is_verdict}
        for check in sorted(set(watching.wanted) - judged - {"freshness"}):
            findings = (finding for write in writes for finding in write.findings)
            found = [
                finding for finding in findings if finding.check == check and finding.in_contract
            ]
            statuses = {finding.status for finding in found}
            is_expected = contract.monitors(check) and Status.ERROR not in statuses
            if found and statuses <= {Status.ERROR, Status.SKIPPED} and not is_expected:
                why = "errors" if Status.ERROR in statuses else "idle"
                yield dead(check, why, explanation(found[-1]))


def _so_far(context: ReportContext) -> str:
    return f"since watching began, at {show_time(context.watched_since, context.zone)}"


def _is_polled(context: ReportContext, dataset: Name) -> bool:
    return dataset in context.state.polls or is_watched(dataset, context.catalog)


def _unmatched(context: ReportContext) -> Iterator[Dead]:
    graph, rules = context.graph, context.catalog.rules
    names = [name for dataset in graph.datasets for name in graph.spellings(dataset)]
    unmatched = Index((entry.pattern for entry in rules.datasets), rules.aliases).unmatched(names)
    for entry in rules.datasets:
        if entry.pattern in unmatched and (checks := checks_named(entry)):
            owner = rules.contract([Name(entry.namespace or "", entry.name)]).owner
            if context.is_for(owner):
                detail = f"no event has named it {_so_far(context)}"
                yield Dead(entry.name, entry.namespace, ", ".join(checks), "gone", detail)


def _silenced(context: ReportContext) -> Iterator[Dead]:
    """A silence that is renewed before it lapses is one long silence."""
    silences = context.silences
    current = list(context.state.silences.values())
    logged = context.history_queries.entries(AddSilence) if current else []
    for silence in current:
        spans = [
            Window(command.start or at, min(command.end, silence.end))
            for _, at, command in logged
            if isinstance(command, AddSilence)
            and (command.pattern, command.namespace) == (silence.pattern, silence.namespace)
        ]
        stretched = joined(Window(start, end + HOUR) for start, end in spans if start < end)
        start = next((span.start for span in stretched if span.end >= silence.end), silence.start)
        is_ours = any(map(context.concerns, silences.covered_by(silence)))
        if silence.end - start > LONGEST_SILENCE and is_ours:
            detail = f"{silence.label} makes {show_duration(silence.end - start)} without a break"
            yield Dead(silence.pattern, silence.namespace, "all", "silenced", detail)
