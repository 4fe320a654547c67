"""What a built-in check is made of."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Generic, TypeVar

from lineage_sentinel.checks.baselines import Season
from lineage_sentinel.config.contracts import Contract
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.reads import Extent
from lineage_sentinel.model.findings import MONITOR, Finding, Status
from lineage_sentinel.model.measurements import (
    DBT_TOTAL,
    WAREHOUSE,
    Baseline,
    ColumnStats,
    Measurement,
    ProfileTask,
)
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import AlertClass
from lineage_sentinel.model.writes import Write

S = TypeVar("S")
BEFORE_BAND = ". Band "  # in a stored finding's detail, between what was seen and the band's basis
_WORST_FIRST = (Status.CRITICAL, Status.WARN, Status.OK, Status.ERROR, Status.LEARNING)
RANK = {status: rank for rank, status in enumerate((*_WORST_FIRST, Status.SKIPPED))}
_FAMILIES = {
    "integer": r"(u|tiny|small|medium|big|huge|byte)?(int|serial)(eger|\d+)?|long|short|byte",
    "float": r"float\d*|double( precision)?|real|binary_(float|double)",
    "decimal": r"(big)?(numeric|decimal)(128|256)?|number|money",
    "text": r"n?(var)?char2?|character( varying)?|(tiny|medium|long|ci)?text|string|bpchar|clob",
    "boolean": r"bool(ean)?",
    "json": r"jsonb?|variant",
    "date": r"date(32\[day\]|64\[ms\])?",
    "timestamp": r"(timestamp|datetime).*",
}
# Sizes, and what writers of Parquet differ on: the name of a list's item, and its widest length.
_INCIDENTAL = r"\(.*?\)| unsigned|(?<=<)(item|element): |\blarge_"
_KEPT_AS = {"tinyint(1)": "boolean", "longtext": "json"}  # by MariaDB


@dataclass(slots=True)
class CheckInput:
    """One measurement of one write, and what to compare it with."""

    dataset: Name
    contract: Contract
    measurement: Measurement
    baseline: Baseline
    season: Season
    catalog: Catalog
    write: Write
    extent: Extent
    series: str  # names the baseline
    lacks_shares: bool  # it is of the whole window, and others have yet to write theirs
    is_brief: bool = False  # a quiet finding needs no band and no words, as it will be folded

    @property
    def is_rebuild(self) -> bool:
        """It replaced the whole dataset, and its job does not normally do that."""
        return self.extent.rebuild and not self.extent.is_known_full

    @property
    def is_total(self) -> bool:
        """Its numbers are of the whole table."""
        measurement = self.measurement
        if measurement.source == WAREHOUSE:
            return measurement.is_total
        return measurement.source == DBT_TOTAL or self.extent.is_known_full

    @property
    def age(self) -> float | None:
        """Of its window when it was written, in widths of that. Below 1 it was still filling."""
        window = self.extent.own_window
        return window and (self.write.at - window.start) / window.width

    def is_monitored(self, check: str) -> bool:
        return check == MONITOR or self.contract.monitors(check)

    def column(self, name: str) -> ColumnStats | None:
        """Warehouses differ in the case that they give names in."""
        columns = self.measurement.columns
        if name in columns:
            return columns[name]
        return next((stats for key, stats in columns.items() if key.lower() == name.lower()), None)

    def unmeasured(self, finding: Finding, part: str | None = None) -> list[Finding]:
        """The finding for a number that is absent. None at all if another source may have it."""
        measurement = self.measurement
        if problem := measurement.problems.get(part or f"column {finding.column}"):
            return [verdict(finding, Status.ERROR, problem)]
        names = {name.lower() for name in measurement.schema or ()}
        if finding.column and names and finding.column.lower() not in names:
            return [verdict(finding, Status.ERROR, f"the dataset has no column {finding.column}")]
        if measurement.rows == 0:
            return [verdict(finding, Status.SKIPPED, "there are no rows to check")]
        return []


@dataclass(frozen=True)
class Check(Generic[S]):
    """`S` is the type of its entry in a contract."""

    name: str  # its key in a contract
    alert_class: AlertClass
    judge: Callable[[S, CheckInput], Iterable[Finding]]
    ask: Callable[[S, ProfileTask, Name, Catalog], None]  # adds what it needs from a warehouse
    explain: Callable[[Finding], str] | None = None  # for findings that have no detail
    learn: Callable[[S, CheckInput, Finding], None] | None = None
    accept: Callable[[S, CheckInput, Finding], None] | None = None  # makes this write the new level
    fill: Callable[[S, CheckInput, list[CheckInput]], None] | None = None  # from earlier windows
    is_met_by: Callable[[S, Measurement], bool] | None = None  # whether events' numbers suffice
    unpromised: S | None = None  # settings for datasets that have no contract, as evidence
    repeats: bool = False  # a warning that comes back within two days is critical
    learns_warnings: bool = False


def verdict(finding: Finding, status: Status, detail: str) -> Finding:
    finding.status, finding.detail = status, detail
    return finding


def graded(value: float, warn: float | None, critical: float | None) -> Status:
    """A value on a threshold has reached it, rounding apart. Zero is never off."""
    if value > 0 and critical is not None and value >= critical - 1e-12:
        return Status.CRITICAL
    if value > 0 and warn is not None and value >= warn - 1e-12:
        return Status.WARN
    return Status.OK


def share_verdict(finding: Finding, count: int, rows: int, fault: str) -> Finding:
    """Grades the share of the rows that have a fault, by the finding's thresholds."""
    share = finding.value = finding.off = count / rows
    detail = f"{count:,} of {rows:,} rows ({percent(share)}) {fault} ({thresholds(finding)})"
    return verdict(finding, graded(share, finding.warn, finding.critical), detail)


def percent(share: float | None) -> str:
    return f"{100 * (share or 0):.3g}%" if abs(share or 0) < 9.99 else f"{share:,.0%}"


def number(value: float) -> str:
    """Large numbers in full: two totals that do not tie out must not look the same."""
    return f"{value:,.2f}".rstrip("0").rstrip(".") if 1e4 <= abs(value) < 1e18 else f"{value:,.6g}"


def thresholds(finding: Finding, show: Callable[[float], str] = percent) -> str:
    warn, critical = finding.warn, finding.critical
    never_warns = warn is not None and critical is not None and critical <= warn
    levels = (("warns", None if never_warns else warn), ("critical", critical))
    return ", ".join(f"{word} at {show(level)}" for word, level in levels if level is not None)


@lru_cache(maxsize=1024)
def family(type_name: str) -> str:
    plain = re.sub(_INCIDENTAL, "", type_name.lower()).strip()
    return next((name for name, form in _FAMILIES.items() if re.fullmatch(form, plain)), plain)


def is_same_family(first: str, second: str) -> bool:
    """An unknown type matches any. So does a whole NUMBER, which is how Snowflake has integers."""
    families = {family(first), family(second)}
    if len(families) == 1 or families & {"", "any"}:
        return True
    spelled = {first.lower(), second.lower()}
    if any(kept in spelled and meant in families for kept, meant in _KEPT_AS.items()):
        return True
    whole = any(re.search(r"\(\d+(, ?0)?\)|^number$", name.lower()) for name in (first, second))
    return families == {"integer", "decimal"} and whole
