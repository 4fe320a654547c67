"""The arguments and options that commands share."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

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


def time_option(words: str, *names: str) -> Any:
    return Option(*names, metavar="TIME", help=words)


ProjectFolder = Annotated[
    Path, Option("--project", metavar="DIR", help="The project folder.", show_default=False)
]
Db = Annotated[
    str | None,
    Option("--db", metavar="URL", callback=not_empty, help="The store, if not the project's."),
]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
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
Port = Annotated[
    int, Option(metavar="N", min=0, max=65535, help="The port to listen on; 0 picks a free one.")
]
LogStyle = Literal["text", "json"]
LogFormat = Annotated[LogStyle, Option(help="How to write the log, on standard error.")]
FORMAT = Option("--format", help="How to print it.")
_LISTED_LAST = ("format_", "table", "namespace", "folder", "db", "as_json")


class Named(NamedTuple):
    dataset: Annotated[str, Argument(metavar="DATASET", help="Its OpenLineage name.")]
    namespace: Namespace = None


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Lets a command take a NamedTuple of options, such as a `Session`, as one argument."""
    own = signature(command).parameters
    kinds = {name: option.annotation for name, option in own.items()}
    groups = {name: kind for name, kind in kinds.items() if hasattr(kind, "_fields")}

    @wraps(command)
    def run(**given: object) -> None:
        for name, group in groups.items():
            given[name] = group(*map(given.pop, group._fields))
        command(**given)

    spelled: dict[str, Parameter] = {}
    for name, option in own.items():
        spelled |= signature(groups[name]).parameters if name in groups else {name: option}
    last = [spelled.pop(name) for name in _LISTED_LAST if name in spelled]
    listed = [option.replace(kind=option.KEYWORD_ONLY) for option in (*spelled.values(), *last)]
    run.__signature__ = Signature(listed)  # type: ignore[attr-defined]
    return run
