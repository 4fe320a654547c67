"""Long histories, made quickly, and what is left of them."""

from contextlib import contextmanager
from dataclasses import replace

import sqlalchemy as sa

from lineage_sentinel.config.project import Retention
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.model.time import DAY
from lineage_sentinel.reports.report import report_context
from lineage_sentinel.reports.rerun import what_if
from lineage_sentinel.reports.retro import retro_report
from lineage_sentinel.store.outbox import Outbox, OutboxState
from lineage_sentinel.store.pruning import prune
from tests.support.world import at

SHORTEST = {"events": "7d", "history": "100d"}


@contextmanager
def in_one_commit(w):
    items = []
    w.enter = lambda *payloads: items.extend((w.now, one) for one in payloads)
    yield
    del w.enter
    effects = w.driver.apply([one for one in w.log.append(items) if one])
    w.notifications += effects.notifications


def pruned(w, pause=lambda: None, **retention):
    settings = Retention.model_validate(SHORTEST | retention)
    prune(replace(w.project, retention=settings), w.database, w.now, pause)


def aged(w, number):
    """To that day, with a checkpoint that is old enough to prune up to."""
    w.until(at(number - 8))
    pruned(w, events="forever", history="forever")
    w.until(at(number))


def deliver(w, memo=None):
    outbox = Outbox(w.database)
    for row in outbox.pending_except([]):
        outbox.finish(row, OutboxState.SENT, w.now, memo=memo)


def column(w, of, *where):
    with w.database.reading() as connection:
        return connection.scalars(sa.select(of).where(*where).order_by(of)).all()


def retro_of(w, label):
    view = w.view
    return retro_report(view, label).document


def rerun(w, other, since):
    view = w.view
    return what_if(report_context(view, DAY, since), Rules.from_document(other)).document
