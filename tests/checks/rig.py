"""One table, `payments`, loaded each night with the day before."""

import sqlalchemy as sa
import yaml

from lineage_sentinel.checks.wording import explanation
from lineage_sentinel.model.commands import AcceptBaseline, Release
from lineage_sentinel.model.time import Window
from lineage_sentinel.quarantine.gate import Gate
from lineage_sentinel.quarantine.holds import Quarantine
from tests.support.warehouses import Shop
from tests.support.world import NAMESPACE, at, day, name, project

PAYMENTS = name("payments")
COLUMNS = "id bigint, invoice_id bigint, amount float, currency text, paid_at timestamp, day date"


def rules_for(contract, *, stored=False, **settings):
    entry = {"name": "payments", "partition_by": "day"} | yaml.safe_load(contract)
    return project(entry, reads=["payments"], warehouses=[NAMESPACE] * stored, **settings)


class Rig:
    def __init__(self, make_world, folder, contract, url, settings):
        self.world = make_world(rules_for(contract, stored=bool(url), **settings), live=True)
        self.shop = url and Shop(folder, url)
        if self.shop:
            self.shop.sql(f"create table payments ({COLUMNS})")

    def close(self):
        if self.shop:
            self.shop.measurer.close()

    def report(self, number, rows=None, *, days=1, clock="02:00", answer=True, **more):
        """A run reports that it wrote day `number`. Returns the write."""
        start = max(at(number + days, clock), self.world.now)
        self.world.run("payments", start=start, **{"window": day(number, days)} | more, rows=rows)
        if answer:
            self.answer()
        return self.last

    def history(self, *counts, first=0):
        """The volume verdict on each of consecutive days."""
        return [self.volume(first + index, rows) for index, rows in enumerate(counts)]

    def volume(self, number, rows, **more):
        self.report(number, rows, **more)
        return self.status("volume")

    def store(self, number, rows=1000, **columns):
        """Replace a day's rows. Each column is SQL over `i`, which counts from 0."""
        date = f"'{at(number).date()}'"
        if self.shop.engine.dialect.name == "postgresql":
            date, source = f"date {date}", f"generate_series(0::bigint, {rows - 1}) as n(i)"
        else:
            more = f"select i + 1 from n where i < {rows - 1}"
            source = f"(with recursive n(i) as (select 0 union all {more}) select i from n)"
        values = {"id": "i", "invoice_id": "i % 10", "amount": "i % 100", "currency": "'EUR'"}
        values |= {"paid_at": date, "day": date} | columns
        self.sql(
            f"delete from payments where day = {date}",
            f"insert into payments ({', '.join(values)}) "
            f"select {', '.join(values.values())} from {source} where i < {rows}",
        )

    def load(self, number, rows=1000, **columns):
        self.store(number, rows, **columns)
        return self.report(number)

    def sql(self, *statements):
        with self.shop.engine.connect() as connection:
            for statement in statements:
                connection.execute(sa.text(statement))

    def answer(self):
        while self.world.requests:
            request = self.world.requests[0]
            measurements = self.shop.measurer.measure(request)
            for one in measurements:
                one.at = self.world.now
            self.world.answer(request, *measurements)

    def accept(self, *checks, reason="a new merchant"):
        return self.world.command(AcceptBaseline("on-call", PAYMENTS, reason, list(checks)))

    def release(self, number=None, reason="checked against the bank"):
        window = None if number is None else Window(*day(number))
        return self.world.command(Release("on-call", PAYMENTS, reason, window))

    def gate(self, number=None):
        window = None if number is None else Window(*day(number))
        return Gate(self.world.snapshot).ask(PAYMENTS, window, None)

    def finding(self, check, column=None):
        (found,) = (
            one
            for one in self.last.findings
            if one.check == check and one.in_contract and column in (None, one.column, one.name)
        )
        return found

    def status(self, check, column=None):
        return self.finding(check, column).status

    def words(self, check, column=None):
        return explanation(self.finding(check, column))

    @property
    def last(self):
        return self.world.snapshot.write_history.latest(PAYMENTS)

    @property
    def held(self):
        """The days in quarantine; None stands for the whole table."""
        holds = Quarantine(self.world.snapshot).on(PAYMENTS)
        windows = (one for hold in holds for one in hold.windows or [None])
        return [one and (one.start - at(0)).days for one in windows]


def first(count, then, otherwise):
    return f"case when i < {count} then {then} else {otherwise} end"
