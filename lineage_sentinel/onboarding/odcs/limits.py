"""The standard's operators as a rule's bounds, which include their edges."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal

from lineage_sentinel.onboarding.odcs.nodes import Node, UnusableError, plain_number

_MILD = ("warn", "warning", "info", "information", "informational")


@dataclass
class Limits:
    low: float | None = None
    high: float | None = None
    barred: list[str] = field(default_factory=list)  # conditions on `{0}` that must not hold
    warns: bool = False

    @property
    def allows_none(self) -> bool:
        """Of a count or a share: one row is too many, so it can be judged row by row."""
        return self.high == 0 and (self.low or 0) <= 0 and not self.barred

    def bounds(self) -> dict[str, float]:
        level = "warn_" if self.warns else ""
        given = {f"{level}min": self.low, f"{level}max": self.high}
        return {key: bound for key, bound in given.items() if bound is not None}


def only_warns(rule: Node) -> bool:
    """`severity` is free text. Any word but these is a breach."""
    return rule["severity"].word() in _MILD


def limits_of(rule: Node, *, is_count: bool, otherwise: Limits | None = None) -> Limits:
    """Every operator counts. `mustBeBetween` excludes its ends, as the standard says."""
    lows, highs, barred = list[float](), list[float](), list[str]()
    above, below = _just_past(1, is_count), _just_past(-1, is_count)
    for key, bounds, edge in (
        ("mustBe", lows, plain_number),
        ("mustBe", highs, plain_number),
        ("mustBeGreaterOrEqualTo", lows, plain_number),
        ("mustBeLessOrEqualTo", highs, plain_number),
        ("mustBeGreaterThan", lows, above),
        ("mustBeLessThan", highs, below),
    ):
        if rule[key]:
            bounds.append(edge(_number(rule[key])))
    if rule["mustBeBetween"]:
        first, last = _range(rule["mustBeBetween"])
        lows.append(above(first))
        highs.append(below(last))
    if unwanted := rule["mustNotBe"]:
        if (truth := unwanted.switch()) is not None:
            lows.append(int(not truth))
            highs.append(int(not truth))
        else:
            barred.append(f"{{0}} = {unwanted.number():f}")
    if rule["mustNotBeBetween"]:
        barred.append("{{0}} > {:f} and {{0}} < {:f}".format(*_range(rule["mustNotBeBetween"])))
    limits = Limits(max(lows, default=None), min(highs, default=None), barred)
    if not (lows or highs or barred):
        if otherwise is None:
            raise UnusableError("it has no operator, such as `mustBe`")
        limits = otherwise
    if lows and highs and max(lows) > min(highs):
        raise UnusableError("no number meets its operators; `mustBeBetween` excludes both ends")
    limits.warns = only_warns(rule)
    return limits


def _just_past(direction: int, is_count: bool) -> Callable[[Decimal], float]:
    def edge(bound: Decimal) -> float:
        if is_count:
            return direction * (math.floor(direction * bound) + 1)
        return math.nextafter(float(bound), direction * math.inf)

    return edge


def _number(given: Node) -> Decimal:
    """A query may give true or false."""
    truth = given.switch()
    return given.number() if truth is None else Decimal(truth)


def _range(given: Node) -> tuple[Decimal, Decimal]:
    ends = [end.number() for end in given.items()]
    if len(ends) != 2 or ends[0] > ends[1]:
        raise given.mistake("two numbers, the smaller first")
    return ends[0], ends[1]
