"""How a test ended, as JSON and as JUnit XML."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from lineage_sentinel.alert_tests.playback import Alarm

Status = Literal["passed", "failed", "digest"]  # digest: nobody is alerted, and that is by design
_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_TAGS = {"failed": "failure", "digest": "skipped"}


@dataclass
class Result:
    name: str
    status: Status
    reasons: list[str] = field(default_factory=list)
    alarms: list[Alarm] = field(default_factory=list)
    file: str | None = None  # of a scenario
    line: int | None = None


def describe(alarm: Alarm) -> str:
    told = alarm.notification
    return f"a {told.severity} {told.kind} to {told.team or 'no team'} for {told.root}"


def results_document(results: list[Result], lineage: str) -> dict[str, Any]:
    counts: Counter[str] = Counter(result.status for result in results)
    return {
        "lineage": lineage,
        "counts": {status: counts[status] for status in ("passed", "failed", "digest")},
        "tests": [
            {
                "name": result.name,
                "file": result.file,
                "line": result.line,
                "status": result.status,
                "reasons": result.reasons,
                "notifications": list(map(_alarm_document, result.alarms)),
            }
            for result in results
        ],
    }


def _alarm_document(alarm: Alarm) -> dict[str, Any]:
    told = alarm.notification
    return {
        "kind": told.kind.value,
        "severity": told.severity.value,
        "team": told.team,
        "root": told.root and told.root.to_json(),
        "runbook": told.runbook,
        "summary": told.summary,
        "receivers": alarm.receivers,
    }


def junit(results: list[Result]) -> bytes:
    statuses = [result.status for result in results]
    counts = {"failures": statuses.count("failed"), "skipped": statuses.count("digest")}
    totals = {key: str(n) for key, n in (counts | {"tests": len(results), "errors": 0}).items()}
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", totals, name="alert tests")
    for result in results:
        group = _text(result.file or "contracts")
        case = SubElement(suite, "testcase", classname=group, name=_text(result.name))
        if result.file:
            case.attrib |= {"file": group, "line": str(result.line)}
        if tag := _TAGS.get(result.status):
            verdict = SubElement(case, tag, message=_text(result.reasons[0]))
            verdict.text = _text("\n".join(result.reasons))
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _text(words: str) -> str:
    """XML cannot contain some characters, even escaped."""
    return _NOT_XML.sub(lambda match: match[0].encode("unicode_escape").decode(), words)
