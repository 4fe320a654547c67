"""Why bytes that were sent as an event are refused."""


class UnusableEvent(Exception):
    """The bytes cannot be read as an event. The message says why."""


class OverLimit(UnusableEvent):
    """The event is too large, or has too many of something."""
