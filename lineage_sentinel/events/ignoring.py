"""Keeps development schemas and CI runs out."""

import msgspec

from lineage_sentinel.config.matching import Pattern
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.model.events import Event
from lineage_sentinel.model.names import Name


def without_ignored(event: Event, rules: Rules) -> Event | None:
    """The event without its ignored datasets. None if its job, or all it writes, is ignored."""
    ignore = rules.ignore
    if not (ignore.datasets or ignore.jobs or ignore.namespaces):
        return event

    def is_ignored(name: Name, globs: tuple[str, ...]) -> bool:
        is_named = any(Pattern(glob).matches(name) for glob in globs)
        return is_named or ignore.has_namespace(name.namespace)

    if event.job is not None and is_ignored(event.job, ignore.jobs):
        return None
    inputs = tuple(ref for ref in event.inputs if not is_ignored(ref.name, ignore.datasets))
    outputs = tuple(ref for ref in event.outputs if not is_ignored(ref.name, ignore.datasets))
    if event.outputs and not outputs:
        return None
    return msgspec.structs.replace(event, inputs=inputs, outputs=outputs)
