"""What it means to silence an incident."""

import glob
from datetime import datetime

from lineage_sentinel.model.commands import AddSilence
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.notifications import Silence
from lineage_sentinel.store.view import View


def silence_of(incident: Incident, by: str, reason: str, end: datetime) -> AddSilence:
    """Its root, and everything below it."""
    namespace, name = incident.root.dataset
    pattern = glob.escape(name) if {"*", "?"} & set(name) else name
    return AddSilence(by, pattern, reason, end, namespace=namespace, downstream=True)


def silence_like(view: View, command: AddSilence) -> Silence | None:
    """One in force that covers the same, so that asking twice makes no second."""
    scope = command.pattern, command.namespace, command.downstream
    for silence in view.state.silences.values():
        is_same = (silence.pattern, silence.namespace, silence.downstream) == scope
        if is_same and silence.start <= view.now < silence.end:
            return silence
    return None
