"""Gets tables' marks for a page or the API, and keeps the tracing of taint off the engine."""

from collections.abc import Iterable
from contextlib import suppress

from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.names import Name, NameJson
from lineage_sentinel.queries.trust import TRACE_SECONDS, TrustJson, needs_tracing, trust_in
from lineage_sentinel.server.service import Service


def trust_of(service: Service, datasets: Iterable[NameJson]) -> list[TrustJson]:
    """In the same order. Call it with no view open."""
    names = [Name(dataset["namespace"], dataset["name"]) for dataset in datasets]
    with service.view() as view:
        found = trust_in(view, names)
    if doubtful := [name for name in names if needs_tracing(found[name])]:
        with suppress(UnavailableError):  # then they stay in doubt
            found |= service.questions.ask(trust_in, doubtful, TRACE_SECONDS)
    return [found[name] for name in names]
