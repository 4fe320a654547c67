"""How a failure to measure is put into words."""

import re
import sys
import traceback
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from lineage_sentinel.events.secrets import scrub
from lineage_sentinel.model import measurements
from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.model.measurements import Measurement, MeasureRequest
from lineage_sentinel.model.time import show_duration

LONGEST = 300
LIBRARY_FAILED = "a fault in the library"

# What drivers put before a warehouse's words. After a colon, those would be taken for a cell.
_PREAMBLE = re.compile(
    r"^(?:\([\w.]+\) |(?:Binder |Catalog |Parser )?Error: |line \d+:\d+: "
    r"|\d{3} [A-Z]+ http\S+: |\d{6} \(\w+\): |[\da-f-]{36}: |SQL compilation error:\s)+"
)
_WRAPPED = re.compile(r'\w+Error\(type=\w+, name=\w+, message="(.*)", query_id=\w+\)', re.DOTALL)
_MAY_BE_A_VALUE = re.compile(r"""(?<=: ).+|(["']).*\1|(?<!\w)["'].*""")


def failure(source: str, reason: str) -> Measurement:
    return Measurement(source=source, at=datetime.now(UTC), error=brief(reason))


def failed(request: MeasureRequest, reason: str) -> list[Measurement]:
    """The same error for each of the request's tasks."""
    tasks = {
        measurements.TRUSTED: request.trusted,
        measurements.WAREHOUSE: request.profile,
        measurements.SUITE: request.suite,
        measurements.LATEST: request.latest,
        measurements.METADATA: request.metadata or request.sweep,
        measurements.SEGMENTS: request.segments,
    }
    return [failure(source, reason) for source, task in tasks.items() if task]


def attempt(source: str, request: MeasureRequest, task: Callable[[], Measurement]) -> Measurement:
    try:
        return task()
    except Exception as error:
        return failure(source, reason_for(error, request))


def reason_for(error: Exception, request: MeasureRequest) -> str:
    if isinstance(error, UsageError | UnavailableError):
        return str(error)
    if not isinstance(error, sa.exc.DBAPIError):
        return fault_in_code(error, request.show_values)
    cause = cause_of(error)
    if not request.show_values:
        cause = without_values(cause, known=error.statement or "")
    return f"the warehouse refused a query: {cause}"


def fault_in_code(error: BaseException, show_values: bool = True) -> str:
    """Of an error that is not the warehouse's answer. It names the library at fault."""
    if isinstance(error, sa.exc.StatementError) and error.orig:
        error = error.orig
    cause, package = cause_of(error), raised_in(error)
    if not show_values and isinstance(error, ValueError):  # such as a cell that it cannot convert
        cause = without_values(cause, known="")
    if package in (None, __name__.partition(".")[0]):
        return f"{type(error).__name__}: {cause}"
    return f"{LIBRARY_FAILED} {package}: {type(error).__name__}: {cause}"


def raised_in(error: BaseException) -> str | None:
    """The innermost package on its traceback, other than Python's own."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    packages = [frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames]
    return next((name for name in reversed(packages) if name not in sys.stdlib_module_names), None)


def unlisted(request: MeasureRequest) -> str:
    return f"sentinel.yml lists no warehouse for {request.dataset.namespace}"


def timed_out(timeout: timedelta) -> str:
    return (
        f"timed out after {show_duration(timeout)}: raise the warehouse's timeout,"
        " or set partition_by so that less is read"
    )


def brief(text: str) -> str:
    """One short line that is safe to store and to show."""
    line = " ".join(scrub(text).replace("\0", "").split()).encode(errors="replace").decode()
    return line if len(line) <= LONGEST else f"{line[: LONGEST - 1]}…"


def cause_of(error: BaseException | str) -> str:
    """The first line of an error: the rest is SQL, parameters and tracebacks."""
    if isinstance(error, sa.exc.DBAPIError) and error.orig:
        error = error.orig
        if len(error.args) == 2 and isinstance(error.args[0], int):  # MySQL's code, and its words
            error = str(error.args[1])
    words = _PREAMBLE.sub("", _WRAPPED.sub(r"\1", str(error).strip()))
    return words.partition("\n")[0] or type(error).__name__


def without_values(message: str, known: str) -> str:
    """Databases quote the cell that they failed on. Only quotations of the known text are kept."""
    return _MAY_BE_A_VALUE.sub(
        lambda quoted: quoted[0] if quoted[0].strip("\"'") in known else "…", message
    )
