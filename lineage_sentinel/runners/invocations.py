"""Gathers the steps that one start of their tool can run, in the order that it works out itself."""

from collections.abc import Hashable
from dataclasses import dataclass

from lineage_sentinel.backfill.steps import Step

_MOST_STEPS = 200  # each is an argument, and a command line has a limit


@dataclass(eq=False)
class _Invocation:
    number: int  # each waits only for those with a lower one
    first: Step
    full_refresh: bool | None  # None while every step in it is the same either way
    size: int = 0


class Invocations:
    """Takes the steps in an order that can be run."""

    def __init__(self) -> None:
        self._by_settings: dict[Hashable, list[_Invocation]] = {}
        self._of: dict[Step, _Invocation] = {}
        self._checked: set[Step] = set()

    def add(
        self, step: Step, settings: Hashable | None, *, full_refresh: bool | None, is_checked: bool
    ) -> Step:
        """Returns the first step of its invocation. With no `settings`, it runs alone.

        What is checked here must have passed before the steps after it start, so they go later.
        """
        earliest = max(
            (self._of[other].number + (other in self._checked) for other in step.after), default=0
        )
        alike = [] if settings is None else self._by_settings.setdefault(settings, [])
        for invocation in alike:
            agrees = full_refresh is None or invocation.full_refresh in (None, full_refresh)
            if agrees and invocation.number >= earliest and invocation.size < _MOST_STEPS:
                break
        else:
            invocation = _Invocation(len(self._of), step, None)
            alike.append(invocation)
        if full_refresh is not None:
            invocation.full_refresh = full_refresh
        invocation.size += 1
        self._of[step] = invocation
        if is_checked:
            self._checked.add(step)
        return invocation.first
