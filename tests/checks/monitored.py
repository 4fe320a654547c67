"""The rig's table, with eight weeks of rows from before it was first watched."""

import sqlalchemy as sa

from lineage_sentinel.store import tables
from tests.checks.rig import rules_for
from tests.support.world import at, day

ROWS = 300


class Monitored:
    CURRENCY = "case when i % 3 = 0 then 'USD' else 'EUR' end"

    def __init__(self, rig, contract="monitor: auto", *, weeks=8, past=None, **settings):
        self._rig = rig(contract, stored=True, **settings)
        for number in range(-7 * weeks, 0):
            self.store(number, **(past or {}).get(number, {}))

    def __getattr__(self, attribute):
        return getattr(self._rig, attribute)

    def store(self, number, rows=ROWS, minutes_apart=4.8, **columns):
        midnight, seconds = at(number).date(), f"i * {60 * minutes_apart}"
        paid_at = f"datetime('{midnight}', ({seconds}) || ' seconds')"
        if self.shop.engine.dialect.name == "postgresql":
            paid_at = f"date '{midnight}' + {seconds} * interval '1 second'"
        usual = {"amount": "1 + i % 90", "currency": self.CURRENCY, "paid_at": paid_at}
        self._rig.store(number, rows, **usual | columns)

    def load(self, number, rows=ROWS, **columns):
        self.store(number, rows, **columns)
        return self.report(number)

    def rerun(self, number, days=None, **facets):
        """A run that reports so many days, or the whole table, and changes no row."""
        self.world.run("payments", window=days and day(number, days), **facets)
        self.answer()

    def change_contract(self, contract):
        self.world.load(rules_for(contract, stored=True))

    def status(self, check, column, name):
        return self.last.finding(f"{check}:{name}:{column}").status

    @property
    def breached(self):
        return [(found.name or found.check, found.column) for found in self.last.breaches]

    def everything_stored(self):
        with self.world.database.reading() as connection:
            rows = (connection.execute(sa.select(t)).all() for t in tables.metadata.sorted_tables)
            return b"".join(c for found in rows for row in found for c in row if type(c) is bytes)
