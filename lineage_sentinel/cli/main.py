"""The commands, and how their errors become exit statuses."""

import io
import json
import sys
from inspect import getdoc
from typing import Annotated, NoReturn

import typer

from lineage_sentinel.cli import (
    backfill,
    checks,
    demo,
    incidents,
    lineage,
    onboarding,
    project,
    quarantine,
    reports,
    running,
    silences,
)
from lineage_sentinel.cli.options import with_groups
from lineage_sentinel.cli.output import text
from lineage_sentinel.cli.session import emit
from lineage_sentinel.model.errors import UnavailableError, UsageError

app = typer.Typer(
    name="lineage-sentinel",
    help="One page per data incident, at its root, from the OpenLineage events you already emit.",
    epilog="Exit status: 0 done, 1 the answer is no, 2 bad usage or project, 3 out of reach.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # it would print local variables, and so secrets
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"lineage-sentinel {version('lineage-sentinel')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


def _finish(app: typer.Typer) -> None:
    """Spells out each command's groups of options, and lays out its docstring as its help.

    Left alone, Typer cuts a summary short, and wraps an example so that it cannot be pasted.
    """
    for command in app.registered_commands:
        assert command.callback is not None
        command.callback = with_groups(command.callback)
        words = getdoc(command.callback) or ""
        command.short_help = " ".join(words.partition("\n\n")[0].split()).partition(". ")[0]
        command.short_help = command.short_help.removesuffix(".") + "."
        command.help = words.replace("\n\nExample", "\n\n\b\nExample")
    for group in app.registered_groups:
        assert group.typer_instance is not None
        if isinstance(group.typer_instance.info.help, str):
            group.short_help = group.typer_instance.info.help
        _finish(group.typer_instance)


app.command()(demo.demo)
app.command()(onboarding.init)
app.command()(project.validate)
app.command()(project.doctor)
app.command()(running.serve)
app.command()(running.worker)
app.command()(running.replay)
app.command()(project.test)
app.command()(running.rejected)
app.command()(lineage.lineage)
app.command()(checks.check)
app.command()(quarantine.gate)
app.add_typer(onboarding.importing, name="import")
app.add_typer(incidents.app, name="incidents")
app.add_typer(silences.app, name="silence")
app.add_typer(quarantine.app, name="quarantine")
app.add_typer(checks.baseline, name="baseline")
app.add_typer(backfill.app, name="backfill")
app.add_typer(reports.app, name="report")
_finish(app)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        sys.exit(app(prog_name="lineage-sentinel", standalone_mode=False) or 0)
    except typer.TyperException as error:
        if "--json" not in sys.argv and hasattr(error, "show"):
            error.show()  # with the usage line
            sys.exit(2)
        _fail(error.format_message(), 2)
    except UsageError as error:
        _fail(str(error), 2)
    except UnavailableError as error:
        _fail(str(error), 3)
    except Exception as error:  # left to Python it would exit 1, which scripts read as an answer
        _fail(_unexpected(error), 3)


def _unexpected(error: Exception) -> str:
    import traceback

    from lineage_sentinel.events.secrets import scrub

    frames = traceback.extract_tb(error.__traceback__)
    last = [frame for frame in frames if "lineage_sentinel" in frame.filename][-1]
    place = f"{last.filename.rpartition('lineage_sentinel')[2][1:]}:{last.lineno}"
    return scrub(f"unexpected {type(error).__name__} at {place}: {error}")


def _fail(message: str, status: int) -> NoReturn:
    if "--json" in sys.argv:
        emit(json.dumps({"error": message}))
    print(text(f"error: {message}").plain, file=sys.stderr)
    sys.exit(status)
