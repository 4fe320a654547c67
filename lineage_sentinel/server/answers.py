"""Questions for the reader's process. Each gives its answer in a form that is quick to pass on."""

from collections.abc import Callable
from typing import Any

import msgspec

from lineage_sentinel.reports.report import Report
from lineage_sentinel.store.view import View


def as_json(view: View, question: Callable[..., Any], *args: object) -> bytes:
    """A large plan is tens of megabytes, which the engine's process should only have to copy."""
    answer = question(view, *args)
    return msgspec.json.encode(answer.document if isinstance(answer, Report) else answer)
