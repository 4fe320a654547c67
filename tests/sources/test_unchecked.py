"""What cannot be measured is told once, and only if it is a table."""

from datetime import timedelta

import pytest

from tests.support.world import dataset, event

LIGHT = {"name": "*", "monitor_paths": "light"}


def test_a_warehouse_that_cannot_be_reached_is_one_ticket_for_each_team(platform, tmp_path):
    p = platform(LIGHT, {"name": "mart", "owner": "other"})
    p.build()
    p.shop.configure(f"sqlite:///{tmp_path}/gone.db")
    for _ in range(4):
        p.build()
    tickets = [one.team for one in p.notifications if one.kind == "ticket"]
    assert sorted(tickets) == ["data", "other"]
    p.shop.configure(p.shop.url)
    p.build()
    assert {status for _, status in p.states} == {"resolved"}


@pytest.mark.parametrize("contract", [LIGHT, {"name": "*", "volume": True}], ids=["light", "glob"])
def test_a_function_that_a_view_reads_opens_no_ticket_and_shuts_no_gate(platform, contract):
    p = platform(contract)
    view = dataset("stg", datasetType={"datasetType": "VIEW"})
    p.sql("create table mart as select * from stg")
    for _ in range(4):
        p.send(event("COMPLETE", "build.stg", p.new_run(), p.now, ["raw", "unnest"], [view]))
        p.run("mart", ["stg"])
        p.pass_time(minutes=20)
    assert p.told() == []
    assert p.gate("stg").is_open
    looks = len(p.writes("unnest"))
    p.pass_time(hours=1)
    assert len(p.writes("unnest")) == looks


def test_a_function_is_known_from_its_first_look(platform):
    p = platform(LIGHT)
    p.sql("create table mart as select * from raw")
    for _ in range(4):
        p.run("mart", ["raw", "unnest"], start=p.now + timedelta(seconds=1), minutes=0.01)
        p.serve()
    assert p.told() == []
