"""Small pieces of English that many messages need."""


def plural(count: int, noun: str) -> str:
    """As in "1 table" and "2 tables"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
