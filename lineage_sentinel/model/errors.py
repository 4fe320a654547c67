"""Errors that are the user's to fix. Each face shows their message, never a traceback."""


class UsageError(Exception):
    """Bad usage or configuration."""


class NotFoundError(UsageError):
    """No dataset, incident or silence goes by the given name."""


class ForbiddenError(UsageError):
    """It is the data of a team that the person or token is not in."""


class UnavailableError(Exception):
    """A store or service is out of reach. Trying again later may work."""
