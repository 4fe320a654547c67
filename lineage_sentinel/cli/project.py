"""The commands that examine a project: `validate`, `doctor` and `test`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from lineage_sentinel.cli.output import Lines, badge, count, indented, one_line, text
from lineage_sentinel.cli.session import Session, emit, open_project, warn, working
from lineage_sentinel.model.errors import UsageError

if TYPE_CHECKING:
    from lineage_sentinel.config.scenarios import Placed

_DETAILS_SHOWN = 5  # of each of the doctor's findings
_INDENT = 9
_TEST_STYLES = {"passed": "green", "failed": "bold red", "digest": "yellow"}


def validate(
    session: Session,
    schema: Annotated[
        bool, Option("--schema", help="Print the JSON Schema for editors instead.")
    ] = False,
) -> None:
    """Report every mistake in the project folder.

    Example: lineage-sentinel validate --project ./sentinel
    """
    from importlib.resources import files

    from lineage_sentinel.config.problems import ProjectError
    from lineage_sentinel.config.scenarios import load_tested_project

    if schema:
        emit((files("lineage_sentinel") / "schemas/project.json").read_text("utf-8").rstrip())
        return
    try:
        loaded = load_tested_project(session.folder)
        if any(entry.trusted for entry in loaded.rules.datasets):
            from lineage_sentinel.warehouse.refusals import refusals

            if refused := list(refusals(loaded)):
                raise ProjectError(refused, loaded.warnings)
    except ProjectError as error:
        problems = [problem._asdict() for problem in error.problems]
        warnings = [problem._asdict() for problem in error.warnings]
        document = {"valid": False, "problems": problems, "warnings": warnings}
        session.show(document, _render_validation(document))
        raise Exit(2) from None
    kinds = ("datasets", "jobs", "consumers", "teams", "receivers", "warehouses")
    document = {
        "valid": True,
        "problems": [],
        "warnings": [problem._asdict() for problem in loaded.warnings],
        "counts": {kind: len(getattr(loaded.rules, kind)) for kind in kinds},
    }
    session.show(document, _render_validation(document))


def _render_validation(result: dict[str, Any]) -> Lines:
    from lineage_sentinel.config.problems import Problem

    yield from (text(Problem(**problem), "red") for problem in result["problems"])
    yield from (text(f"warning: {Problem(**problem)}", "yellow") for problem in result["warnings"])
    if not result["valid"]:
        yield f"{count(len(result['problems']), 'mistake')} found."
        return
    parts = [count(n, kind.removesuffix("s")) for kind, n in result["counts"].items() if n]
    if parts:
        yield text(f"The project is valid. It has entries for {', '.join(parts)}.", "green")
    else:
        yield "There are no project files here, so the built-in defaults apply."


def doctor(
    session: Session,
    test_page: Annotated[
        list[str] | None,
        Option(metavar="RECEIVER", help="Send it a real P1 page, then resolve that."),
    ] = None,
) -> None:
    """Try each connection, and find names that silently match nothing.

    It changes nothing, and sends nothing unless asked to.

    Example: lineage-sentinel doctor --test-page payments-pager
    """
    from lineage_sentinel.onboarding.doctor.examination import examine
    from lineage_sentinel.onboarding.doctor.findings import exit_status

    findings = examine(session.folder, session.db, test_page or ())
    at_most = None if session.as_json else _DETAILS_SHOWN
    document = {"findings": [finding.to_json(at_most) for finding in findings]}
    session.show(document, _render_examination(document))
    raise Exit(exit_status(findings))


def _render_examination(document: dict[str, Any]) -> Lines:
    """The worst come last, where a terminal still shows them."""
    order = ("ok", "skipped", "warn", "error")
    for finding in sorted(document["findings"], key=lambda finding: order.index(finding["status"])):
        status, paste = finding["status"], finding["paste"]
        if status in ("warn", "error"):
            yield ""
        head = text("") + badge(status) + " " * (_INDENT - len(status))  # colours only the badge
        yield head + text(f"{finding['check']}: ", "bold") + one_line(finding["summary"])
        lines = [one_line(f"- {detail}") for detail in finding["details"]]
        if finding["fix"]:
            lines.append(one_line(finding["fix"]))
        if paste:
            new_file = "a new file under " if paste["into"].endswith("/") else ""
            lines.append(text(f"Add to {new_file}{paste['into']}"))
        yield from (indented(line, _INDENT) for line in lines)
        if paste:
            yield text(paste["yaml"].rstrip(), "cyan")  # not indented, so that it can be pasted
    tally = Counter(finding["status"] for finding in document["findings"])
    untried = f", {tally['skipped']} not fully tried" if tally["skipped"] else ""
    yield f"\n{count(tally['error'], 'error')}, {count(tally['warn'], 'warning')}{untried}."


def test(
    session: Session,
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
) -> None:
    """Simulate faults, and check who would be paged. Nothing is sent, queried or stored.

    Example: lineage-sentinel test --all --events events.jsonl --junit alerts.xml
    """
    from lineage_sentinel.alert_tests import results, sandbox, scenarios, sweep
    from lineage_sentinel.config.scenarios import FOLDER, load_scenarios

    if events and session.db:
        raise UsageError("give --events or --db, not both")
    loaded = open_project(session.folder, uses=() if events or session.db else ("database",))
    chosen = _chosen(load_scenarios(session.folder), names or [])
    if not chosen and not everything:
        folder = session.folder / FOLDER
        raise UsageError(f"there are no tests in {folder}: write one, or try --all")
    lineage = sandbox.open_lineage(loaded, session.db, events or [], warn)
    with lineage as (view, source), working("Rehearsing"):
        for warning in sandbox.ignored_mutes(view):
            warn(warning)
        outcomes = [scenarios.run_scenario(view, placed) for placed in chosen]
        if everything:
            outcomes += sweep.sweep(view)
    if junit:
        try:
            junit.parent.mkdir(parents=True, exist_ok=True)
            junit.write_bytes(results.junit(outcomes))
        except OSError as error:
            raise UsageError(f"cannot write {junit}: {error.strerror}") from None
    document = results.results_document(outcomes, source)
    session.show(document, _render_tests(document))
    raise Exit(1 if document["counts"]["failed"] else 0)


def _chosen(tests: "list[Placed]", names: list[str]) -> "list[Placed]":
    from lineage_sentinel.config.problems import did_you_mean

    known = [placed.scenario.name for placed in tests]
    wanted = set() if names else set(known)
    for name in names:
        if not (matching := {title for title in known if name.casefold() in title.casefold()}):
            raise UsageError(f"no test's name contains {name!r}{did_you_mean(name, known)}")
        wanted |= matching
    return [placed for placed in tests if placed.scenario.name in wanted]


def _render_tests(document: dict[str, Any]) -> Lines:
    """Of the contracts' checks, only those that alert nobody are listed."""
    yield one_line(f"Lineage from {document['lineage']}", "dim")
    for result in document["tests"]:
        status, file = result["status"], result["file"]
        if file or status != "passed":
            place = f"  {file}:{result['line']}" if file and result["reasons"] else ""
            yield text(status, _TEST_STYLES[status]) + one_line(f"  {result['name']}{place}")
            yield from (one_line(f"        {reason}") for reason in result["reasons"])
    counts = document["counts"]
    digest = f", {counts['digest']:,} only in the digest" if counts["digest"] else ""
    yield text(f"\n{counts['passed']:,} passed, {counts['failed']:,} failed{digest}.", "bold")
