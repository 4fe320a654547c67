"""How each kind of value may be written, as JSON Schema. The loader has the last word on each."""

import re

from lineage_sentinel.config import checks, contracts, jobs, rules, scenarios, spelling
from lineage_sentinel.model.severity import AlertClass

VARIABLE = r"\$\{\w+\}"
NUMBER = r"[0-9.,]+"
DURATION = rf"(?:{NUMBER}\s*[A-Za-z]+\s*)+"
DATE = r"\d{4}-\d\d-\d\d"
# To an editor, `2024` and `true` are not text, but the loader takes them as it.
TEXT = {"type": ["string", "number", "boolean"]}
LIST = {"type": "array", "items": TEXT}
TRUE, FALSE = {"const": True}, {"const": False}


def spelled(pattern: str, hint: str) -> dict:
    return {
        "type": "string",
        "pattern": rf"^\s*(?:{pattern})\s*$|{VARIABLE}",
        "patternErrorMessage": f"Expected {hint}.",
    }


def any_case(*words: str) -> str:
    """JSON Schema's patterns take no flags."""
    return re.sub(
        "[a-z]", lambda letter: f"[{letter[0].upper()}{letter[0]}]", "|".join(words).lower()
    )


def any_of(*forms: dict) -> dict:
    return {"anyOf": [choice for form in forms for choice in form.get("anyOf", [form])]}


def choice(*words: str) -> dict:
    """The `enum` is there for completion."""
    return any_of({"enum": list(words)}, spelled(any_case(*words), f"one of: {', '.join(words)}"))


def hundredths(unit: str) -> dict:
    amount = spelled(rf"{NUMBER}\s*{any_case(unit)}|0", f"an amount with its unit, such as 5{unit}")
    return any_of(amount, {"const": 0})


def number(kind: str) -> dict:
    return any_of({"type": kind}, spelled(r"[+-]?[0-9][0-9.,_' ]*", "a number"))


BOOLEAN = any_of(
    {"type": "boolean"},
    spelled(any_case("true", "false", "yes", "no", "on", "off"), "true or false"),
)
PERIODS = [f"{before}{grain}" for before in ("", "previous ") for grain in jobs.WINDOW_GRAINS]

# By the function that reads it: all the forms of a value...
ONLY = {
    spelling.read_duration: spelled(DURATION, "a duration with its unit, such as 90 min"),
    spelling.read_clock: spelled(
        r"\d\d?(?::\d\d){0,2}\s*(?:[AaPp]\.?[Mm]\.?)?", "a time such as 09:00"
    ),
    spelling.read_days: any_of({"type": "string"}, LIST),
    spelling.read_share: hundredths("%"),
    spelling.read_points: hundredths("pp"),
    scenarios._known_kind: choice(*scenarios.FaultKind),
    rules._by_class: any_of(
        TEXT,
        {
            "type": "object",
            "properties": dict.fromkeys([*AlertClass, "default"], TEXT),
            "additionalProperties": False,
        },
    ),
}
# ...or those beside its full one.
ALSO = {
    checks._usual_rates: [TEXT, LIST],
    checks._untyped: [LIST],
    contracts._for_every_tier: [choice("auto", "light")],
    scenarios._listed_or_none: [choice("no page")],
}
