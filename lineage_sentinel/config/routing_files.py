"""Reads `routing/`."""

from collections.abc import Mapping
from dataclasses import dataclass

from lineage_sentinel.config import consistency
from lineage_sentinel.config.environment import Withheld
from lineage_sentinel.config.problems import did_you_mean
from lineage_sentinel.config.receivers import RECEIVER_TYPES, ReceiverSettings
from lineage_sentinel.config.routing import Consumer, Team
from lineage_sentinel.config.sources import Reader, Source


@dataclass(frozen=True)
class Routing:
    """A team or receiver with a mistake still has its name here, so that it is reported once."""

    kinds: dict[str, dict[str, object]]  # what the rules know of each receiver
    receivers: dict[str, ReceiverSettings]
    teams: dict[str, Team | None]
    consumers: list[Consumer]


def read_routing(reader: Reader, sections: Mapping[str, list[Source]]) -> Routing:
    receivers = reader.named("receivers", sections["receivers"])
    teams = reader.named("teams", sections["teams"])
    consumers = reader.entries(Consumer, reader.listed("consumers", sections["consumers"]))
    settings = _receivers(reader, receivers)
    _check_fallbacks(reader, receivers)
    consistency.check_receivers(reader, teams.values(), receivers)
    consistency.check_consumers(reader, consumers)
    return Routing(
        kinds={name: _kind(source) for name, source in receivers.items()},
        receivers=settings,
        teams={name: reader.validate(Team, source, "teams") for name, source in teams.items()},
        consumers=_not_replaced([consumer for consumer, _ in consumers]),
    )


def _not_replaced(consumers: list[Consumer]) -> list[Consumer]:
    """An imported consumer gives way to a hand-written one of the same name."""
    written = {consumer.name for consumer in consumers if not consumer.imported}
    return [
        consumer for consumer in consumers if not (consumer.imported and consumer.name in written)
    ]


def _receivers(reader: Reader, sources: Mapping[str, Source]) -> dict[str, ReceiverSettings]:
    receivers: dict[str, ReceiverSettings] = {}
    for name, source in sources.items():
        given = source.get("type")
        kind = given.strip().lower() if isinstance(given, str) else ""
        if kind not in RECEIVER_TYPES:
            cause = f"has the unknown type {given!r}" if kind else "needs a type"
            hint = did_you_mean(kind, RECEIVER_TYPES)
            reader.error(source.at("type"), f"receiver {name!r} {cause}{hint}")
            continue
        source.value["type"] = kind
        if isinstance(source.value, Withheld):
            continue
        if receiver := reader.validate(RECEIVER_TYPES[kind], source, "receivers"):
            receivers[name] = receiver
    return receivers


def _kind(receiver: Source) -> dict[str, object]:
    hears = {"hears_acks": True} if receiver.get("webhook_secret") else {}
    return {"type": receiver.get("type"), **hears}


def _check_fallbacks(reader: Reader, sources: Mapping[str, Source]) -> None:
    given = {name: source.get("fallback") for name, source in sources.items()}
    fallbacks = {name: text.strip() for name, text in given.items() if isinstance(text, str)}
    for name in fallbacks:
        source = sources[name].at("fallback")
        consistency.check_names(reader, source, "receiver", sources)
        chain = [name]
        while (following := fallbacks.get(chain[-1])) and following not in chain:
            chain.append(following)
        if following == name == min(chain):  # each circle is reported once
            reader.error(source, f"fallback: goes in a circle: {' -> '.join([*chain, name])}")
