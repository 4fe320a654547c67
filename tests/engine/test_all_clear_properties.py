"""Whenever the product says that something is fine, a model of the tables' real rows agrees."""

import random

import pytest

from lineage_sentinel.model.time import Window
from lineage_sentinel.quarantine.gate import Gate
from lineage_sentinel.quarantine.holds import Quarantine
from tests.support.plans import days_in
from tests.support.real_pipeline import Pipeline
from tests.support.world import day, name

FIRST_BAD_NIGHT, NIGHTS = 2, 5


def assert_claims_are_true(pipeline):
    world, raw = pipeline.world, pipeline.raw
    world.wait(minutes=3)
    gate = Gate(world.snapshot)
    for number in pipeline.days:
        if gate.ask(name(raw.name), Window(*day(number)), None).is_open:
            assert not pipeline.is_wrong(raw, [number]), f"the gate is open for day {number}"
    if gate.ask(name(raw.name), None, None).is_open:
        assert not pipeline.is_wrong(raw, pipeline.days), "the gate is open"

    statuses = {incident["id"]: incident["status"] for incident in world.incidents}
    if set(statuses.values()) <= {"resolved"}:
        assert not pipeline.wrong, "every incident is resolved"
    if "open" not in statuses.values():
        assert not pipeline.is_wrong(raw, pipeline.days[-1:]), "the root is said to be good again"

    plans = [world.plan(label) for label in statuses]
    if all(plan["contained"] for plan in plans):
        assert {stem for stem, _, _ in pipeline.ever_wrong} <= {"raw"}, "it is called contained"
    drafts = [notice["kind"] for plan in plans for notice in plan["notices"]]
    if set(drafts) <= {"correction"}:
        assert not pipeline.is_wrong(pipeline.served, pipeline.days), "it is called corrected"


def carry_out(pipeline, plan):
    for step in plan["steps"]:
        job = step["job"]["name"].split(".")
        table = next(table for table in pipeline.tables if table.stem == job[1])
        parts = job[2:] if table.habit == "writers" else table.parts
        for number in days_in(step) or pipeline.days[-1:]:
            for part in parts:
                pipeline.run(table, number, part)


@pytest.mark.parametrize("seed", range(16))
def test_no_all_clear_is_false_and_the_plan_earns_one(world, seed):
    rng = random.Random(seed)
    pipeline = Pipeline(world, rng)
    raw, bad_nights = pipeline.raw, range(FIRST_BAD_NIGHT, FIRST_BAD_NIGHT + rng.randint(1, 2))
    for number in range(NIGHTS):
        spoiled = rng.sample(raw.parts, rng.randint(1, len(raw.parts)))
        pipeline.night(number, spoiled if number in bad_nights else ())
        if number < FIRST_BAD_NIGHT:
            continue
        assert_claims_are_true(pipeline)
        # People repair what they happen to think of, and jobs report what they did not do.
        for table in pipeline.tables:
            cell = (
                table,
                rng.choice([n for n in bad_nights if n <= number]),
                rng.choice(table.parts),
            )
            if (luck := rng.random()) < 0.55:
                (pipeline.run if luck < 0.35 else pipeline.pretend)(*cell)
                assert_claims_are_true(pipeline)

    world = pipeline.world
    world.wait(minutes=15)
    for incident in world.incidents:
        carry_out(pipeline, world.plan(incident["id"]))
        assert_claims_are_true(pipeline)
    assert not pipeline.wrong
    assert {incident["status"] for incident in world.incidents} == {"resolved"}
    assert not Quarantine(world.snapshot).all()
