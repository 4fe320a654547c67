"""Where the tests get their lineage."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path

from lineage_sentinel.config.project import Project
from lineage_sentinel.config.scenarios import FOLDER
from lineage_sentinel.intake.files import read_events
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.server.replay import replay
from lineage_sentinel.store.database import Database, sqlite_file, throwaway_store
from lineage_sentinel.store.view import View

OWN_EVENTS = f"{FOLDER}/events.jsonl"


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
                if view.snapshot.state.jobs or view.snapshot.graph.datasets.number_of_edges():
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


def muffled(view: View) -> Iterator[str]:
    """What keeps real pages from being sent now, and is left out of the tests."""
    rules = view.project.rules
    today = view.now.astimezone(rules.zone).date()
    if rules.shadow is True or (rules.shadow and today < rules.shadow):
        yield "shadow mode is on: the tests ignore it, but no real page is sent"
    for silence in view.snapshot.state.silences.values():
        if silence.end > view.now:
            yield f"{silence.label} silences {silence.pattern}: the tests ignore it"
