"""The `test` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from lineage_sentinel.cli.options import HERE, Db, Json, ProjectFolder

if TYPE_CHECKING:
    from lineage_sentinel.config.scenarios import Placed


def test(
    names: Annotated[
        list[str] | None,
        Argument(metavar="[NAME]...", help="Only the tests whose names contain one of these."),
    ] = None,
    everything: Annotated[
        bool, Option("--all", help="Also break each check of each contract in turn.")
    ] = False,
    events: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Take the lineage from these events. May be repeated."),
    ] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Rehearse faults, and check who would be paged. Nothing is sent, queried or stored.

    Example: lineage-sentinel test --all --events events.jsonl --junit alerts.xml
    """
    from lineage_sentinel.alert_tests.junit import junit as to_junit
    from lineage_sentinel.alert_tests.lineage import muffled, open_lineage
    from lineage_sentinel.alert_tests.playback import Troupe
    from lineage_sentinel.alert_tests.results import results_document
    from lineage_sentinel.alert_tests.scenarios import run_scenario
    from lineage_sentinel.alert_tests.sweep import sweep
    from lineage_sentinel.cli.output import show, warn, working
    from lineage_sentinel.cli.render.alert_tests import render_tests
    from lineage_sentinel.cli.session import open_project
    from lineage_sentinel.config.scenarios import FOLDER, load_scenarios
    from lineage_sentinel.model.errors import UsageError

    if events and db:
        raise UsageError("give --events or --db, not both")
    loaded = open_project(project, uses=() if events or db else ("database",))
    chosen = _chosen(load_scenarios(project), names or [])
    if not chosen and not everything:
        raise UsageError(f"there are no tests in {project / FOLDER}: write one, or try --all")
    with (
        open_lineage(loaded, db, events or [], warn) as (view, source),
        working("Rehearsing"),
    ):
        for warning in muffled(view):
            warn(warning)
        troupe = Troupe(view)
        results = [run_scenario(troupe, one) for one in chosen]
        results += sweep(troupe) if everything else ()
    if junit:
        try:
            junit.parent.mkdir(parents=True, exist_ok=True)
            junit.write_bytes(to_junit(results))
        except OSError as error:
            raise UsageError(f"cannot write {junit}: {error.strerror}") from None
    show(results_document(results, source), render_tests, as_json=as_json)
    if any(result.status == "failed" for result in results):
        raise Exit(1)


def _chosen(tests: "list[Placed]", names: list[str]) -> "list[Placed]":
    from lineage_sentinel.config.problems import did_you_mean
    from lineage_sentinel.model.errors import UsageError

    known = [one.scenario.name for one in tests]
    wanted = set() if names else set(known)
    for name in names:
        if not (matching := {one for one in known if name.casefold() in one.casefold()}):
            raise UsageError(f"no test's name contains {name!r}{did_you_mean(name, known)}")
        wanted |= matching
    return [one for one in tests if one.scenario.name in wanted]
