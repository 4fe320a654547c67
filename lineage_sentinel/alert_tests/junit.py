"""The results as JUnit XML, for CI."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from lineage_sentinel.alert_tests.results import Result

_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_TAGS = {"failed": "failure", "digest": "skipped"}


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
    """XML has no way at all to hold some characters."""
    return _NOT_XML.sub(lambda match: match[0].encode("unicode_escape").decode(), words)
