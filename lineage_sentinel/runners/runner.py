"""The base class of the runners. It fills a window into arguments, and hides their secrets."""

import os
import re
import shlex
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from datetime import UTC, time, timedelta, tzinfo
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from lineage_sentinel.config.jobs import PLACEHOLDER, Cleanup, Run, placeholders_in
from lineage_sentinel.config.sources import VARIABLE, expand
from lineage_sentinel.events.secrets import MASK, scrub
from lineage_sentinel.model.backfills import Task
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.time import DAY, Window
from lineage_sentinel.model.writes import WriteMode
from lineage_sentinel.runners.attempts import AttemptFolder, AttemptStatus
from lineage_sentinel.runners.supervisor import Instructions, Program

CLEANUP = "the clean-up"
DAYS = frozenset({"first_day", "last_day", "end_day"})
STARTS = frozenset({"start", "first_day"})
_SHORTEST_SECRET = 4  # masking "1" or "eu" would only garble the output


class Runner(ABC):
    """A subclass says how its tool is started. Only `start` and `look_up` do I/O."""

    def __init__(self, run: Run, cleanup: Cleanup | None, folder: Path, zone: tzinfo) -> None:
        self._run = run
        self._cleanup = cleanup
        self._folder = folder.absolute()
        self._zone = zone

    def takes_start(self, mode: WriteMode) -> bool:
        """Whether it can redo a merge table from a given start."""
        return False

    @property
    def settings(self) -> str:
        """The same for runners that would start the same program in the same way."""
        return repr(self._run)

    @property
    def runs_tests(self) -> bool:
        """Whether `start_tests` can run its producer's tests."""
        return False

    @property
    def startup(self) -> timedelta | None:
        """A guess at how long its tool takes to begin a job, where events leave that out."""
        return None

    def takes_windows(self, *, in_batches: bool) -> bool:
        """Whether it can redo some windows of a table, which its tool may build `in_batches`."""
        return True

    def also_builds(self, other: "Runner | None") -> bool:
        """Whether it can build a job that has that runner, or none."""
        return False

    def can_share(self, task: Task) -> bool:
        """Whether `start_together` can run the task with others of the same settings."""
        return False

    def takes_ranges(self, mode: WriteMode) -> bool:
        """Whether adjoining windows may be one task."""
        return False

    def refusal(self, task: Task) -> str | None:
        """Why it cannot do the task, and what to declare."""
        if task.mode is WriteMode.APPEND and self._cleanup is None:
            return (
                "it appends, so a second run would count its rows twice: "
                "declare a `cleanup` command that removes them first"
            )
        return self._refusal(task) or self._window_refusal(task, self._cleanup_for(task))

    def first_refusal(self, tasks: Sequence[Task]) -> str | None:
        """Of one step's tasks, which differ only in their times."""
        return next(filter(None, map(self.refusal, tasks)), None)

    def approval(self, task: Task) -> str | None:
        """What it would do beyond the task, if anything. A person must agree to that."""
        return None

    def cleans_up(self, task: Task) -> bool:
        return bool(self._cleanup_for(task))

    def describe(self, task: Task) -> str:
        if self._cleanup and (cleanup := self._cleanup_for(task)):
            return f"{shown_for(cleanup, task.window, self._zone)} && {self._describe(task)}"
        return self._describe(task)

    def start(self, task: Task, attempt: str) -> None:
        """Returns at once, and raises only if nothing was started. No attempt is run twice."""
        record = AttemptFolder(self._folder, attempt)
        if record.has_begun:
            return
        if refusal := self.refusal(task):
            raise UsageError(refusal)
        cleanup = self._filled(self._cleanup_for(task), task)
        programs = [self._program(CLEANUP, cleanup)] if cleanup else []
        job, secrets = self._job(task, attempt, record.make())
        self._launch(record, [*programs, job], [*secrets, *secrets_in(cleanup)])

    def start_together(self, tasks: Sequence[Task], attempt: str) -> None:
        """As `start`, for tasks that `can_share`. Each is then looked up by itself."""
        [task] = tasks
        self.start(task, attempt)

    def start_tests(self, tests: Sequence[str], attempt: str) -> None:
        raise UsageError("this runner cannot run tests")

    def look_up(self, task: Task, attempt: str) -> AttemptStatus:
        """Where the attempt stands, from any process. It never guesses."""
        return AttemptFolder(self._folder, attempt).result()

    def look_up_tests(self, attempt: str) -> AttemptStatus:
        return AttemptFolder(self._folder, attempt).result()

    @abstractmethod
    def _refusal(self, task: Task) -> str | None: ...

    @abstractmethod
    def _describe(self, task: Task) -> str: ...

    @abstractmethod
    def _job(self, task: Task, attempt: str, scratch: Path) -> tuple[Program, list[str]]:
        """The program that does the task, and the secrets to mask in its output.

        Whatever can be found wrong is raised here, before a clean-up removes any rows.
        """

    def _launch(
        self, record: AttemptFolder, programs: list[Program], secrets: list[str], tasks: int = 1
    ) -> None:
        instructions = Instructions(
            programs=programs,
            cwd=str(self._folder),
            timeout=tasks * self._run.timeout.total_seconds() if self._run.timeout else None,
            secrets=sorted(set(secrets), key=len, reverse=True),
        )
        record.launch(instructions)

    def _cleanup_for(self, task: Task) -> tuple[str, ...]:
        return self._cleanup.command if self._cleanup and task.mode is WriteMode.APPEND else ()

    def _filled(self, arguments: Sequence[str], task: Task) -> list[str]:
        return [filled(argument, task.window, self._zone) for argument in arguments]

    def _window_refusal(self, task: Task, template: object) -> str | None:
        used = placeholders_in(template)
        if used and task.window is None:
            return (
                f"it needs a window for {{{min(used)}}}, and its events give none: "
                "declare `window`, as in `window: previous day`"
            )
        # Merging a little more does no harm. Any other job would redo hours that nobody planned.
        must_be_days = used & DAYS and task.mode is not WriteMode.MERGE
        if must_be_days and task.window and not day_zone(task.window, self._zone):
            return (
                f"it takes {{{min(used & DAYS)}}}, but its window is not whole days: "
                "use {start} and {end}, or set the project's `timezone`"
            )
        return None

    def _program(self, label: str, arguments: Sequence[str]) -> Program:
        expanded = [expand(argument, os.environ) for argument in arguments]
        name = expanded[0]
        if shutil.which(self._folder / name if os.sep in name else name) is None:
            where = "the project folder" if os.sep in name else "PATH"
            raise UsageError(f"{shown(arguments[:1])} is not a program that can run from {where}")
        return Program(label=label, arguments=expanded)


def day_zone(window: Window, zone: tzinfo) -> tzinfo | None:
    """The zone in which the window is whole days: the project's, or UTC as schedulers prefer."""
    for candidate in (zone, UTC):
        if all(edge.astimezone(candidate).time() == time.min for edge in window):
            return candidate
    return None


@lru_cache(maxsize=4096)  # a large plan has the same few windows in every step
def filled(text: str, window: Window | None, zone: tzinfo) -> str:
    if window is None:
        return text
    local = day_zone(window, zone) or zone
    last_day = (window.end - timedelta.resolution).astimezone(local).date()
    values = {
        "start": window.start.astimezone(UTC),
        "end": window.end.astimezone(UTC),
        "first_day": window.start.astimezone(local).date(),
        "last_day": last_day,
        "end_day": last_day + DAY,
    }
    return PLACEHOLDER.sub(lambda match: values[match[1]].isoformat(), text)


def shown(arguments: Sequence[str]) -> str:
    """The arguments as they could be typed into a shell, with secrets masked."""
    return " ".join(map(_quoted, ["", *arguments], arguments))


@lru_cache(maxsize=4096)
def shown_for(template: tuple[str, ...], window: Window | None, zone: tzinfo) -> str:
    return shown([filled(argument, window, zone) for argument in template])


@lru_cache(maxsize=4096)
def _quoted(before: str, argument: str) -> str:
    return shlex.quote(_masked(before, argument))


def secrets_in(arguments: Sequence[str]) -> list[str]:
    """What `shown` masks, which must be masked in the output too. Longest first."""
    found = {os.environ.get(name, "") for text in arguments for name in VARIABLE.findall(text)}
    for before, argument in pairwise(["", *arguments]):
        found.update(_hidden(argument, _masked(before, argument)))
    lines = {line.strip() for secret in found for line in secret.splitlines()}
    return sorted((line for line in lines if len(line) >= _SHORTEST_SECRET), key=len, reverse=True)


def _masked(before: str, argument: str) -> str:
    name, equals, value = argument.partition("=")
    if VARIABLE.fullmatch(argument) or VARIABLE.fullmatch(value):
        return argument
    if before.startswith("-") and "=" not in before and _names_a_secret(before):
        return MASK
    if before in ("-u", "--user") and ":" in argument:
        return f"{argument.partition(':')[0]}:{MASK}"
    return f"{name}={MASK}" if equals and _names_a_secret(name) else scrub(argument)


def _names_a_secret(name: str) -> bool:
    return bool(re.fullmatch(r"[\w.-]+", name)) and scrub(f"{name}=x").endswith(MASK)


def _hidden(argument: str, masked: str) -> Iterable[str]:
    match = re.fullmatch("(.*?)".join(map(re.escape, masked.split(MASK))), argument, re.DOTALL)
    return (part.strip("\"'") for part in match.groups()) if match else ()
