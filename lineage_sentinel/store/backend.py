"""What differs between the kinds of store."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any

import sqlalchemy as sa


class Backend(ABC):
    engine: sa.Engine
    insert: Callable[[sa.Table], Any]  # the dialect's own, which can update on a conflict

    @abstractmethod
    def reading(self) -> AbstractContextManager[sa.Connection]: ...

    def reading_once(self) -> AbstractContextManager[sa.Connection]:
        """For a single statement, which sees one state by itself."""
        return self.engine.connect()

    @abstractmethod
    def writing(self) -> AbstractContextManager[sa.Connection]: ...

    @abstractmethod
    def lock_for_migration(self, connection: sa.Connection) -> None: ...

    @abstractmethod
    def now(self) -> datetime | None:
        """The store's own time, if it has a clock."""

    def close(self) -> None:
        self.engine.dispose()


class StoreGoneError(Exception):
    """The store that was opened is no longer there. The message says why."""
