"""Days' fingerprints carry a mark of how they were taken. If those of two kinds were compared,
every day would seem to have changed."""

from enum import IntEnum

_MARK = 40  # the bit where it begins


class Taken(IntEnum):
    """0 stands for those of release 0.1.0, which hashed rows in another way."""

    BY_SCAN = 1
    FROM_LOG = 2


def marked(prints: dict[str, int], how: Taken) -> dict[str, int]:
    return {day: number | how << _MARK for day, number in prints.items()}


def comparable(prints: dict[str, int], how: Taken) -> dict[str, int]:
    """Without their marks. Empty, as for a table never seen, if they are of another kind."""
    if any(number >> _MARK != how for number in prints.values()):
        return {}
    return {day: number % 2**_MARK for day, number in prints.items()}
