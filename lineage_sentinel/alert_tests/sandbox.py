"""An engine on a copy of the real lineage, with its state in memory and no effects."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Self

import msgspec

from lineage_sentinel.config.contracts import Contract
from lineage_sentinel.config.jobs import JobRule
from lineage_sentinel.config.project import Project
from lineage_sentinel.config.routing import Consumer
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.config.scenarios import FOLDER
from lineage_sentinel.engine.batch import run_batch
from lineage_sentinel.engine.engine import Engine
from lineage_sentinel.intake.files import read_events
from lineage_sentinel.lineage.catalog import job_names
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.facts import DatasetFacts, JobFacts, Run
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.log import Entry, Measured, Payload, Served, Tick
from lineage_sentinel.model.measurements import Measurement, MeasureRequest
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.state import State
from lineage_sentinel.model.time import DAY, EPOCH
from lineage_sentinel.model.writes import Write
from lineage_sentinel.server.replay import replay
from lineage_sentinel.store.database import Database, sqlite_file, throwaway_store
from lineage_sentinel.store.view import View

OWN_EVENTS = f"{FOLDER}/events.jsonl"
_NEVER = 4000 * DAY
Measure = Callable[[MeasureRequest], list[Measurement]]
Parents = dict[Name, list[Name]]  # the datasets to copy from the real lineage, with what they read


@contextmanager
def open_lineage(
    project: Project, db: str | None, events: Sequence[Path], warn: Callable[[str], None]
) -> Iterator[tuple[View, str]]:
    """The given events; else the store, if it knows any; else the project's own events."""
    if not events:
        url = db or project.database
        if (path := sqlite_file(url)) is None or path.exists():
            with closing(Database(url)) as database:
                view = View.load(project, database)
                if view.state.jobs or view.graph.datasets.number_of_edges():
                    yield view, f"the store {database.name}"
                    return
        if db or not (project.folder / OWN_EVENTS).is_file():
            raise UsageError(
                "there is no lineage to test against, as the store has seen no job: "
                f"give --events FILE, or keep some events in {OWN_EVENTS}"
            )
    sources = [read_events(path) for path in events or [project.folder / OWN_EVENTS]]
    with throwaway_store() as database:
        if rejected := replay(database, project.rules, chain(*sources)).rejections:
            first = rejected[0]
            warn(f"events left out: {len(rejected):,}; the first, {first.origin}: {first.reason}")
        yield View.load(project, database), ", ".join(map(str, events)) or OWN_EVENTS


def ignored_mutes(view: View) -> Iterator[str]:
    """What keeps real pages from being sent now, and is left out of the tests."""
    rules = view.project.rules
    today = view.now.astimezone(rules.zone).date()
    if rules.shadow is True or (rules.shadow and today < rules.shadow):
        yield "shadow mode is on: the tests ignore it, but no real page is sent"
    for silence in view.state.silences.values():
        if silence.end > view.now:
            yield f"{silence.label} silences {silence.scope}: the tests ignore it"


class NoHistory:
    """Nothing is ever committed, so the state itself has all that has happened."""

    def write(self, number: int) -> Write | None:
        return None

    def writes(self, datasets: Sequence[Name], since: datetime) -> list[Write]:
        return []

    outlines = writes

    def run(self, number: int) -> Run | None:
        return None

    def run_called(self, job: Name, run_id: str) -> Run | None:
        return None

    def incident(self, number: int) -> Incident | None:
        return None

    def sql(self, code: str) -> str | None:
        return None


class _SandboxRules(Rules):
    """The project's rules, with deadlines only for the datasets that are made late.

    The others would meet theirs, and need not be run hour after hour to show it.
    """

    real: Rules
    contract_of: Callable[[Name], Contract]  # on the whole of the real lineage
    late: frozenset[Name]
    are_due: bool  # until then, those that will be late only learn when they land

    @classmethod
    def of(cls, real: Snapshot, late: Iterable[Name], *, are_due: bool) -> Self:
        rules = real.catalog.rules
        settings = {key: getattr(rules, key) for key in Rules.model_fields} | {"shadow": False}
        return cls.model_construct(
            None,
            **settings,
            real=rules,
            contract_of=lambda name: real.catalog.contract(real.graph.canonical(name)),
            late=frozenset(late),
            are_due=are_due,
        )

    def contract(self, names: Sequence[Name]) -> Contract:
        contract = self.real.contract(names)
        if contract.follows_paths:
            contract = self.contract_of(names[0]).model_copy(update={"monitor_paths": None})
        promise, is_late = contract.freshness, not self.late.isdisjoint(names)
        if is_late and contract.monitors("freshness"):
            return contract.model_copy(update={"trusted": None})
        if promise is not None:
            days = promise.days if is_late and self.are_due else frozenset()
            polled = promise.check_every and _NEVER  # `Sandbox.poll` says when
            promise = promise.model_copy(update={"days": days, "check_every": polled})
        return contract.model_copy(update={"freshness": promise, "trusted": None})

    def job(self, names: Sequence[Name]) -> JobRule:
        return self.real.job(names)

    def consumers_reading(self, names: Sequence[Name]) -> tuple[Consumer, ...]:
        return self.real.consumers_reading(names)


class Sandbox:
    def __init__(
        self, real: Snapshot, parents: Parents, late: list[Name], start: datetime, measure: Measure
    ) -> None:
        self.now = start
        self.state = State(NoHistory())
        self._real, self._late = real, late
        self._measure = measure
        for dataset, inputs in parents.items():
            self._copy(dataset, inputs, real)
        self._engine = Engine(self.state)
        self._catalog = self._engine.snapshot.catalog
        self._catalog.follow(_SandboxRules.of(real, late, are_due=False))
        self.enter(Served())

    def enter(self, payload: Payload) -> None:
        """Apply an entry now, and answer whatever it asks of the warehouse."""
        run_batch(self._engine, lambda _: self._with_answers(payload), load_again=None)

    def wait_until(self, end: datetime) -> None:
        while self.now < end:
            self.now = max(self.now, min(self._engine.next_timer or end, end))
            self.enter(Tick())

    def poll(self, datasets: Collection[Name]) -> None:
        """Marks them as changed, so that the engine reads their freshness columns."""
        if datasets:
            self.state.changes.datasets += datasets
            self.enter(Tick())

    def watch_deadlines(self) -> None:
        if self._late:
            self._catalog.follow(_SandboxRules.of(self._real, self._late, are_due=True))
            self.poll(self._late)

    def _with_answers(self, payload: Payload) -> Iterator[Entry]:
        yield Entry(self.state.head.position + 1, self.now, payload)
        while requests := self.state.effects.requests:
            request = requests.pop(0)
            answer = Measured(request.id, request.write, self._measure(request))
            yield Entry(self.state.head.position + 1, self.now, answer)

    def _copy(self, dataset: Name, inputs: list[Name], real: Snapshot) -> None:
        """What it is and who owns it, but not when it was written."""
        for name in real.graph.spellings(dataset):
            facts = real.state.datasets.get(name) or DatasetFacts(name)
            self.state.datasets[name] = msgspec.structs.replace(
                facts,
                inputs=tuple(inputs),
                stated=facts.stated | {"inputs": self.now},
                dropped_at=None,
                emptied_at=None,
                written_at=None,
                fresh_at=None,
                newest_slot=None,
                partitions={},
                learned_through=0,  # the sandbox numbers its own writes
            )
        if job := real.graph.producer(dataset):
            names = tuple(job_names(job))
            self.state.jobs[job.key] = JobFacts(job.key, job.name, EPOCH, names, owner=job.owner)
