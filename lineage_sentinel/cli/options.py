"""The arguments and options that commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

HERE = Path()


def not_empty(given: str | None) -> str | None:
    """An unset shell variable must not pick another store."""
    if given == "":
        raise BadParameter("it is empty")
    return given


def storable(given: str | None) -> str | None:
    """Bytes that are not UTF-8 reach Python as surrogates, which no store takes."""
    return given and given.encode(errors="backslashreplace").decode()


def said(given: str) -> str:
    """Text that must not be blank."""
    if not given.strip():
        raise BadParameter("it is empty")
    return storable(given) or given


ProjectFolder = Annotated[
    Path, Option("--project", metavar="DIR", help="The project folder.", show_default=False)
]
Db = Annotated[
    str | None,
    Option(
        "--db",
        metavar="URL",
        callback=not_empty,
        help="The store, if not the project's.",
        show_default=False,
    ),
]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
DatasetName = Annotated[str, Argument(metavar="DATASET", help="Its OpenLineage name.")]
Namespace = Annotated[
    str | None,
    Option("--namespace", metavar="NAME", help="Only where the name alone is ambiguous."),
]
IncidentId = Annotated[str, Argument(metavar="INCIDENT", callback=storable, help="Such as INC-7.")]
Reason = Annotated[
    str,
    Option("--reason", metavar="TEXT", callback=said, help="Why. It is recorded with your name."),
]
By = Annotated[
    str | None,
    Option(
        "--by", metavar="WHO", callback=storable, help="Who to record, if not the logged-in user."
    ),
]


class LogStyle(StrEnum):
    TEXT = "text"
    JSON = "json"


LogFormat = Annotated[LogStyle, Option(help="How to write the log, on standard error.")]
