"""What a page says."""

import shlex
from urllib.parse import quote

from lineage_sentinel.alerting import clues
from lineage_sentinel.alerting.routing import is_left_to_pagerduty, rungs_left, self_escalating
from lineage_sentinel.checks.expected import is_learned
from lineage_sentinel.checks.registry import ERRORING, alert_class
from lineage_sentinel.checks.wording import describe, headline
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.reads import tables_read
from lineage_sentinel.model.findings import Fault, Finding
from lineage_sentinel.model.incidents import (
    Affected,
    Breach,
    CommonCause,
    CommonKind,
    Evidence,
    Incident,
)
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.namesakes import Namesakes
from lineage_sentinel.model.notifications import Kind, Notification, Section
from lineage_sentinel.model.severity import Severity, Tier
from lineage_sentinel.model.time import show_duration, show_time, show_window
from lineage_sentinel.model.words import plural

ESCALATION = "Escalation"
_MOST_LINES = 6
_LONGEST_TRAIL = 5
_COMMON_CAUSES = {
    CommonKind.SAME_ERROR: "many jobs fail with the same error: {}",
    CommonKind.SILENT_SCHEDULER: "the scheduler {} has gone silent",
    CommonKind.SILENT_WAREHOUSE: "nothing is landing in {}",
    CommonKind.STOPPED_LOADER: "several sources have had nothing from {}",
    CommonKind.STOPPED_BUILD: "a build has not run in {}",
}


def alarm(
    kind: Kind, incident: Incident, breaches: list[Breach], catalog: Catalog, news: str = ""
) -> Notification:
    """The whole story. `news` takes the place of the fault in its first line."""
    notification = note(kind, incident, summary(incident, catalog, news), catalog)
    notification.sections = sections(incident, catalog)
    if deadlines := [breach.fix_by for breach in breaches if breach.predicted and breach.fix_by]:
        urge = f"Fix by {show_time(min(deadlines), catalog.rules.zone)}"
        is_too_late = min(deadlines) <= catalog.state.now
        notification.summary += f". {'Too late to meet the deadline' if is_too_late else urge}"
    return notification


def note(kind: Kind, incident: Incident, text: str, catalog: Catalog) -> Notification:
    url, root = catalog.rules.url, incident.root.dataset
    return Notification(
        catalog.state.now,
        kind,
        _namesakes_of(root, catalog).in_sentence(text, root),
        incident.notified_severity or incident.severity,
        incident.team,
        incident.label,
        root,
        runbook=runbook(incident, catalog),
        link=url and f"{url}/incidents/{incident.label}",
    )


def summary(incident: Incident, catalog: Catalog, news: str = "") -> str:
    root = incident.root
    text = news or _fault(incident, catalog)
    if root.unconfirmed:
        text += " (unconfirmed)"
    others = {entry.dataset for entry in incident.affected} - {root.dataset}
    hurt = [plural(len(others), "more table")] if others else []
    if consumers := _consumers(incident, catalog):
        tier, name = consumers[0]
        hurt.append(f"{name} ({tier})")
        if peers := sum(other is tier for other, _ in consumers[1:]):
            hurt = [", ".join(hurt), plural(peers, f"more {tier} consumer")]
    return f"{text}; affects {' and '.join(hurt)}" if hurt else text


def common_cause(cause: CommonCause) -> str:
    return _COMMON_CAUSES[cause.kind].format(cause.subject)


def sections(incident: Incident, catalog: Catalog) -> list[Section]:
    return [*facts(incident, catalog), *_advice(incident, catalog)]


def facts(incident: Incident, catalog: Catalog) -> list[Section]:
    """What happened, without what on-call should do about it."""
    root, zone = incident.root, catalog.rules.zone
    write = catalog.state.writes.get(root.write) if root.write else None
    window = write and catalog.window(write)
    since = show_time(root.seen, zone)
    since += f", in the data of {show_window(window, zone)}" if window else ""
    worst_first = sorted(incident.affected, key=lambda entry: (entry.severity, entry.depth))
    broke = _what_broke(incident)
    broken = [f"{entry.dataset}: {describe(entry.finding)}" for entry in worst_first[:1]]
    promise = [line for line in broken if line not in broke]
    vaguest_first = sorted(worst_first, key=lambda entry: entry.finding.fault is not Fault.UNKNOWN)
    faults = {entry.dataset: entry.finding for entry in (*worst_first, *vaguest_first)}
    named = {root.dataset, *incident.roots, *(entry.dataset for entry in worst_first[:1])}
    tables = [_plainly(name, found, catalog) for name, found in faults.items() if name not in named]
    consumers = [
        f"{name} ({tier})" + (": bad data has reached it" if name in incident.impacted else "")
        for tier, name in _consumers(incident, catalog)
    ]
    affected = _at_most(consumers, "consumers") + _at_most(tables, "tables")
    nothing = [] if promise else ["nothing else, so far"]
    found = [
        Section("What broke", _at_most(broke, "faults")),
        Section("Promise", promise),
        Section("Since", [since]),
        *clues.where(incident),
        *clues.what_changed(incident.onset_changes, catalog.rules),
        Section("Why this root", [root.reason, *_trail(incident, catalog)]),
        Section("Affected", affected or nothing),
    ]
    return [section for section in found if section.lines]


def escalation(incident: Incident, catalog: Catalog) -> list[Section]:
    """What is still to come if nobody answers."""
    if incident.notified_severity is not Severity.P1 or incident.acknowledged_by:
        return []
    if is_left_to_pagerduty(incident.team, catalog.rules):
        return [Section(ESCALATION, ["by PagerDuty's own policy"])]
    steps = [
        f"{rung} after {show_duration(rung.after)}" for rung in rungs_left(incident, catalog.rules)
    ]
    if not steps and (pagers := self_escalating(incident.team, catalog.rules)):
        return [Section(ESCALATION, [f"only by the rules of {', '.join(pagers)}, if it has any"])]
    ack = f"unless you run `lineage-sentinel incidents ack {incident.label}`"
    return [Section(ESCALATION, [*steps, ack] if steps else ["none: nobody is paged after you"])]


def runbook(incident: Incident, catalog: Catalog) -> str | None:
    """The root's own, else the pattern for its class, else that of the worst affected dataset."""
    root, patterns = incident.root, catalog.rules.runbooks
    kind = alert_class(root.finding).value
    pattern = patterns.get(kind) or patterns.get("default")
    if own := catalog.contract(root.dataset).runbook or pattern:
        return own.replace("{class}", kind).replace("{dataset}", quote(root.dataset.name, safe=""))
    worst_first = sorted(incident.affected, key=lambda entry: entry.severity)
    runbooks = (catalog.contract(entry.dataset).runbook for entry in worst_first)
    return next(filter(None, runbooks), None)


def first_step(incident: Incident, catalog: Catalog) -> str:
    root = incident.root
    if stated := catalog.contract(root.dataset).first_step:
        return stated
    if incident.common:
        return "Look at what they share: the scheduler, the warehouse, or their credentials."
    if root.finding.check == ERRORING:
        return (
            f"Run `lineage-sentinel check {_as_arguments(root.dataset, catalog)}` to see the error."
        )
    job = catalog.graph.producer(root.dataset)
    if root.finding.fault is Fault.FAILED and job:
        return f"Read the log of {job.name}, fix it and run it again."
    if root.is_lateness:
        if job is None:
            return f"Find out why whatever loads {root.dataset} has not delivered."
        return f"Look at {job.name} in its scheduler; start or unblock it."
    plan = f"`lineage-sentinel backfill plan {incident.label}`"
    if catalog.graph.facts(root.dataset).is_view:
        return f"{look_beneath(root.dataset, catalog)} Then run {plan}"
    where = f"the last run of {job.name}" if job else f"whatever loads {root.dataset}"
    suspects = [suspect.dataset for suspect in root.suspects]
    stored = [name for name in suspects if not catalog.graph.facts(name).is_view]
    if stored:
        # A source is the likeliest, as it changes with no change of code.
        stored.sort(key=lambda name: catalog.graph.producer(name) is not None)
        above = ", ".join(_at_most([str(name) for name in dict.fromkeys(stored)], "tables"))
        return f"Look at {where}, and at {above}. Correct what is wrong, then run {plan}"
    return f"Look at {where} and correct the data there. Then run {plan}"


def look_beneath(view: Name, catalog: Catalog) -> str:
    tables = [str(name) for name in tables_read(view, catalog.graph)]
    beneath = ", ".join(_at_most(tables, "tables")) or "the tables that it reads"
    return f"{view} is a view, and holds no data. Look at {beneath}, and at the view's own SQL."


def _advice(incident: Incident, catalog: Catalog) -> list[Section]:
    rollback = catalog.contract(incident.root.dataset).rollback
    return [
        Section("First step", [first_step(incident, catalog)]),
        *([Section("Rollback", [f"`{rollback}`"])] if rollback else []),
        *_if_it_is_right(incident, catalog),
        *escalation(incident, catalog),
    ]


def can_be_expected(incident: Incident, catalog: Catalog) -> bool:
    """Whether only learned bands speak against its root."""
    if incident.resolved_at or not incident.bad_writes:
        return False
    blames = incident.blames
    return all(is_learned(blame.finding, catalog.contract(blame.dataset)) for blame in blames)


def _namesakes_of(dataset: Name, catalog: Catalog) -> Namesakes:
    """Of that one name, since a page must not walk the whole graph."""
    graph = catalog.graph
    candidates = (Name(namespace, dataset.name) for namespace in graph.namespaces())
    return Namesakes(filter(graph.datasets.has_node, candidates))


def _as_arguments(dataset: Name, catalog: Catalog) -> str:
    is_shared = _namesakes_of(dataset, catalog).is_shared(dataset.name)
    narrowed = ["--namespace", dataset.namespace] if is_shared else []
    return shlex.join([dataset.name, *narrowed])


def _if_it_is_right(incident: Incident, catalog: Catalog) -> list[Section]:
    if not can_be_expected(incident, catalog):
        return []
    once = f"`lineage-sentinel incidents expected {incident.label} --reason WHY`"
    root = _as_arguments(incident.root.dataset, catalog)
    lasting = f"`lineage-sentinel baseline accept {root} --reason WHY`"
    line = f"A one-off: {once}. A new level: {lasting}"
    if not incident.root_faults or incident.root.inferred:
        line = once  # no write of the root is off now, so there is no level to accept
    elif any(fault.finding.is_lasting for fault in incident.root_faults):
        line = f"It has lasted. To make it the new level: {lasting}"
    return [Section("If it is right", [line])]


def _fault(incident: Incident, catalog: Catalog) -> str:
    root = incident.root
    text = _plainly(root.dataset, root.finding, catalog)
    if root.inferred:
        text = f"{root.dataset} is the likely root: what reads it {headline(root.finding)}"
    if incident.common_cause:
        words = common_cause(incident.common_cause)
        return f"{words[0].upper()}{words[1:]}; first, {text}"
    return text


def _plainly(dataset: Name, finding: Finding, catalog: Catalog) -> str:
    breach = catalog.state.breaches.get((dataset, finding.key))
    return f"{dataset} {'will be late' if breach and breach.predicted else headline(finding)}"


def _what_broke(incident: Incident) -> list[str]:
    """Each way in which each root is broken, or was."""
    root = incident.root
    faults = {} if root.inferred else {(root.dataset, root.finding.key): root.finding}
    faults |= {(fault.dataset, fault.finding.key): fault.finding for fault in incident.root_faults}
    roots = set(incident.roots)
    for entry in incident.affected:
        if entry.dataset in roots and not incident.root_faults:
            faults.setdefault((entry.dataset, entry.finding.key), entry.finding)
    return [f"{dataset}: {describe(finding)}" for (dataset, _), finding in faults.items()]


def _consumers(incident: Incident, catalog: Catalog) -> list[tuple[Tier, str]]:
    """Of all its roots, the highest tier first."""
    return [(consumer.tier, consumer.name) for consumer in catalog.consumers(*incident.all_roots)]


def chain_of(entry: Affected, incident: Incident, catalog: Catalog) -> list[Evidence]:
    """A wide incident keeps only its first chains. The others last as long as their breaches."""
    breach = catalog.state.breaches.get(entry.key) if entry.unlisted_links else None
    return breach.chain_in(incident.id) if breach else entry.chain


def _trail(incident: Incident, catalog: Catalog) -> list[str]:
    """The longest way from the root to one of the worst breaches."""
    worst = min(incident.affected, key=lambda hit: (hit.severity, -hit.depth), default=None)
    chain = chain_of(worst, incident, catalog) if worst else []
    names = list(dict.fromkeys(str(link.dataset) for link in chain))
    if len(names) > _LONGEST_TRAIL:
        names[2:-2] = [f"({len(names) - 4 + sum(link.skipped for link in chain)} more)"]
    return [" -> ".join(names)] if len(names) > 1 else []


def _at_most(lines: list[str], things: str) -> list[str]:
    if len(lines) <= _MOST_LINES:
        return lines
    return [*lines[: _MOST_LINES - 1], f"and {len(lines) - _MOST_LINES + 1} more {things}"]
