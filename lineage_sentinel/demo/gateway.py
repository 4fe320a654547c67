"""The world outside the warehouse: a payment gateway's daily exports, made up from the date."""

import random
import sqlite3
from contextlib import closing
from datetime import date
from enum import Enum, auto
from pathlib import Path

FILE = "gateway.db"
_USD_RATES = {"USD": 1.0, "EUR": 1.09, "GBP": 1.27, "INR": 0.012}
_MERCHANTS = 24
_UNLUCKY = "mer_07"
_TABLES = """
    create table if not exists payments (day, payment_id, merchant_id, amount, currency, status);
    create table if not exists fx_rates (day, currency, usd_rate);
"""


class Flaw(Enum):
    NO_CURRENCY = auto()  # in the payments of one merchant
    NO_RATE = auto()  # for the euro
    REPEATS = auto()  # some payments come twice
    NEW_STATUS = auto()


def export(folder: Path, day: date, flaw: Flaw | None = None, trade: float = 1) -> None:
    """Publish a day, or publish it again. `trade` is its size, as a share of a usual day's."""
    chance = random.Random(day.toordinal())
    key = day.isoformat()
    rates: list[tuple[str, str, float | None]] = [
        (key, currency, 1.0 if currency == "USD" else round(rate * chance.uniform(0.99, 1.01), 5))
        for currency, rate in _USD_RATES.items()
    ]
    if flaw is Flaw.NO_RATE:
        rates[1] = (key, "EUR", None)
    payments = []
    for number in range(round(chance.randint(1150, 1250) * trade)):
        [currency] = chance.choices(list(_USD_RATES), weights=(66, 18, 10, 6))
        merchant = f"mer_{chance.randrange(_MERCHANTS):02}"
        amount = round(chance.lognormvariate(3.6, 0.7) / _USD_RATES[currency], 2)
        named = None if flaw is Flaw.NO_CURRENCY and merchant == _UNLUCKY else currency
        status = "declined" if chance.random() < 0.04 else "captured"
        if flaw is Flaw.NEW_STATUS and number % 500 == 0:
            status = "disputed"
        payments.append((key, f"pay_{day:%Y%m%d}_{number:04}", merchant, amount, named, status))
    if flaw is Flaw.REPEATS:
        payments += payments[:90]
    with closing(sqlite3.connect(folder / FILE)) as gateway, gateway:
        gateway.executescript(_TABLES)
        gateway.execute("delete from payments where day = ?", [key])
        gateway.execute("delete from fx_rates where day = ?", [key])
        gateway.executemany("insert into payments values (?, ?, ?, ?, ?, ?)", payments)
        gateway.executemany("insert into fx_rates values (?, ?, ?)", rates)
