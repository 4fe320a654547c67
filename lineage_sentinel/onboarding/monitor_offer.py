"""What an import says of monitors: which are on, and what `auto` would cost on T0 and T1 paths."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import yaml

from lineage_sentinel.alert_tests.sandbox import NoHistory
from lineage_sentinel.config.loader import ProjectError, load_project
from lineage_sentinel.config.project import Project
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.model.events import Shape
from lineage_sentinel.model.facts import DatasetFacts
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.state import State
from lineage_sentinel.model.time import DAY, Window
from lineage_sentinel.reports.partition_columns import partition_column
from lineage_sentinel.store.database import SCHEMA_REVISION, Database, sqlite_file
from lineage_sentinel.store.history import HistoryQueries
from lineage_sentinel.store.view import View

OFFERED = {"T0": "auto", "T1": "auto", "T2": "light", "T3": "light"}
_QUERIES_A_WRITE = 2  # the scan, and the sample that shows which columns are categories
_LAYOUT: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "default_flow_style": None}
_LOOK_BACK = 7 * DAY


class Imported(NamedTuple):
    name: str
    is_view: bool = False
    time_column: str | None = None


ColumnJson = TypedDict("ColumnJson", {"name": str, "partition_by": str})


class OfferJson(TypedDict):
    tables: list[str]
    queries_a_build: int
    queries_a_day: int | None
    partitions: list[ColumnJson]
    yaml: str


class MonitorsJson(TypedDict):
    on: bool
    light: int
    auto: int
    most_queries_a_build: int  # that `auto` would take on every table
    offer: OfferJson | None


def offer_for(folder: Path, rules: Rules, tables: list[Imported], db: str | None) -> MonitorsJson:
    """The lineage is the store's, if there is one, with what was imported."""
    with _store(folder, rules, db) as view:
        state = view.state if view else State(NoHistory())
        return _Estate(state, rules, tables, view).describe()


def _with_auto(rules: Rules) -> Rules:
    """Under the offer, which takes the place of what applies to every table."""
    entry = {"name": "*", "monitor_paths": OFFERED}
    return Rules.from_document(
        rules.document | {"datasets": [entry, *rules.document.get("datasets", ())]}
    )


@dataclass
class _Estate:
    state: State
    rules: Rules
    tables: list[Imported]
    view: View | None

    def describe(self) -> MonitorsJson:
        imported = self._declare()
        today, offered = (Snapshot.of(self.state, r) for r in (self.rules, _with_auto(self.rules)))
        datasets = sorted(n for n in today.graph.datasets if not today.graph.facts(n).is_dropped)
        monitors = [today.catalog.contract(name).monitor for name in datasets]
        gained = [
            name
            for name, monitor in zip(datasets, monitors, strict=True)
            if monitor != "auto" and offered.catalog.contract(name).monitor == "auto"
        ]
        return {
            "on": self.rules.monitors_paths,
            "light": monitors.count("light"),
            "auto": monitors.count("auto"),
            "most_queries_a_build": _QUERIES_A_WRITE * sum(not t.is_view for t in self.tables),
            "offer": self._offer(gained, imported, offered) if gained else None,
        }

    def _declare(self) -> dict[Name, Imported]:
        """Adds the tables that no event has named yet, beside those that events have."""
        known: dict[str, list[Name]] = {}
        for name in self.state.datasets:
            known.setdefault(name.name, []).append(name)
        spaces = (name.namespace for table in self.tables for name in known.get(table.name, ()))
        namespace = next(spaces, min(self.rules.warehouses, default=""))
        imported = {}
        for table in self.tables:
            for name in known.get(table.name) or [Name(namespace, table.name)]:
                imported[name] = table
                if name not in self.state.datasets:
                    shape = Shape.VIEW if table.is_view else None
                    self.state.datasets[name] = DatasetFacts(name, shape)
        return imported

    def _offer(
        self, datasets: list[Name], imported: dict[Name, Imported], snapshot: Snapshot
    ) -> OfferJson:
        declared = {name: table.time_column for name, table in imported.items()}
        partitions: list[ColumnJson] = [
            {"name": name.name, "partition_by": column}
            for name in datasets
            if (column := partition_column(name, snapshot, declared.get(name)))
        ]
        entries = [{"name": "*", "monitor_paths": OFFERED}, *partitions]
        writes = self._writes_a_day(datasets, snapshot)
        return {
            "tables": [name.name for name in datasets],
            "queries_a_build": _QUERIES_A_WRITE * len(datasets),
            "queries_a_day": None if writes is None else max(round(_QUERIES_A_WRITE * writes), 1),
            "partitions": partitions,
            "yaml": yaml.safe_dump({"datasets": entries}, **_LAYOUT),
        }

    def _writes_a_day(self, datasets: list[Name], snapshot: Snapshot) -> float | None:
        """A table that no job writes is measured at most as often as its busiest reader runs."""
        if self.view is None:
            return None
        graph, end = snapshot.graph, self.view.state.now
        names = {name: dataset for dataset in graph.datasets for name in graph.spellings(dataset)}
        period = Window(end - _LOOK_BACK, end)
        counts = dict.fromkeys(graph.datasets, 0)
        first = end
        for name, times in HistoryQueries(self.view.database).write_times(period, names).items():
            counts[names[name]] += len(times)
            first = min(first, *times)
        if end - first < DAY:
            return None
        total = 0
        for dataset in datasets:
            readers = [] if graph.writers(dataset) else graph.children(dataset)
            total += max(counts[name] for name in (dataset, *readers))
        return total / min((end - first) // DAY + 1, _LOOK_BACK // DAY)


@contextmanager
def _store(folder: Path, rules: Rules, db: str | None) -> Iterator[View | None]:
    """An import needs no store, and neither makes nor migrates one."""
    database, view = None, None
    with suppress(ProjectError, UnavailableError, UsageError):
        url = db or load_project(folder, uses=("database",)).database
        if (path := sqlite_file(url)) is None or path.is_file():
            database = Database(url, as_found=True)
            if database.revision() == SCHEMA_REVISION:
                view = View.load(Project(folder, rules), database, scratch=True)
    try:
        yield view
    finally:
        if database:
            database.close()
