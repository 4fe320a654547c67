"""What `doctor` finds missing between tables."""

import pytest

from lineage_sentinel.model.names import Name
from tests.captured import captured_events
from tests.onboarding.test_doctor_mismatches import healthy, pasted, troubles
from tests.support.world import NAMESPACE


def test_a_graph_with_no_edges_is_reported_until_some_are_declared(world):
    platform = world(healthy(reads=["mart"]))
    platform.run("raw")
    assert "edges" not in troubles(platform)
    platform.run("mart")
    assert "`inputs`" in troubles(platform)["edges"]["fix"]
    platform.load(healthy({"name": "mart", "inputs": "raw"}, reads=["mart"]))
    assert troubles(platform) == {}


def test_dagsters_missing_edges_are_reported_beside_another_producers(world):
    events = captured_events("others/dagster-healthy")
    platform = world(healthy(reads=["revenue"]), start=events[-1].time)
    platform.enter(*events)
    platform.run("mart", ["raw"])
    assert "import dagster" in troubles(platform)["edges"]["fix"]


@pytest.mark.parametrize("quoted", ['"shop"."raw"', "`shop`.raw", "[shop].[raw]"])
def test_names_that_differ_only_in_quoting_are_joined_by_what_it_offers(world, quoted):
    platform = world(healthy(reads=["mart"]))
    platform.run("shop.raw")
    platform.run("mart", [quoted])
    found = troubles(platform)["quoting"]
    platform.load(healthy(*pasted(found)["datasets"], reads=["mart"]))
    assert (found["status"], troubles(platform)) == ("error", {})
    assert platform.lineage("mart")["upstream"] == [{"namespace": NAMESPACE, "name": "shop.raw"}]


@pytest.mark.parametrize(
    ("entry", "meant"),
    [
        ({"inputs": "raw.paymnets"}, f"raw.payments in {NAMESPACE}"),
        ({"same_as": "export.totals"}, "export.totals in s3://lake"),
        ({"inputs": "a_spreadsheet"}, None),
    ],
)
def test_a_declared_name_that_is_nearly_an_events_is_pointed_out(world, entry, meant):
    platform = world(healthy({"name": "mart"} | entry, reads=["mart"]))
    platform.run("raw.payments")
    platform.run("mart")
    platform.run(Name("s3://lake", "export.totals"))
    details = troubles(platform).get("declared", {}).get("details", [])
    assert [line.partition("did you mean ")[2] for line in details] == [f"{meant}?"] * bool(meant)


def test_a_redshift_cluster_is_known_by_its_host_and_by_its_name(world):
    host = "redshift://sales.c8x2k1.eu-west-1.redshift.amazonaws.com:5439"
    named = "redshift://sales.eu-west-1:5439"
    platform = world(healthy(reads=["t"]))
    platform.run(Name(host, "t"), job="dbt")
    platform.run(Name(named, "t"), job="copy")
    (pair,) = pasted(troubles(platform)["namespaces"])["aliases"].items()
    assert set(pair) == {host, named}
