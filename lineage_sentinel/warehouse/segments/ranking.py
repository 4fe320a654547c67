"""Which value of which column accounts for a symptom, given the tally. It does no I/O."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean, median, pstdev
from typing import NamedTuple

from lineage_sentinel.model.segments import Symptom, SymptomKind
from lineage_sentinel.warehouse.segments.tally import Group, Sums, Tally

_LEAST_EXPLAINED = 0.8  # of the faulty rows beyond the usual ones, or of a shift
_MOST_OUTSIDE = 0.25  # how far off the other rows may be, against the segment's
_MOST_OTHERS_SHIFT = 0.35
# Twice the log-likelihood ratio. Chance reaches it for one segment in ten thousand.
_LEAST_EVIDENCE = 14
_FEWEST_TO_TELL = 5  # faulty rows, below which finding no segment says nothing
_PRIOR_ROWS = 5  # a rare segment's usual rate leans on the table's
_LEAST_SIGMAS = 4.0
_LEAST_SIGMAS_IF_GONE = 2.5
_LEAST_MISSING = 0.6  # of the rows that are missing; their usual number is itself uncertain
_NEARLY_EXPLAINED, _MOST_MISSING = 0.9, 1.6
_APART, _FAR_APART = 0.7, 0.35  # its rows and the rest's, each against their usual number
_LEAST_OF_OWN = 0.25
_LEAST_GONE = 0.7  # of the rows of a column's values that have no row at all
_NEARLY_ALL = 0.995
_SAME_WEIGHT = 0.05
NO_REFERENCE = "there is no earlier window to compare with"
_NOT_SHOWN = "the write's rows do not show it now"


class Suspect(NamedTuple):
    group: Group
    evidence: float  # comparable only within one symptom
    explained: float  # the part of the symptom that it accounts for
    weight: float  # the share of the table's rows that are at fault in it
    detail: str


@dataclass
class Verdict:
    symptom: Symptom
    suspects: list[Suspect] = field(default_factory=list)  # the likeliest first
    doubt: str | None = None  # why it cannot be told

    @property
    def is_spread(self) -> bool:
        return not self.suspects and self.doubt is None


def _verdict(
    symptom: Symptom, suspects: Iterator[Suspect], tally: Tally, doubt: str | None = None
) -> Verdict:
    """Of segments that are the same rows, a value comes before a null. Then columns keep order."""
    found = list(suspects)

    def is_same(one: Suspect, other: Suspect) -> bool:
        sums = (tally.groups[suspect.group][0] for suspect in (one, other))
        is_as_large = math.isclose(one.weight, other.weight, rel_tol=_SAME_WEIGHT)
        return is_as_large and all(map(math.isclose, *sums))

    for place, one in enumerate(found):
        evidence = max(other.evidence for other in found if is_same(one, other))
        found[place] = one._replace(evidence=evidence)
    ranked = sorted(found, key=lambda one: (-one.evidence, one.group.value is None))
    return Verdict(symptom, ranked, None if ranked else doubt)


def _groups(tally: Tally, faulty_columns: set[str]) -> Iterator[tuple[Group, list[Sums]]]:
    """That a column is null wherever it is null accounts for nothing."""
    groups = tally.groups.items()
    return ((group, sums) for group, sums in groups if group.column.lower() not in faulty_columns)


# Faults of single rows


class _Count(NamedTuple):
    rows: float
    faulty: float
    usual: float  # the rate

    @property
    def excess(self) -> float:
        return self.faulty - self.usual * self.rows

    @property
    def room(self) -> float:
        """The rows that are usually sound."""
        return max(self.rows * (1 - self.usual), 1e-9)

    def log_likelihood(self, rate: float) -> float:
        rate = min(max(rate, 1e-12), 1 - 1e-12)
        return self.faulty * math.log(rate) + (self.rows - self.faulty) * math.log(1 - rate)


def faulty_rows(symptom: Symptom, place: int, tally: Tally, skipped: set[str]) -> Verdict:
    """Compares where the faulty rows are with where the rows are."""
    is_inverse = symptom.is_fall and symptom.kind is not SymptomKind.EXTREME

    def counted(periods: list[Sums], prior: float, prior_rows: float = _PRIOR_ROWS) -> _Count:
        faulty = [sums[0] - sums[place] if is_inverse else sums[place] for sums in periods]
        before = sum(sums[0] for sums in periods[1:])
        usual = (sum(faulty[1:]) + prior * prior_rows) / (before + prior_rows)
        return _Count(periods[0][0], faulty[0], usual)

    stated = min(symptom.usual or 0, 1)
    whole = counted(tally.totals, 1 - stated if is_inverse else stated, 1e-9)
    if whole.excess <= 0:
        return Verdict(symptom, doubt=_NOT_SHOWN)
    is_blind = len(tally.totals) == 1 and whole.excess < _LEAST_EXPLAINED * whole.faulty

    def suspects() -> Iterator[Suspect]:
        for group, periods in _groups(tally, skipped):
            inside = counted(periods, whole.usual)
            rest = counted(_rest(tally, periods), whole.usual)
            excess = inside.excess + rest.excess
            # With little left, it is the mix of segments that has changed, and no segment's rows.
            if not (inside.rows and rest.rows) or excess < whole.excess / 2:
                continue
            # With no reference, a segment that always has such rows leaves the rest below usual.
            unexplained = abs(rest.excess) if is_blind else rest.excess
            is_apart = rest.excess / rest.room <= _MOST_OUTSIDE * inside.excess / inside.room
            if unexplained > (1 - _LEAST_EXPLAINED) * excess or not is_apart:
                continue
            lift = excess / (inside.room + rest.room)
            evidence = 2 * sum(
                part.log_likelihood(part.faulty / part.rows)
                - part.log_likelihood(part.usual + lift * (1 - part.usual))
                for part in (inside, rest)
            )
            if evidence >= _LEAST_EVIDENCE:
                shares = (_share(part, is_inverse) for part in (inside, rest))
                detail = "{}, against {} elsewhere".format(*shares)
                explained = inside.excess / excess if rest.faulty else 1
                yield Suspect(group, evidence, explained, inside.excess / whole.rows, detail)

    doubt = "no column's value stands out, and " + NO_REFERENCE if is_blind else None
    if whole.excess < min(_FEWEST_TO_TELL, whole.rows / 2):
        doubt = "too few rows have it to tell"
    return _verdict(symptom, suspects(), tally, doubt)


def _share(count: _Count, is_inverse: bool) -> str:
    faulty = count.rows - count.faulty if is_inverse else count.faulty
    return f"{faulty:,.0f} of {count.rows:,.0f} rows"


def _rest(tally: Tally, periods: list[Sums]) -> list[Sums]:
    pairs = zip(tally.totals, periods, strict=True)
    return [[total - own for total, own in zip(*pair, strict=True)] for pair in pairs]


# Numbers that have shifted


class _Moments(NamedTuple):
    size: float
    total: float
    squares: float

    @classmethod
    def of(cls, periods: list[Sums], place: int) -> "_Moments":
        return cls(*(sum(sums[place + power] for sums in periods) for power in range(3)))

    @property
    def mean(self) -> float:
        return self.total / self.size

    def spread_about(self, middle: float) -> float:
        """The mean of the squared distances."""
        return max(self.squares / self.size - 2 * middle * self.mean + middle**2, 0)


def shifted(symptom: Symptom, place: int, tally: Tally, skipped: set[str]) -> Verdict:
    """Compares each segment's numbers with its own usual ones, and likewise the rest's."""
    now, before = _Moments.of(tally.totals[:1], place), _Moments.of(tally.totals[1:], place)
    if not now.size:
        return Verdict(symptom, doubt=_NOT_SHOWN)
    is_scatter, middle = symptom.kind is SymptomKind.SCATTER, (before if before.size else now).mean

    def level(moments: _Moments) -> float:
        return moments.spread_about(middle) if is_scatter else moments.mean

    def swing(periods: list[Sums]) -> float:
        """How much its level differs from one reference to the next."""
        each = (_Moments.of([sums], place) for sums in periods[1:])
        return pstdev([level(moments) for moments in each if moments.size >= _PRIOR_ROWS] or [0])

    usual = level(before) if before.size else _usual_level(symptom)
    if usual is None:
        return Verdict(symptom, doubt=NO_REFERENCE)
    whole = now.size * (level(now) - usual)

    def suspects() -> Iterator[Suspect]:
        for group, periods in _groups(tally, skipped):
            sides = (periods, _rest(tally, periods))
            inside, rest = (_Moments.of(side[:1], place) for side in sides)
            if inside.size < 1 or rest.size < 1:
                continue
            pasts = (_Moments.of(side[1:], place) for side in sides)
            levels = [level(past) if past.size >= _PRIOR_ROWS else usual for past in pasts]
            own, others = level(inside) - levels[0], level(rest) - levels[1]
            total = inside.size * own + rest.size * others
            if not (own and whole) or total / whole < 1 / 2:
                continue  # it is the mix of segments that has changed
            beyond = math.copysign(max(abs(others) - 2 * swing(sides[1]), 0), others)
            explained = inside.size * own / (inside.size * own + rest.size * beyond or total)
            is_apart = abs(others / own) <= _MOST_OTHERS_SHIFT and abs(own) > 3 * swing(periods)
            if explained < _LEAST_EXPLAINED or not is_apart:
                continue
            if not before.size and explained > 2 - _LEAST_EXPLAINED:
                continue  # it may always have differed from the rest
            variance = before.spread_about(middle) if before.size else rest.spread_about(rest.mean)
            variance = (2 * variance) ** 2 if is_scatter else variance
            evidence = (own - others) ** 2 / (1 / inside.size + 1 / rest.size)
            if evidence >= _LEAST_SIGMAS**2 * variance:
                shown = (_shift(symptom, *pair) for pair in zip((own, others), levels, strict=True))
                detail = "{}, against {} elsewhere".format(*shown)
                yield Suspect(group, evidence, explained, inside.size / now.size, detail)

    blind = f"no column's value stands out, and {NO_REFERENCE}"
    return _verdict(symptom, suspects(), tally, None if before.size else blind)


def _usual_level(symptom: Symptom) -> float | None:
    if symptom.kind is SymptomKind.MEAN or symptom.usual is None:
        return symptom.usual
    if symptom.usual <= 0:
        return None
    return math.log(symptom.usual) ** (2 if symptom.kind is SymptomKind.SCATTER else 1)


def _shift(symptom: Symptom, shift: float, usual: float) -> str:
    """Never a mean itself: that of a segment with one row is a cell's value."""
    if symptom.kind is SymptomKind.MEAN:
        change = f"{abs(shift / usual):,.0%}" if usual else "far"
        return f"{change} {'above' if shift >= 0 else 'below'} its usual mean"
    if symptom.kind is SymptomKind.SCATTER:
        shift = math.sqrt(max(usual + shift, 0)) - math.sqrt(usual)
    factor = float(f"{math.exp(min(shift, 700)):.2g}")
    return f"{factor:,g} times its usual {symptom.kind}"


# Rows that are missing, or too many


class _Share(NamedTuple):
    """A segment's part of the write's rows, and of each reference's."""

    group: Group
    rows: float
    total: float
    before: list[float]

    @property
    def usual(self) -> float:
        return median(self.before)

    @property
    def sigmas(self) -> float:
        """How far its share is from usual, on a scale where sampling noise is the same for all."""
        angles = [math.asin(math.sqrt(share)) for share in self.before]
        spread = math.hypot(pstdev(angles) * (1 + 1 / len(angles)), 1 / math.sqrt(4 * self.total))
        return (math.asin(math.sqrt(self.rows / self.total)) - fmean(angles)) / spread

    @property
    def evidence(self) -> float:
        count = _Count(self.total, self.rows, self.usual)
        usual = max(fmean(self.before), 1 / (2 * self.total + 1e6))
        return 2 * (count.log_likelihood(self.rows / self.total) - count.log_likelihood(usual))


def _shares(tally: Tally, skipped: set[str]) -> Iterator[_Share]:
    total, *totals = (sums[0] for sums in tally.totals)
    for group, (now, *before) in _groups(tally, skipped):
        shares = [sums[0] / rows for sums, rows in zip(before, totals, strict=True)]
        if min(shares) < _NEARLY_ALL:  # a column with one value has no segments
            yield _Share(group, now[0], total, shares)


def usual_rows(tally: Tally) -> float:
    return median([sums[0] for sums in tally.totals[1:]] or [0])


def _against_usual(share: _Share, usual: float) -> str:
    return f"{share.rows:,.0f} rows, against about {share.usual * usual:,.0f}"


def miscounted(symptom: Symptom, tally: Tally, skipped: set[str]) -> Verdict:
    """A segment whose share of the rows has moved, by enough to account for their number."""
    rows = tally.totals[0][0]
    if not rows:
        return Verdict(symptom)
    if len(tally.totals) == 1:
        return Verdict(symptom, doubt=NO_REFERENCE)
    usual = symptom.usual or usual_rows(tally)
    change = rows - usual

    def suspects() -> Iterator[Suspect]:
        for share in _shares(tally, skipped) if change else ():
            explained = (share.rows - share.usual * usual) / change
            least = _LEAST_SIGMAS if share.rows else _LEAST_SIGMAS_IF_GONE
            if explained < _LEAST_MISSING or math.copysign(1, change) * share.sigmas < least:
                continue
            # Against the rest's, which is 1 where a load is cut short or doubled.
            own, others = share.rows * (1 - share.usual), (rows - share.rows) * share.usual
            lesser, greater = (own, others) if change < 0 else (others, own)
            is_apart = lesser < (_FAR_APART if explained < _NEARLY_EXPLAINED else _APART) * greater
            # The rest would have to be off the other way.
            if explained > _MOST_MISSING and share.rows:
                continue
            if is_apart and not _is_replaced(share, tally, usual):
                weight = abs(share.rows - share.usual * usual) / max(rows, usual)
                detail = _against_usual(share, usual)
                yield Suspect(share.group, share.evidence, explained, weight, detail)

    return _verdict(symptom, suspects(), tally)


def vanished(symptom: Symptom, tally: Tally, skipped: set[str]) -> Verdict:
    """A segment that every reference has, and the write lacks. It may be of another column than
    the one whose values vanished with it."""
    if len(tally.totals) == 1:
        return Verdict(symptom, doubt=NO_REFERENCE)
    if not tally.totals[0][0]:
        return Verdict(symptom)
    usual, column = usual_rows(tally), (symptom.column or "").lower()
    shares = list(_shares(tally, skipped))
    gone = [share for share in shares if not share.rows and share.usual * usual >= 1]
    lost: dict[str, float] = {}
    for share in gone:
        lost[share.group.column] = lost.get(share.group.column, 0) + share.usual
    own = next((part for name, part in lost.items() if name.lower() == column), 0)

    def suspects() -> Iterator[Suspect]:
        for share in gone:
            explained = share.usual / lost[share.group.column]
            is_own = symptom.kind is SymptomKind.VANISHED and share.group.column.lower() == column
            least = _LEAST_SIGMAS_IF_GONE if symptom.kind is SymptomKind.VANISHED else _LEAST_SIGMAS
            is_steady = all(share.before) and share.sigmas <= -least and share.usual > own
            is_named = not symptom.values or share.group.value in symptom.values
            if is_own:
                is_lost = is_named and explained >= _LEAST_OF_OWN
            else:
                is_lost = is_steady and explained >= _LEAST_GONE
            if is_lost and not _is_renamed(share, shares):
                detail = _against_usual(share, usual)
                yield Suspect(share.group, share.usual, explained, share.usual, detail)

    return _verdict(symptom, suspects(), tally)


def _is_replaced(share: _Share, tally: Tally, usual: float) -> bool:
    """Whether values that no reference has have taken its place."""
    column = share.group.column
    own = (periods for group, periods in tally.groups.items() if group.column == column)
    new = sum(now[0] for now, *before in own if not any(sums[0] for sums in before))
    return share.rows < share.usual * usual and new > share.usual * usual / 3


def _is_renamed(share: _Share, shares: list[_Share]) -> bool:
    """Whether all the values of its column have given way to new ones."""
    own = [other for other in shares if other.group.column == share.group.column]
    new = [other.rows for other in own if not any(other.before)]
    is_same_shape = max(new, default=0) > share.usual * share.total / 2
    return is_same_shape and sum(new) > _LEAST_EXPLAINED * share.total
