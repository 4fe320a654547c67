"""Sixty days of real rows with faults drawn at random: what is caught, and what gets read.

Run from the checkout: python -m benchmarks.trial --help
"""

import argparse
import sys
import tempfile
from collections import Counter
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.trial_data import USUAL_NULLS, WARN_BY, Fault, Load, Table, Warehouse, generate
from lineage_sentinel.checks import freshness
from lineage_sentinel.config.connections import WarehouseSettings
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.time import Window
from lineage_sentinel.quarantine.gate import Gate
from lineage_sentinel.quarantine.holds import Quarantine
from lineage_sentinel.warehouse.measure import Measurer
from tests.support.world import NAMESPACE, World, at, day, event, name, project

DAYS, CLEAN_DAYS = 60, 30
BAD_FORTNIGHT = range(40, 54)
FAULT_CHANCE, BAD_FAULT_CHANCE = 0.15, 0.5  # for each table on each day
RUN_TIME = timedelta(minutes=10)
REPORT_TIME = timedelta(hours=9, minutes=30)
REPORTS = {
    "revenue": ("T0", ["payments"]),
    "receivables": ("T0", ["invoices", "payments"]),
    "statements": ("T1", ["merchants", "invoices"]),
    "onboarding": ("T1", ["merchants"]),
    "usage": ("T2", ["events"]),
    "conversion": ("T2", ["events", "payments", "merchants"]),
}
OWN_CHECK = {
    Fault.PARTIAL: "volume",
    Fault.NULLS: "null_rate",
    Fault.RERUN: "duplicates",
    Fault.LATE: "freshness",
    Fault.PRICES: "distribution",
    Fault.ORPHANS: "references",
}
ONLY_FORECAST = "late landings caught only by the forecast"
MUST_BE_NONE = (
    "faults missed",
    "healthy writes held",
    "report runs on critical data, with the sentinel",
    "report runs with healthy inputs that got older data",
)
FIGURES = (
    "writes",
    "faults",
    "faults caught by their own check",
    ONLY_FORECAST,
    "faults under the threshold, and not caught",
    "false alarms",
    "pages",
    "pages on days with no fault",
    "report runs",
    "report runs on wrong data, without the sentinel",
    "report runs on wrong data, with the sentinel",
    "report runs on the last good data, flagged",
    *MUST_BE_NONE,
)


def tables_of(*, full: bool) -> list[Table]:
    return [
        Table("merchants", 2_000, "plans"),
        Table("invoices", 45_000, "merchants"),
        Table("payments", 30_000, "invoices"),
        Table("events", 850_000 if full else 45_000, "merchants"),
    ]


def rules_for(tables: list[Table], volume_warn: str) -> dict[str, Any]:
    contracts = (
        {
            "name": table.name,
            "partition_by": "day",
            "freshness": {"warn_by": "07:00", "by": "09:00"},
            "volume": {"warn": volume_warn, "expected": table.rows},
            "null_rate": {"columns": {"parent_id": f"{USUAL_NULLS:.0%}"}},
            "duplicates": {"key": ["id"]},
            "references": [{"column": "parent_id", "to": table.parent, "key": "id"}],
            "distribution": {"column": "amount"},
        }
        for table in tables
    )
    consumers = [{"name": n, "tier": tier, "reads": reads} for n, (tier, reads) in REPORTS.items()]
    rules: dict[str, Any] = project(*contracts, consumers=consumers, warehouses=[NAMESPACE])
    return rules


class Trial:
    """Each morning loads the day before. A bad day is left as it is: nobody repairs it."""

    def __init__(self, folder: Path, seed: int, tables: list[Table], volume_warn: str) -> None:
        self.tally: Counter[str] = Counter()
        self._rng = np.random.default_rng(seed)
        self._tables = tables
        self._keys = {"plans": np.arange(20)}
        self._warehouse = Warehouse(folder / "warehouse.db", tables, self._keys["plans"])
        settings = WarehouseSettings.model_validate(self._warehouse.url)
        self._measurer = Measurer(Project(folder, warehouses={NAMESPACE: settings}))
        self._world = World(folder, rules_for(tables, volume_warn), live=True, start=at(1))
        self._faulty: dict[tuple[str, int], bool] = {}  # by table and day: whether it is critical
        self._late: dict[str, set[str]] = {}  # how each table has been called late today

    def run(self, *, bad_fortnight: bool, days: int = DAYS) -> Counter[str]:
        for table in self._tables:  # what the first day's rows refer to
            load = generate(self._rng, table, DAYS, self._keys[table.parent], None)
            self._warehouse.write(table, at(-1).date(), load)
            self._keys[table.name] = load.ids
        for number in range(days):
            is_bad = bad_fortnight and number in BAD_FORTNIGHT
            chance = BAD_FAULT_CHANCE if is_bad else FAULT_CHANCE
            self._day(number, chance if number >= CLEAN_DAYS else 0)
        self._measurer.close()
        self._warehouse.close()
        self._world.database.close()
        return self.tally

    def _day(self, number: int, chance: float) -> None:
        world, rng, midnight = self._world, self._rng, at(number + 1)
        loads = {}
        steps = [(WARN_BY, "look", self._tables[0]), (REPORT_TIME, "report", self._tables[0])]
        for table in self._tables:
            fault = list(Fault)[rng.integers(len(Fault))] if rng.random() < chance else None
            load = loads[table.name] = generate(rng, table, number, self._keys[table.parent], fault)
            steps += [(load.lands - RUN_TIME, "START", table), (load.lands, "COMPLETE", table)]
        runs = {table: world.new_run() for table in loads}
        pages = len(world.pages)
        for time, step, table in sorted(steps):
            world.until(midnight + time)
            self._note_lateness()
            job, run = f"load.{table.name}", runs[table.name]
            said = event(step, job, run, world.now, [], [table.name], window=day(number))
            if step == "START":
                world.send(said)
            elif step == "COMPLETE":
                self._land(table, number, loads[table.name], said)
            elif step == "report":
                for _, inputs in REPORTS.values():
                    self._report(number, {one: loads[one] for one in inputs}, runs)
        world.until(at(number + 2))
        self.tally["false alarms"] += sum(loads[one].fault is not Fault.LATE for one in self._late)
        self._late.clear()
        self._keys |= {table: load.ids for table, load in loads.items()}
        self.tally["pages"] += len(world.pages) - pages
        if not any(load.fault for load in loads.values()):
            self.tally["pages on days with no fault"] += len(world.pages) - pages

    def _land(self, table: Table, number: int, load: Load, said: dict[str, Any]) -> None:
        world, dataset = self._world, name(table.name)
        alarms = {"freshness"} if table.name in self._late else set()
        self._warehouse.write(table, at(number).date(), load)
        world.send(said)
        while world.requests:
            world.answer(world.requests[0], *self._measurer.measure(world.requests[0]))
        write = world.snapshot.write_history.latest(dataset)
        promised = [one for one in write.findings if one.in_contract]
        if errors := [one.detail for one in promised if one.status == "error"]:
            raise RuntimeError(f"{table.name} could not be checked: {errors[0]}")
        alarms |= {one.check for one in promised if one.is_off}
        is_held = any(hold.write == write.id for hold in Quarantine(world.snapshot).on(dataset))
        self.tally["writes"] += 1
        if load.fault in (None, Fault.LATE):
            self.tally["healthy writes held"] += is_held
            self.tally["false alarms"] += len(alarms - {"freshness"})
        else:
            self._faulty[table.name, number] = is_held or load.level == "critical"
        if load.fault is Fault.LATE:
            self.tally[ONLY_FORECAST] += self._late.get(table.name) == {"forecast"}
        if load.fault:
            self._count_fault(load.fault, load.level, is_caught=OWN_CHECK[load.fault] in alarms)

    def _note_lateness(self) -> None:
        """Done at every step, since a landing clears a breach and a digest clears a warning."""
        state = self._world.driver.engine.state
        for table in self._tables:
            key = name(table.name), freshness.KEY
            digest_item, breach = state.digest_items.get(key), state.breaches.get(key)
            if digest_item is not None and digest_item.at.date() == state.now.date():
                self._late.setdefault(table.name, set()).add("missed")
            if breach is not None:
                how = "forecast" if breach.predicted else "missed"
                self._late.setdefault(table.name, set()).add(how)

    def _count_fault(self, fault: Fault, level: str, *, is_caught: bool) -> None:
        self.tally.update(["faults", fault])
        if is_caught:
            self.tally.update(["faults caught by their own check", f"{fault} caught"])
        elif level == "ok":
            self.tally["faults under the threshold, and not caught"] += 1
        else:
            self.tally["faults missed"] += 1

    def _report(self, number: int, inputs: dict[str, Load], runs: dict[str, str]) -> None:
        """Where the gate is closed, a report reads the last good write that it names."""
        read = {}
        for table in inputs:
            answer = Gate(self._world.snapshot).ask(name(table), Window(*day(number)), runs[table])
            read[table] = number if answer.is_open else (answer.last_good.slot - at(0)).days
        absent = {table for table, load in inputs.items() if load.lands > REPORT_TIME}
        unsound = absent | {table for table in inputs if (table, number) in self._faulty}
        faults = [self._faulty[one] for one in read.items() if one in self._faulty]
        faults += [True for table in absent if read[table] == number]
        is_older = any(one != number for one in read.values())
        self.tally.update(
            {
                "report runs": 1,
                "report runs on wrong data, without the sentinel": bool(unsound),
                "report runs on wrong data, with the sentinel": bool(faults),
                "report runs on critical data, with the sentinel": any(faults),
                "report runs on the last good data, flagged": is_older,
                "report runs with healthy inputs that got older data": is_older and not unsound,
            }
        )


def show(tallies: dict[int, Counter[str]]) -> None:
    columns = [*tallies.values(), sum(tallies.values(), Counter())]
    print(f"{'seed':<54}", *(f"{one:>6}" for one in (*tallies, "all")))
    for figure in FIGURES:
        print(f"{figure:<54}", *(f"{tally[figure]:>6}" for tally in columns))
    for fault, check in OWN_CHECK.items():
        cells = (f"{tally[f'{fault} caught']}/{tally[fault]}" for tally in columns)
        print(f"{f'{fault}, caught by {check}':<54}", *(f"{cell:>6}" for cell in cells))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5], metavar="N")
    parser.add_argument("--full", action="store_true", help="850,000 events a day, not 45,000")
    parser.add_argument("--bad-fortnight", action="store_true", help="14 days of many faults")
    parser.add_argument("--volume-warn", default="15%", metavar="SHARE", help="by default 15%%")
    options = parser.parse_args()
    tallies = {}
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as folder:
            trial = Trial(Path(folder), seed, tables_of(full=options.full), options.volume_warn)
            tallies[seed] = trial.run(bad_fortnight=options.bad_fortnight)
    show(tallies)
    return int(any(tally[figure] for tally in tallies.values() for figure in MUST_BE_NONE))


if __name__ == "__main__":
    sys.exit(main())
