"""Days' fingerprints carry a mark of how they were taken. If those of two kinds were compared,
every day would seem to have changed."""

from enum import IntEnum

from lineage_sentinel.warehouse.changed_days import UNKNOWN

_MARK = 40  # the bit where it begins


class Taken(IntEnum):
    """0 stands for those of release 0.1.0, which hashed rows in another way."""

    BY_SCAN = 1
    FROM_LOG = 2


def marked(prints: dict[str, int], how: Taken) -> dict[str, int]:
    return {day: number | how << _MARK for day, number in prints.items()}


def comparable(prints: dict[str, int], how: Taken) -> dict[str, int]:
    """Without their marks. Those of another kind say only that their day was there."""
    return {day: n % 2**_MARK if n >> _MARK == how else UNKNOWN for day, n in prints.items()}


def were_taken(prints: dict[str, int], how: Taken) -> bool:
    return any(number >> _MARK == how for number in prints.values())
