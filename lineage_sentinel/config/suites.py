"""Reads a Great Expectations suite without importing Great Expectations."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lineage_sentinel.config.expectations import (
    PARAMETER,
    SEVERITIES,
    Expectation,
    read_expectation,
    severities_of,
)
from lineage_sentinel.config.gx_catalogue import known_types, signature_of
from lineage_sentinel.config.problems import did_you_mean, unknown_key
from lineage_sentinel.config.spelling import THOUSANDS
from lineage_sentinel.config.yaml_text import Items, parse_yaml
from lineage_sentinel.model.errors import UsageError

_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9]\d*)(\.\d*)?|(\.\d+))([eE][-+]?\d+)?")
_KEYS_OF_GX = ("id", "rendered_content", "expectation_context", "success_on_last_run")
_KEYS = ("type", "kwargs", "severity", "description", "notes", "meta", *_KEYS_OF_GX)


def looks_like_suite(document: object) -> bool:
    return isinstance(document, dict) and "expectations" in document and "datasets" not in document


class SuiteError(UsageError):
    """Every mistake in one suite."""

    def __init__(self, mistakes: list[str]) -> None:
        super().__init__("\n".join(mistakes))
        self.mistakes = mistakes


def read_suite(path: Path, read: Callable[[Path], bytes] = Path.read_bytes) -> dict[str, Any]:
    """The suite as plain JSON values, from JSON or YAML. Raises SuiteError."""
    try:
        suite = _checked(_parse(read(path), is_json=path.suffix.lower() == ".json"))
        plain: dict[str, Any] = json.loads(json.dumps(suite))
        return plain
    except UsageError as error:
        mistakes = error.mistakes if isinstance(error, SuiteError) else [str(error)]
    except OSError as error:
        mistakes = [f"cannot be read: {error.strerror}"]
    except RecursionError:
        mistakes = ["its values are nested too deeply"]
    except ValueError:  # Python reads no whole number of more than 4,300 digits
        mistakes = ["a number in it is too long"]
    raise SuiteError([f"suite {path.name}: {mistake}" for mistake in mistakes])


def doubts_about(suite: dict[str, Any]) -> Iterator[str]:
    """What would keep a well-formed suite from checking what it says."""
    if not suite["expectations"]:
        yield "has no expectations, so it can never pass"
    known = known_types()
    for kind in dict.fromkeys(item["type"] for item in suite["expectations"]):
        if known and kind not in known:
            yield f"names {kind!r}, which Great Expectations lacks{did_you_mean(kind, known)}"
    for number, item in enumerate(suite["expectations"], start=1):
        try:
            expectation = read_expectation(item, suite)
            _check_arguments(expectation)
        except UsageError as error:
            yield f"cannot run expectation {number}: {error}"
            continue
        if len(severities_of(item)) > 1:
            yield f"gives expectation {number} two severities: {expectation.severity} counts"
        if _has_no_bounds(expectation):
            yield f"gives expectation {number} no min_value or max_value, so it checks nothing"


def _check_arguments(expectation: Expectation) -> None:
    """Their names. GX checks their values when it runs."""
    if not (signature := signature_of(expectation.type)):
        return
    for name, value in expectation.arguments.items():
        if name not in signature.arguments:
            raise UsageError(f"it takes no `{name}`{did_you_mean(name, signature.arguments)}")
        is_parameter = isinstance(value, dict) and list(value) == [PARAMETER]
        if is_parameter and str(value[PARAMETER]).isidentifier():
            raise UsageError(f"`suite_parameters` has no {value[PARAMETER]}")
    for name in sorted(signature.required - expectation.arguments.keys()):
        raise UsageError(f"it needs `{name}`")


def _has_no_bounds(expectation: Expectation) -> bool:
    bounds = ("min_value", "max_value", "quantile_ranges")
    is_bounded = any(expectation.arguments.get(name) is not None for name in bounds)
    return expectation.type.endswith("_to_be_between") and not is_bounded


def _parse(data: bytes, *, is_json: bool) -> object:
    try:
        return json.loads(data, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        if is_json:
            raise UsageError(f"line {error.lineno}: not valid JSON: {error.msg}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"line {line} is not UTF-8 text: save the file as UTF-8") from None
    documents, mistakes = parse_yaml(data, _typed)
    if mistakes:
        raise SuiteError([f"line {line}: {mistake}" for line, mistake in mistakes])
    if len(documents) > 1:
        raise UsageError("holds several YAML documents: keep one suite to a file")
    return documents[0] if documents else None


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise UsageError(f"{key!r} is given twice")
    return mapping


def _typed(text: str) -> object:
    """Only JSON's types: `NO`, `10:30`, `007` and dates stay text, as a value set needs."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(THOUSANDS, text):
        text = text.replace(",", "")
    if number := _NUMBER.fullmatch(text):
        return float(text) if any(number.groups()) else int(text)
    return text


def _checked(suite: object) -> dict[str, Any]:
    if not isinstance(suite, dict) or not isinstance(suite.get("expectations"), list):
        raise UsageError("has no list of `expectations`")
    items = [item if isinstance(item, dict) else {} for item in suite["expectations"]]
    if "expectation_suite_name" in suite or any("expectation_type" in item for item in items):
        raise UsageError(
            "was saved by Great Expectations 0.18 or earlier, whose format 1.x cannot read: "
            "it has `expectation_suite_name` and `expectation_type` where 1.x has `name` and "
            "`type`. Build the suite again with 1.x and save it"
        )
    listed = suite["expectations"]
    mistakes = []
    for index, item in enumerate(items):
        place = f"line {listed.lines[index]}: " if isinstance(listed, Items) else ""
        mistakes += [f"{place}expectation {index + 1} {mistake}" for mistake in _mistakes_in(item)]
    if mistakes:
        raise SuiteError(mistakes)
    return suite


def _mistakes_in(item: dict[str, Any]) -> Iterator[str]:
    if not isinstance(item.get("type"), str):
        yield "has no `type`"
    yield from (f"has the {unknown_key(key, _KEYS)}" for key in item if key not in _KEYS)
    if (severity := str(item.get("severity") or "info")).lower() not in SEVERITIES:
        yield f"has the unknown severity {severity!r}{did_you_mean(severity, SEVERITIES)}"
    if not isinstance(kwargs := item.get("kwargs", {}), dict):
        yield "needs keys and values as its `kwargs`"
    elif isinstance(mostly := kwargs.get("mostly"), str) and mostly.rstrip().endswith("%"):
        yield "needs `mostly` as a number from 0 to 1, as in 0.99"
