"""Promises that hold on any graph, whatever breaks, arrives, restarts or is commanded.

`CASES=300 pytest tests/incidents/test_properties.py` tries more seeds.
"""

import os
import random
from collections import Counter
from datetime import datetime, timedelta

import pytest

from lineage_sentinel.alerting.severity import severity_of
from lineage_sentinel.alerting.silences import Silences
from lineage_sentinel.model import commands
from lineage_sentinel.model.log import Downtime
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.store.records import load_state
from tests.support.world import dataset, event, name, project

CASES = int(os.environ.get("CASES", "20"))
# A parted table with two faults; a page that is merged into an incident already over.
# Test results that move to their write; breaches that lead back to a resolved incident.
RARE = (34, 190, 48, 70, 145)


def random_platform(rng):
    tables = [f"t{number}" for number in range(rng.randint(3, 12))]
    reads = {
        table: rng.sample(tables[:index], min(index, rng.choice((0, 1, 1, 2))))
        for index, table in enumerate(tables)
    }
    entries = [
        {"name": table, "owner": rng.choice(("data", "data", "other"))}
        | ({"freshness": {"max_age": "100m"}} if rng.random() < 0.3 else {})
        | ({"inform": "other"} if rng.random() < 0.2 else {})
        for table in tables
    ]
    rules = project(*entries)
    rules["consumers"] = [
        {"name": f"c-{table}", "tier": rng.choice(("T0", "T0", "T1", "T2")), "reads": table}
        for table in rng.sample(tables, 1 + len(tables) // 2)
    ]
    rules["teams"]["data"] |= {"secondary": "other-pager", "manager": "tickets"}
    return reads, rules


def one_build(rng, w, reads, faults):
    """Every job and its tests, in bundles that may overtake one another."""
    clock, bad, stuck, bundles = w.now, {}, set(), []
    for table, inputs in reads.items():
        if faults.get(table) == "stuck" or stuck.intersection(inputs):
            stuck.add(table)
            continue
        clock += timedelta(seconds=rng.randint(20, 90))
        job, run, end = f"build.{table}", w.new_run(), clock + timedelta(seconds=10)
        failed = faults.get(table) == "fails"
        bundles.append(
            [
                event("START", job, run, clock, inputs, [table]),
                event("FAIL" if failed else "COMPLETE", job, run, end, inputs, [table]),
            ]
        )
        if failed:
            stuck.add(table)
            continue
        bad[table] = {faults.get(table)}.union(*(bad[one] for one in inputs))
        verdicts = [
            {"assertion": kind, "column": "id", "success": kind not in bad[table]}
            for kind in ("not_null", "unique")
        ]
        if rng.random() < 0.85:
            tested = dataset(table, dataQualityAssertions={"assertions": verdicts})
            end += timedelta(seconds=rng.choice((2, 2, 2, 300)))
            bundles.append([event("COMPLETE", f"test.{table}", w.new_run(), end, [tested])])
    delay = rng.choice((0, 60, 400))
    return sorted(bundles, key=lambda one: _arrival(rng, one[-1], delay))


def _arrival(rng, sent, delay):
    return datetime.fromisoformat(sent["eventTime"]) + timedelta(seconds=rng.randint(0, delay))


def random_command(rng, w, tables):
    """Many of these make no sense when they come, and are refused."""
    known = max(w.snapshot.state.incidents.live, default=1)
    one, other = (f"INC-{rng.randint(1, known)}" for _ in range(2))
    table, end = rng.choice(tables), w.now + timedelta(minutes=rng.randint(5, 90))
    return rng.choice(
        (
            commands.Acknowledge("ops", one),
            commands.Resolve("ops", one),
            commands.Merge("ops", one, other),
            commands.Split("ops", one, name(table)),
            commands.Split("ops", other, name(table)),
            commands.Open("ops", name(table), "wrong", "an audit", rng.choice(list(Severity))),
            commands.AddSilence("ops", table, "work", end, downstream=rng.random() < 0.5),
            commands.EndSilence("ops", "SIL-1"),
            commands.Release("ops", name(table), "looked at it"),
        )
    )


def assert_every_urgent_breach_has_paged(w):
    state = w.snapshot.state
    silences = Silences(w.snapshot.catalog)
    for breach in state.breaches.values():
        if breach.page_delayed_until or severity_of(breach, w.snapshot) is not Severity.P1:
            continue
        assert breach.incidents, breach
        for incident in map(state.incidents.get, breach.incidents):
            if not silences.unsilenced([breach], incident):
                continue
            assert incident.peak_severity is Severity.P1, (breach.key, incident.timeline)
            if incident.root_faults and (incident.quiet_until or w.now) <= w.now:
                open_keys = {one.key for one in w.deliveries if one.action == "trigger"}
                assert any("/P1" in a.key and a.key in open_keys for a in incident.alerts)


def assert_no_failing_table_is_forgotten(w):
    """Only a root that a person has resolved may fail under a resolved incident: it comes back."""
    state = w.snapshot.state
    for breach in state.breaches.values():
        incidents = [state.incidents.get(number) for number in breach.incidents]
        is_filed = breach.write and incidents and not breach.page_delayed_until
        if is_filed and all(incident.resolved_at for incident in incidents):
            assert any(one.resolved_by and one.root_faults for one in incidents), breach


def assert_no_second_page_in_an_episode(w):
    """A team is woken again for a root only once its last page is resolved, or a silence ends."""
    waking = {}
    reminders = {one.after for one in w.deliveries if "silence has" in one.notification.summary}
    for one in w.deliveries:
        told = one.notification
        if one.action == "trigger" and told.kind == "page" and not one.key.endswith("/storm"):
            is_repeat = (told.incident, told.team) in waking.values()
            assert not is_repeat or one.key in reminders, told.summary
            waking[one.key] = told.incident, told.team
        elif one.action == "resolve":
            waking.pop(one.key, None)
    for incident in w.snapshot.state.incidents.live.values():
        rivals = [
            other.label
            for other in w.snapshot.state.incidents.live.values()
            if other.notified_severity is Severity.P1
            and other.root.dataset == incident.root.dataset
            and not (other.found_by or other.split_by)
            and any(
                s.dataset == other.root.dataset and not s.is_residual for s in other.root_faults
            )
        ]
        assert len(rivals) <= 1, rivals


def assert_every_trigger_is_resolved_once(w):
    owed = Counter()
    for one in w.deliveries:
        thread = one.receiver, one.key
        if one.action != "inform":
            assert owed[thread] == (one.action != "trigger"), (one.action, thread)
            owed[thread] += {"trigger": 1, "resolve": -1}.get(one.action, 0)
    assert not +owed


def assert_all_is_saved_and_indexed(w):
    state, stored = w.snapshot.state, load_state(w.database)
    assert (state.incidents.live, state.breaches) == (stored.incidents.live, stored.breaches)
    for number in state.incidents.live:
        assert state.breaches.under(number) == stored.breaches.under(number)
    assert state.breaches.delayed() == stored.breaches.delayed()


def live_through(rng, w, reads, faults, *, meddling):
    for bundle in one_build(rng, w, reads, faults):
        w.send(*bundle)
        if rng.random() < 0.03:
            w.restart()
        if rng.random() < meddling:
            w.command(random_command(rng, w, list(reads)))
        assert_every_urgent_breach_has_paged(w)
        assert_no_failing_table_is_forgotten(w)
        assert_no_second_page_in_an_episode(w)
        assert_all_is_saved_and_indexed(w)


@pytest.mark.parametrize("seed", sorted({*range(CASES), *RARE}))
def test_no_page_is_lost_repeated_or_left_open(world, seed):
    rng = random.Random(seed)
    reads, rules = random_platform(rng)
    w = world(live=True)
    meddling, faults = rng.choice((0, 0.1, 0.25)), {}
    live_through(rng, w, reads, faults, meddling=0)
    w.load(rules)
    for _ in range(rng.randint(2, 5)):
        faults = {table: fault for table, fault in faults.items() if rng.random() < 0.5}
        for table in rng.sample(list(reads), rng.choice((1, 1, 2, 3, len(reads)))):
            faults[table] = rng.choice(("not_null", "not_null", "unique", "fails", "stuck"))
        live_through(rng, w, reads, faults, meddling=meddling)
        if rng.random() < 0.1:
            w.now += timedelta(hours=2)
            w.enter(Downtime())
            w.wait(minutes=10)
        w.wait(minutes=rng.choice((3, 15, 45, 80)))
        assert_every_urgent_breach_has_paged(w)

    for _ in range(2):
        live_through(rng, w, reads, {}, meddling=0)
        for table in reads:
            w.test(table, id=True, unique=True)
    for breach in list(w.snapshot.state.breaches.values()):
        if breach.finding.check == "reported":  # only a person can end these
            w.command(commands.Resolve("ops", str(min(breach.incidents))))
    w.wait(minutes=3)
    assert not w.snapshot.state.breaches
    assert_every_trigger_is_resolved_once(w)
