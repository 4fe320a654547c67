"""Gaps in the graph, across which no fault is traced."""

import re
from collections import defaultdict
from collections.abc import Iterator

from lineage_sentinel.config.matching import Index, Pattern
from lineage_sentinel.events.producers import traits_of
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.names import Name
from lineage_sentinel.onboarding.doctor.findings import Diagnosis, Health, Paste, such_as
from lineage_sentinel.onboarding.doctor.names import Nearest

_QUOTES = re.compile(r"""["`\[\]]""")


def missing_edges(snapshot: Snapshot, seen: list[Name]) -> Iterator[Diagnosis]:
    """Of the whole graph, or of a producer that is known to send none."""
    graph, is_bare = snapshot.graph, snapshot.graph.datasets.number_of_edges() == 0
    written: dict[str, list[Name]] = defaultdict(list)
    for dataset in seen:
        if (job := graph.producer(dataset)) and (is_bare or _advice(job.producer)):
            written[job.producer].append(dataset)
    if is_bare and sum(map(len, written.values())) > 1:
        lacking = dict(written)
    else:
        unlinked = (item for item in written.items() if not any(map(graph.parents, item[1])))
        lacking = {producer: names for producer, names in unlinked if len(names) > 1}
    if lacking:
        summary = "no event names an input, so one fault pages at every table, and plans stop short"
        details = [
            f"{name or 'jobs'}: {such_as(tables)}" for name, tables in sorted(lacking.items())
        ]
        advice = [*filter(None, map(_advice, sorted(lacking)))]
        fix = " ".join(advice) or "Give each dataset its `inputs` under expectations/."
        yield Diagnosis("edges", Health.DOUBTFUL, summary, details, fix)


def _advice(producer: str) -> str:
    return traits_of(producer).edge_advice


def quoted_twins(seen: list[Name]) -> Iterator[Diagnosis]:
    groups: dict[Name, list[Name]] = defaultdict(list)
    for dataset in seen:
        groups[Name(dataset.namespace, _QUOTES.sub("", dataset.name))].append(dataset)
    details, entries = [], []
    for twins in groups.values():
        kept, *others = sorted(twins, key=lambda name: (len(name.name), name))
        if others:
            details.append(f"{kept} is also {', '.join(map(str, others))}")
        entries += [{**other.to_json(), "same_as": kept.name} for other in others]
    if details:
        summary = f"names that differ only in quoting, and count as two tables: {len(details):,}"
        paste = Paste("expectations/", "datasets", entries)
        yield Diagnosis("quoting", Health.BROKEN, summary, details, "Say that they are one.", paste)


def misdeclared(snapshot: Snapshot) -> Iterator[Diagnosis]:
    """A name under `inputs` or `same_as` that no event gives, where one like it is given."""
    graph, state = snapshot.graph, snapshot.state
    outputs = [output for job in state.jobs.values() for output in job.outputs]
    given = {name for out in outputs for name in (out.dataset, *out.inputs, *out.announced)}
    rules = snapshot.catalog.rules
    entries = [e for e in rules.datasets if not e.imported and (e.inputs or e.same_as)]
    index = Index((entry.pattern for entry in entries), rules.aliases)
    nearest, details = Nearest(sorted(given)), {}
    for name in sorted(given):
        for entry in (entries[position] for position in index.find([name])):
            for other in (*(entry.inputs or ()), *(entry.same_as or ())):
                meant = other.seen_from(name)
                spellings = graph.spellings(graph.canonical(meant))
                if not any(one in given and one != name for one in spellings):
                    near = nearest.to(Pattern(meant.name))
                    if near is not None and near != name:
                        line = f"{entry.name} names {meant} in {meant.namespace}"
                        details[line] = f"{line}; did you mean {near} in {near.namespace}?"
    if details:
        summary = f"names under `inputs` or `same_as` that no event gives: {len(details):,}"
        fix = "Write each as the events do, with its `namespace` if that is not the entry's own."
        yield Diagnosis("declared", Health.DOUBTFUL, summary, list(details.values()), fix)
