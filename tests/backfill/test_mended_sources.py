"""A source that no job writes is mended at a time that nothing reports."""

import pytest

from tests.support.world import dataset, project


@pytest.fixture
def broken(world):
    w = world(project(reads=["mart"]))
    for passes in (True, False):
        w.run("mart", ["raw"])
        w.test("raw", email=passes)
        w.test("mart", email=passes)
        w.wait(hours=2)
    return w


def jobs(w):
    return [step["job"]["name"] for step in w.plan()["steps"]]


def test_a_run_from_before_the_source_passed_again_is_not_trusted(broken):
    broken.run("mart", ["raw"])
    broken.test("raw", email=True)

    assert jobs(broken) == ["build.mart"]


def test_nor_is_it_a_root_of_its_own_if_it_still_fails(broken):
    broken.run("mart", ["raw"])
    broken.test("mart", email=False)
    broken.test("raw", email=True)
    broken.wait(minutes=5)

    assert broken.paged == ["raw"]


def test_it_is_trusted_once_its_own_output_passes(broken):
    broken.run("mart", ["raw"])
    broken.test("mart", email=True)
    broken.test("raw", email=True)

    assert jobs(broken) == []


def test_one_readers_pass_does_not_speak_for_a_run_before_it(broken):
    broken.run("early", ["raw"])
    broken.run("mart", ["raw"])
    broken.run("late", ["raw"])
    broken.test("mart", email=True)
    broken.test("raw", email=True)

    assert jobs(broken) == ["build.early"]


def test_the_proof_may_come_after_the_sources_own_test(broken):
    broken.run("mart", ["raw"])
    broken.test("raw", email=True)
    mended = broken.writes("raw")[-1].at
    assert broken.incident()["status"] == "restored"
    broken.test("mart", email=True)

    assert broken.incident()["status"] == "resolved"
    assert broken.writes("raw")[-1].at == mended


def test_a_pass_further_down_speaks_for_the_run_that_read_the_source(world):
    w = world(project(reads=["mart"]))
    for passes in (True, False, True):
        w.wait(hours=2)
        w.run("staged", ["raw"])
        w.run("mart", ["staged"])
        w.test("mart", email=passes)
        w.test("raw", email=passes)

    assert w.incident()["root"]["name"] == "raw"
    assert (jobs(w), w.incident()["status"]) == ([], "resolved")


def test_a_first_test_long_after_a_read_does_not_clear_the_source(world):
    w = world(project(reads=["mart"]))
    w.run("mart", ["raw"])
    w.test("mart", email=False)
    w.wait(hours=3)
    w.test("raw", email=True)

    assert w.incident()["unconfirmed"]


def test_a_run_that_read_it_through_an_ephemeral_model_is_trusted_too(world):
    w = world(project(reads=["mart"]))
    inline = dataset("inline", datasetType={"datasetType": "JOB_OUTPUT", "subType": "TEMPORARY"})
    for passes in (True, False, True):
        w.wait(hours=2)
        w.run("mart", [inline], lineage={"email": ["raw:email"]})
        w.test("mart", email=passes)
        w.test("raw", email=passes)

    assert w.paged == ["raw"]
    assert jobs(w) == []
