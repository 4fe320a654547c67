"""Fills in `${NAME}`, and leaves out unused connections so that their secrets need not be set."""

import re
from collections.abc import Mapping

from lineage_sentinel.config.yaml_text import Table
from lineage_sentinel.model.errors import UsageError

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
SERVING = ("broker", "kafka", "tokens", "heartbeat", "warehouses", "receivers")
CONNECTIONS = ("database", *SERVING)
_BY_NAME = ("warehouses", "receivers")


def _lacks_variable(value: object, environ: Mapping[str, str]) -> bool:
    """Whether the text, or any text inside the value, names a variable that is not set."""
    if isinstance(value, str):
        return any(name not in environ for name in VARIABLE.findall(value))
    if isinstance(value, dict):
        value = list(value.values())
    return isinstance(value, list) and any(_lacks_variable(part, environ) for part in value)


def expand(text: str, environ: Mapping[str, str]) -> str:
    """Replace each `${NAME}`. A `${NAME}` inside a variable's value is left as it is."""
    if unset := [name for name in dict.fromkeys(VARIABLE.findall(text)) if name not in environ]:
        raise UsageError(f"not set in the environment: {', '.join(unset)}")
    return VARIABLE.sub(lambda match: environ[match[1]], text)


class Withheld(Table):
    """Stands for an unused connection whose variables are not set. It keeps no secret."""


def withhold(document: Table, key: str, environ: Mapping[str, str]) -> None:
    """Takes out each connection under `key` that names a variable which is not set."""
    section = document.get(key)
    if key not in _BY_NAME:
        if _lacks_variable(section, environ):
            del document[key]
    elif isinstance(section, Table):
        for name, given in section.items():
            if _lacks_variable(given, environ):
                section[name] = _without_secrets(given)


def _without_secrets(given: object) -> Withheld:
    """Keeps what the rules say of a receiver: its type, and whether it has a webhook secret."""
    kept = Withheld()
    kept.lines = {}
    if isinstance(given, Table) and "type" in given:
        kept["type"], kept.lines = given["type"], given.lines
        if "webhook_secret" in given:
            kept["webhook_secret"] = "withheld"
    return kept
