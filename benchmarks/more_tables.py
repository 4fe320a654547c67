"""The detection drill on six more public tables, which come from the Rdatasets collection.

Run from the checkout: python -m benchmarks.more_tables FOLDER_OF_THE_DRILLS FOLDER_OF_CSV_FILES
Further options go to the drill. The files are named as in that collection.
"""

import importlib
import sys
from functools import partial
from pathlib import Path

import pandas as pd

_SQL_TYPES = {"M": "timestamp", "i": "integer", "f": "real"}  # by NumPy's kind; the rest is text


def births(folder):
    rows = pd.read_csv(folder / "Birthdays.csv").query("year == 1987")
    return rows.assign(at=rows.date.str[:10])[["at", "births", "state"]], "state"


def covid_tests(folder):
    rows = pd.read_csv(folder / "covid_testing.csv")
    rows["at"] = pd.Timestamp("2020-03-01") + pd.to_timedelta(rows.pan_day, unit="D")
    columns = ["at", "age", "demo_group", "clinic_name", "subject_id", "result", "col_rec_tat"]
    return rows[columns], "clinic_name"


def police_stops(folder):
    rows = pd.read_csv(folder / "MplsStops.csv")
    rows["at"] = pd.to_datetime(rows.date).dt.tz_convert("America/Chicago").dt.tz_localize(None)
    columns = ["at", "lat", "problem", "idNum", "long", "policePrecinct", "neighborhood"]
    return rows[columns], "neighborhood"


def hotel(folder):
    rows = pd.read_csv(folder / "hotel_rates.csv").rename(columns={"arrival_date": "at"})
    columns = ["at", "avg_price_per_room", "market_segment", "meal", "lead_time", "adults"]
    return rows[columns], "meal"


def train_stations(folder):
    wide = pd.read_csv(folder / "Chicago.csv").query("'2015' <= date < '2016'")
    stations = wide.loc[:, "Austin":"California"].assign(at=wide.date)
    rows = stations.melt("at", var_name="station", value_name="thousand_riders")
    return rows[["at", "thousand_riders", "station"]], "station"


def bird_strikes(folder):
    rows = pd.read_csv(folder / "birds.csv")
    rows["at"] = pd.to_datetime(rows.date, format="%m/%d/%Y %H:%M:%S")
    columns = ["at", "ac_mass", "time_of_day", "opid", "state", "height", "speed", "species"]
    return rows.query("at.dt.year == 1997")[columns], "opid"


def tables(folder):
    """Each reader gives `at`, the amount and the category first, and names its code column."""
    drill = importlib.import_module("real_tables")

    def table(read):
        rows, code = read(Path(folder))
        rows = rows.assign(at=pd.to_datetime(rows["at"])).sort_values("at", kind="stable")
        types = {name: _SQL_TYPES.get(kind.kind, "text") for name, kind in rows.dtypes.items()}
        records = rows.astype(object).where(rows.notna(), None).to_dict("records")
        days = drill.by_day(row | {"at": row["at"].to_pydatetime()} for row in records)
        return drill.Table(read.__name__, types, *rows.columns[1:3], code, days)

    readers = (births, covid_tests, police_stops, hotel, train_stations, bird_strikes)
    return {read.__name__: partial(table, read) for read in readers}


if __name__ == "__main__":
    sys.path.insert(0, sys.argv.pop(1))
    importlib.import_module("detection").main(tables(sys.argv.pop(1)))
