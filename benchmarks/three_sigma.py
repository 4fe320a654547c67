"""The plain rule that monitors are compared with, on the detection drill's own days and faults.

Run from the checkout: python -m benchmarks.three_sigma FOLDER_OF_THE_DRILLS
"""

import argparse
import importlib
import sys
from collections import Counter
from statistics import fmean, pstdev
from typing import Any

from benchmarks import more_tables

HISTORY = 56  # days


def numbers_of(rows: list[dict[str, Any]], types: dict[str, str]) -> dict[str, float]:
    numbers: dict[str, float] = {"rows": len(rows)}
    for column, kind in types.items():
        present = [row[column] for row in rows if row[column] is not None]
        numbers[f"nulls {column}"] = 1 - len(present) / len(rows) if rows else 0
        if present and kind in ("integer", "real"):
            numbers[f"mean {column}"] = fmean(present)
    return numbers


def is_held(numbers: dict[str, float], earlier: list[dict[str, float]]) -> bool:
    for key, value in numbers.items():
        known = [day[key] for day in earlier[-HISTORY:] if key in day]
        if known and abs(value - fmean(known)) > 3 * pstdev(known):
            return True
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drills")
    parser.add_argument("--seeds", default="1,2,3,4,5")
    parser.add_argument("--tables", help="only these, with commas between")
    parser.add_argument("--more", metavar="FOLDER", help="the files of more_tables.py, instead")
    options = parser.parse_args()
    sys.path.insert(0, options.drills)
    drill, score = importlib.import_module("real_tables"), Counter[tuple[bool, bool]]()
    tables = more_tables.tables(options.more) if options.more else drill.TABLES
    names = options.tables.split(",") if options.tables else tables
    for table in (load() for load in map(tables.get, names)):
        true = {day: numbers_of(rows, table.types) for day, rows in sorted(table.days.items())}
        for seed in map(int, options.seeds.split(",")):
            for day, fault, rows in drill.schedule(table, seed, HISTORY):
                earlier = [numbers for other, numbers in true.items() if other < day]
                score[bool(fault), is_held(numbers_of(rows, table.types), earlier)] += 1
    for words, is_fault in (("faults caught", True), ("untouched days held", False)):
        held, passed = score[is_fault, True], score[is_fault, False]
        print(f"{words}: {held} of {held + passed}")


if __name__ == "__main__":
    main()
