"""What the next kept store lives through."""

from datetime import timedelta

from lineage_sentinel.model import commands
from lineage_sentinel.model.backfills import Approval, Scope, Task
from lineage_sentinel.model.log import Rejection
from lineage_sentinel.model.measurements import (
    SEGMENTS,
    WAREHOUSE,
    ColumnStats,
    Measurement,
)
from lineage_sentinel.model.metadata import TableState
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.segments import Location, Segment
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.writes import WriteMode
from lineage_sentinel.store.catalogue_outbox import CatalogueOutbox
from lineage_sentinel.store.good_files import keep_good_files
from lineage_sentinel.store.incident_parts import ITEMS
from lineage_sentinel.store.sessions import Session, Sessions
from tests.release.kept import COOKIE, FIRST_RULES
from tests.store.aging import aged, deliver, pruned
from tests.support.on_call import silence
from tests.support.world import at, day, name

MEASURED = "postgres://measured:5432"
SURVEY, VISITS, PARTNERS = (Name(MEASURED, table) for table in ("survey", "visits", "partners"))
_MONITORED = {
    "name": "visits",
    "monitor": "auto",
    "partition_by": "day",
    "null_rate": {"columns": {"city": "1%"}},
    "show_values": True,
}
RULES = FIRST_RULES | {
    "datasets": [
        *FIRST_RULES["datasets"],
        _MONITORED,
        {"name": "partners", "monitor": "light"},
        *({"name": table, "volume": {"expected": 1000}} for table in ("refunds", "credits")),
    ],
    "keep_sql": True,
}


def live_through_it(w):
    """Leaves a row in every table, an incident in each status, and work of every kind undone."""
    _night(w, 0)
    aged(w, 10)
    pruned(w)
    for number in range(10, 14):
        _night(w, number, bad=number == 11)
    deliver(w, memo={"thread": "1772500000.000100"})
    w.test("payments", window=day(0), id=True)  # revises a write that has left the working set
    _report_by_hand(w)
    _halt_a_backfill(w)
    w.run(SURVEY, window=day(12))
    w.answer(w.requests[-1], Measurement(WAREHOUSE, w.now, rows=40))
    w.run(SURVEY, window=day(13))

    w.driver.catalogue = CatalogueOutbox(w.database)
    w.run("ledger", window=day(13), rows=1000, nulls={"id": 400})
    w.driver.catalogue = None
    w.wait(minutes=3)
    _do(w, commands.Acknowledge("ops", "INC-3", once="tap-1"))

    _find_a_segment(w)
    _merge_and_expect(w)
    silence(w, "scratch_*", minutes=600)
    silence(w, "trial_*", minutes=600, teams=["other"])
    silence(w, "visits", minutes=600, incident="INC-4")
    w.log.reject([Rejection("batch index 3", "it is not JSON", "{oops")], w.now)
    session = Session("night shift", "proof", ["on-call"])
    Sessions(w.database).begin(COOKIE, session, w.now, w.now + timedelta(days=7))
    keep_good_files(w.database, {"expectations/all.yml": b"datasets: []\n"})
    w.until(at(14, "05:00"))


def _do(w, command):
    outcome = w.command(command)
    assert outcome.done, outcome.message


def _night(w, number, bad=False):
    w.until(at(number + 1, "02:00"))
    sql = f"insert into payments select {'null' if bad else 'id'} from gateway"
    w.run("payments", window=day(number), rows=1000, nulls={"id": 400 if bad else 10}, sql=sql)
    w.run("payouts", ["payments"], window=day(number), rows=50)
    w.wait(minutes=3)


def _report_by_hand(w):
    w.run("fees")
    _do(w, commands.Open("ops", name("fees"), "Überweisung 💶", "customer", Severity.P2))
    _do(w, commands.Resolve("ops", "INC-2", "a misreading"))
    w.wait(hours=1)
    _do(w, commands.AnswerReview("ops", "INC-2", needed_action=False, decision="keep"))


def _halt_a_backfill(w):
    """It is approved again and again, until its incident's timeline no longer fits one row."""
    _do(w, commands.LockBackfill("ops", Scope(incident=1), "host:1", w.now))
    job = Name("etl", "build.payouts")
    task = Task("payouts", job, job, [name("payouts")], WriteMode.PARTITION)
    _do(w, commands.ClaimTask("INC-1", "host:1", task, "attempt-1"))
    _do(w, commands.FinishTask("INC-1", task.key, False, "the disk is full"))
    _do(w, commands.EndBackfill("INC-1", "host:1", "a step failed"))
    approval = commands.ApproveBackfill("ops", "INC-1", Approval("fingerprint", runs=2))
    _do(w, approval)
    for number in range(1, ITEMS // 2):
        _do(w, commands.DropApproval("INC-1", number, "the plan has changed"))
        _do(w, approval)


def _find_a_segment(w):
    """A monitored table, which is read from a source, breaks in one city."""
    schema = {"day": "date", "city": "text", "shop": "text"}
    for number, nulls in ((12, 10), (13, 400)):
        w.run(VISITS, [PARTNERS], window=day(number))
        for request in [one for one in w.requests if one.dataset in (VISITS, PARTNERS)]:
            columns = {"city": ColumnStats(nulls=nulls if request.dataset == VISITS else 10)}
            state = TableState("token", rows=1000) if request.metadata else None
            measured = Measurement(WAREHOUSE, w.now, 1000, columns, schema, state=state)
            w.answer(request, measured)
    w.wait(minutes=3)
    found = Location(["all in shop = north"], [Segment("shop", "north")], "select 1", "in north")
    w.answer(w.searches[-1], Measurement(SEGMENTS, w.now, location=found))


def _merge_and_expect(w):
    for table in ("refunds", "credits"):
        w.run(table, window=day(12), rows=1000)
        w.run(table, window=day(13), rows=100)
        w.wait(minutes=3)
    _do(w, commands.Merge("ops", "INC-6", "INC-5", "the same export"))
    _do(w, commands.Expected("ops", "INC-5", "a planned change"))
