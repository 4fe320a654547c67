"""Puts the verdicts on several symptoms together, the best first, and says them in words."""

from typing import NamedTuple

from lineage_sentinel.events.secrets import scrub
from lineage_sentinel.model.segments import Location, Segment, Symptom, SymptomKind
from lineage_sentinel.warehouse.segments import ranking
from lineage_sentinel.warehouse.segments.ranking import Suspect, Verdict
from lineage_sentinel.warehouse.segments.tally import Group, Tally

SPREAD = "spread over all rows; no column's value accounts for it"
MOST_SEGMENTS = 3
_LONGEST_SHOWN = 80
_HOW_MUCH = ((0.97, "all"), (0.55, "mostly"), (0, "partly"))
_AS_GOOD = 0.9  # of the best one's evidence, for a column that goes with it
_SLIGHT = 0.3  # of the missing rows: a short load loses some values by chance
_LEAST_LOST = 0.05  # of the rows, for a lost segment to have moved the other numbers
_SHIFTS = (SymptomKind.SIZE, SymptomKind.SCATTER, SymptomKind.MEAN)
COUNTS = (SymptomKind.ROWS, SymptomKind.VANISHED)
_OF_OWN_VALUES = (SymptomKind.NEW_VALUES, SymptomKind.UNLISTED)


class Blamed(NamedTuple):
    symptom: Symptom
    suspect: Suspect


def verdicts_on(placed: list[tuple[Symptom, int]], tally: Tally) -> list[Verdict]:
    """Each symptom comes with the place of its sums in the tally."""
    damaged = {
        (symptom.column or "").lower()
        for symptom, _ in placed
        if symptom.kind not in (*COUNTS, *_OF_OWN_VALUES)
    }
    verdicts = []
    for symptom, place in placed:
        if symptom.kind is SymptomKind.ROWS:
            verdicts.append(ranking.miscounted(symptom, tally, set()))
        elif symptom.kind is SymptomKind.VANISHED:
            verdicts.append(ranking.vanished(symptom, tally, set()))
        elif symptom.kind in _SHIFTS:
            verdicts.append(ranking.shifted(symptom, place, tally, damaged))
        else:
            verdicts.append(ranking.faulty_rows(symptom, place, tally, damaged))
    is_unexplained = not any(verdict.suspects for verdict in verdicts)
    if is_unexplained and all(_moves_with_the_mix(symptom) for symptom, _ in placed):
        # The loss of a segment moves every average and share, and no segment's own.
        first = verdicts[0].symptom
        lost = ranking.vanished(
            Symptom(SymptomKind.ROWS, first.title, is_fall=True), tally, damaged
        )
        if lost.suspects and lost.suspects[0].weight >= _LEAST_LOST:
            verdicts[0] = lost
    _clear_slight_losses(verdicts, tally)
    if any(found.symptom.kind is SymptomKind.REPEATS and found.is_spread for found in verdicts):
        for verdict in verdicts:  # the repeats are the extra rows
            if verdict.symptom.kind is SymptomKind.ROWS and not verdict.symptom.is_fall:
                verdict.suspects = []
    return verdicts


def _moves_with_the_mix(symptom: Symptom) -> bool:
    if symptom.kind in COUNTS or symptom.kind in _OF_OWN_VALUES:
        return False
    return symptom.kind in _SHIFTS or (symptom.usual or 0) >= _LEAST_LOST or symptom.is_fall


def _clear_slight_losses(verdicts: list[Verdict], tally: Tally) -> None:
    rows = tally.totals[0][0]
    counts = (found.symptom for found in verdicts if found.symptom.kind is SymptomKind.ROWS)
    usual = max((symptom.usual or ranking.usual_rows(tally) for symptom in counts), default=0)
    for verdict in verdicts:
        if verdict.symptom.kind in COUNTS and rows < usual:
            least = _SLIGHT * (1 - rows / usual)
            verdict.suspects = [suspect for suspect in verdict.suspects if suspect.weight >= least]


def best_first(verdicts: list[Verdict]) -> list[Blamed]:
    """The segment that has the most faulty rows, counted over every symptom that points to it."""
    weights: dict[Group, float] = {}
    blamed: dict[Group, Blamed] = {}
    for verdict in verdicts:
        for place, suspect in enumerate(verdict.suspects[:MOST_SEGMENTS]):
            nearness = suspect.evidence / verdict.suspects[0].evidence
            if nearness >= _AS_GOOD:
                weight = verdict.suspects[0].weight * min(verdict.suspects[0].explained, 1)
                weight *= nearness * (1 - place / 100)
                weights[suspect.group] = weights.get(suspect.group, 0) + weight
                blamed.setdefault(suspect.group, Blamed(verdict.symptom, suspect))
    return [blamed[group] for group in sorted(weights, key=lambda g: -weights[g])][:MOST_SEGMENTS]


def location_of(verdicts: list[Verdict], blamed: list[Blamed], show_values: bool) -> Location:
    if not blamed:
        if any(verdict.is_spread for verdict in verdicts):
            return Location([SPREAD], answer=SPREAD)
        return Location([f"not known: {verdicts[0].doubt}"])
    lines, places = [], []
    for symptom, suspect in blamed:
        how_much = next(word for least, word in _HOW_MUCH if suspect.explained >= least)
        places.append(f"{how_much} in {in_words(suspect.group, show_values)}")
        lines.append(f"{places[-1]} ({symptom.title}: {suspect.detail})")
    if blamed[0].symptom.kind not in COUNTS:  # which would have moved the other numbers too
        spread = (found for found in verdicts if found.is_spread)
        lines += [f"{verdict.symptom.title}: {SPREAD}" for verdict in spread][:2]
    groups = (suspect.group for _, suspect in blamed)
    segments = [Segment(name, shown(value) if show_values else None) for name, value in groups]
    return Location(lines, segments, answer=places[0])


def can_be_typed(value: str | None) -> bool:
    """Whether a query may hold it: it is shown whole, and on one line."""
    return value is None or (shown(value) == value and value.isprintable())


def in_words(group: Group, show_values: bool) -> str:
    if not show_values:
        return f"one value of {group.column}"
    if group.value is None:
        return f"rows where {group.column} is null"
    value = shown(group.value) or ""
    is_plain = value and value == value.strip() and value.isprintable()
    return f"{group.column} = {value if is_plain else repr(value)}"


def shown(value: str | None) -> str | None:
    if value is None:
        return None
    text = scrub(value).replace("\0", "\ufffd")
    return text if len(text) <= _LONGEST_SHOWN else f"{text[: _LONGEST_SHOWN - 1]}…"
