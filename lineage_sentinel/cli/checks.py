"""The commands about checks and what they expect: `check` and `baseline`."""

from datetime import tzinfo
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Exit, Option, Typer

from lineage_sentinel.cli.options import By, Named, Reason
from lineage_sentinel.cli.output import (
    Lines,
    Listing,
    Verbatim,
    badge,
    count,
    heading,
    one_line,
    table,
    text,
)
from lineage_sentinel.cli.session import Session, operator, working
from lineage_sentinel.model.commands import AcceptBaseline
from lineage_sentinel.model.time import show_json_time, show_json_window

if TYPE_CHECKING:
    from rich.table import Table

    from lineage_sentinel.queries.baselines import BaselineJson, BaselinesJson
    from lineage_sentinel.queries.check import CheckJson
    from lineage_sentinel.queries.documents import BucketJson, FindingJson
    from lineage_sentinel.store.view import View

_SERIES: tuple[Literal["usual", "seen"], ...] = ("usual", "seen")

baseline = Typer(help="See what the checks expect, or accept a new level.", no_args_is_help=True)


def check(
    session: Session,
    named: Named,
    day: Annotated[
        str | None, Option(metavar="DATE", help="Check this day, not the last one written.")
    ] = None,
) -> None:
    """Measure a dataset now and judge it. Exits 1 on a breach, 3 if a check could not run.

    Example: lineage-sentinel check shop.public.payments --day 2026-03-01
    """
    from lineage_sentinel.queries import check as checking

    with working("Measuring"), session.view("warehouses", scratch=True) as view:
        document = checking.check(view, *named, day)
    session.show(document, _render_check(document, view.zone))
    statuses = {finding["status"] for finding in document["findings"]}
    raise Exit(1 if "critical" in statuses else 3 if "error" in statuses else 0)


def _render_check(result: "CheckJson", zone: tzinfo) -> Lines:
    scope = show_json_window(result["window"], zone) if result["window"] else "all rows"
    yield text(f"{result['dataset']['name']}, {scope}", "bold")
    listing = Listing("Status", "Check", "Column", "Seen")
    for found in result["findings"]:
        listing.add(badge(found["status"]), check_name(found), found["column"], found["detail"])
    yield listing or "Its contract names no check that can be run now."
    for finding in result["findings"]:
        if finding["buckets"]:
            yield heading(f"Distribution of {finding['column']}")
            yield _bucket_table(finding["buckets"])
    if result["where_detail"]:
        yield heading("Where")
        yield text(result["where_detail"])
    if result["query"]:
        yield heading("Query")
        yield Verbatim(result["query"])
    if result["changes"]:
        yield heading("Changed since the last good write")
    for change in result["changes"]:
        yield one_line(change["detail"])
        if change["diff"]:
            yield Verbatim("\n".join(change["diff"]))


def check_name(finding: "FindingJson") -> str:
    """A reference's name only repeats its column and its detail."""
    name = None if finding["check"] == "references" else finding["name"]
    return " ".join(filter(None, (finding["check"], name)))


def _bucket_table(buckets: list["BucketJson"]) -> "Table":
    from lineage_sentinel.checks.check import number, percent

    series = [name for name in _SERIES if buckets[0].get(name) is not None]
    rows = []
    for bucket in buckets:
        edges = bucket["from"], bucket["below"]
        shown = (None if edge is None else number(edge) for edge in edges)
        rows.append((*shown, *(percent(bucket[name]) for name in series)))
    return table(("From", "Below", *map(str.capitalize, series)), rows)


@baseline.command("show")
def show_(session: Session, named: Named) -> None:
    """Show what a dataset's next write will be compared with.

    Example: lineage-sentinel baseline show shop.public.payments
    """
    from lineage_sentinel.queries.baselines import show_baseline

    with working("Reading the store"), session.view(scratch=True) as view:
        document = show_baseline(view, *named)
    session.show(document, _render_baselines(document, view.zone))


def _render_baselines(result: "BaselinesJson", zone: tzinfo) -> Lines:
    from lineage_sentinel.checks.check import percent

    yield one_line(result["dataset"]["name"], "bold")
    stated = result["stated"]
    levels = [count(stated["rows"], "row")] if stated["rows"] else []
    levels += [f"{percent(rate)} null in {name}" for name, rate in stated["null_rates"].items()]
    if levels:
        yield f"Its contract states {', '.join(levels)}."
    if not result["baselines"]:
        yield "No good write of it has been measured yet."
    for learned in result["baselines"]:
        share = f", for {learned['share']}" if learned["share"] else ""
        yield heading(f"Learned from {learned['source']}{share}")
        if listing := _levels(learned):
            yield listing
        for accepted in learned["accepted"]:
            checks, at = ", ".join(accepted["checks"]), show_json_time(accepted["at"], zone)
            yield f"{accepted['by']} accepted {checks} at {at}: {accepted['reason']}"
        for histogram in learned["distribution"]:
            yield heading(f"Distribution of {histogram['column']}, since {histogram['since']}")
            yield _bucket_table(histogram["buckets"])


def _levels(learned: "BaselineJson") -> Listing:
    from lineage_sentinel.checks.check import number, percent
    from lineage_sentinel.checks.monitor.metrics import RULES
    from lineage_sentinel.model.findings import Metric

    listing = Listing("Check", "Of", "Usual", "From")
    for volume in learned["volume"]:
        seen = "; ".join(f"{rows:,.0f}" for rows in volume["rows"])
        listing.add("volume", volume["slot"], count(round(volume["median"]), "row"), seen)
    for rate in learned["null_rate"]:
        writes = count(rate["writes"], "write")
        listing.add("null_rate", rate["column"], percent(rate["median"]), writes)
    for drift in learned["drift"]:
        usual = "hidden without show_values" if drift["mean"] is None else number(drift["mean"])
        if drift["sigma"] is not None:
            usual += f", sigma {number(drift['sigma'])}"
        writes = count(drift["writes"], "write")
        listing.add(f"drift {drift['statistic']}", drift["column"], usual, writes)
    for precision in learned["precision"]:
        usual = f"{percent(precision['float_share'])} of large ids fit a float64"
        listing.add("precision", precision["column"], usual, None)
    for level in learned["monitor"]:
        usual = RULES[Metric(level["name"])].unit.show(level["median"])
        writes = count(level["writes"], "write")
        listing.add(f"monitor {level['name']}", level["column"], usual, writes)
    for column, kind in (learned["schema"] or {}).items():
        listing.add("schema", column, kind, None)
    return listing


@baseline.command()
def accept(
    session: Session,
    named: Named,
    reason: Reason,
    check: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this check. May be repeated.")
    ] = None,
    by: By = None,
) -> None:
    """Make the last write the new normal, and release the held writes that meet it.

    Example: lineage-sentinel baseline accept shop.public.payments --reason "a new market"
    """
    from lineage_sentinel.queries.baselines import checks_to_accept

    def command(view: "View") -> AcceptBaseline:
        checks = checks_to_accept(check or ())
        return AcceptBaseline(operator(by), view.dataset(*named), reason, checks)

    session.operate(command)
