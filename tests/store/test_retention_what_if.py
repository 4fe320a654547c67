import pytest

from lineage_sentinel.model.commands import Acknowledge
from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.model.measurements import WAREHOUSE, Measurement
from lineage_sentinel.model.time import DAY
from lineage_sentinel.reports.report import report_context
from lineage_sentinel.reports.rerun import what_if
from lineage_sentinel.store import tables
from tests.store.aging import column, pruned, rerun
from tests.support.world import NAMESPACE, at, day, project

ROWS = {16: 500, 20: 500, 22: 750, 25: 400}  # the other days have 1,000, which is learned


def rules(critical="35%"):
    contract = {"name": "t", "partition_by": "day", "volume": {"critical": critical}}
    return project(contract | {"freshness": {"by": "09:00"}}, reads=["t"], warehouses=[NAMESPACE])


def recorded(world, url=None, events="7d"):
    """The log is pruned up to day 20, when the measurement that will page was still owed."""
    w = world(rules(), live=True, url=url)
    for number in range(29):
        w.until(at(number, "11:00" if number == 27 else "02:00"))
        w.run("t", window=day(number - 1))
        if number in (6, 13, 20, 28):
            pruned(w, events=events, history=None)
        w.wait(minutes=2)
        (request,) = w.requests
        w.answer(request, Measurement(WAREHOUSE, w.now, ROWS.get(number, 1000)))
        if number == 20:
            w.command(Acknowledge("me", w.pages[-1].incident))
    return w


def days(pages):
    return [int(page["at"][8:10]) - 2 for page in pages]


def test_a_pruned_log_gives_exactly_the_pages_that_were_sent(world, database_url):
    w = recorded(world, database_url)
    assert column(w, tables.log.c.at, tables.log.c.kind == "event")[0] > at(21)
    sent = [(page.at.isoformat(), page.summary) for page in w.pages if page.at > at(20)]

    for other in (rules(), rules() | {"digest_at": "10:00"}):
        document = rerun(w, other, at(20, "02:07").isoformat())

        assert [(page["at"], page["summary"]) for page in document["after"]] == sent
        assert days(document["after"]) == [20, 25, 27]
        assert document["gone"] == document["new"] == document["unknown"] == []


def test_another_project_takes_over_at_the_checkpoint(world):
    w, since = recorded(world), at(20, "02:07").isoformat()

    assert days(rerun(w, rules("20%"), since)["new"]) == [22]
    assert days(rerun(w, rules("70%"), since)["missed"]) == [20, 25]


def test_a_period_from_before_the_log_is_refused_with_the_earliest_start(world):
    with pytest.raises(UsageError, match=r"pruned the log, so start at 2026-03-22T02:07\+00:00"):
        rerun(recorded(world), rules(), "20d")


def test_a_short_period_runs_only_the_end_of_a_whole_log(world, monkeypatch):
    w, starts = recorded(world, events="forever"), []
    read = type(w.log).read
    monkeypatch.setattr(
        type(w.log), "read", lambda log, *span: starts.append(span[0]) or read(log, *span)
    )

    assert days(rerun(w, rules("20%"), "7d")["new"]) == [22]
    assert read(w.log, starts[0], 1)[0].at == at(13, "02:08")
    assert days(rerun(w, rules(), "100d")["after"]) == [16, 20, 25, 27]


def test_pruning_under_a_run_is_noticed(world):
    w = recorded(world, events="forever")
    view = w.view

    with pytest.raises(UnavailableError, match="pruned while"):
        what_if(report_context(view, 30 * DAY), w.project.rules, lambda _: pruned(w))
