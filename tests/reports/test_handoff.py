from lineage_sentinel.model.commands import AddSilence
from lineage_sentinel.reports.formats import as_csv, as_markdown
from lineage_sentinel.reports.handoff import handoff_report
from tests.support.world import at, project

HOSTILE = "=1+1|<b>"


def busy_week(world):
    platform = world(project({"name": "t", "volume": {"warn": "15%"}}, reads=["*"]))
    platform.until(at(10))
    changed = {"name": "t", "volume": {"warn": "25%"}, "runbook": "https://example.com/t"}
    platform.load(project(changed, {"name": HOSTILE, "owner": "other"}, reads=["*"]))
    for table in ("t", HOSTILE):
        platform.run(table)
        platform.test(table, email=False)
    platform.command(AddSilence("me", "t", "noisy", at(11)))
    platform.command(AddSilence("me", "t", "migration", at(13), start=at(12)))
    return platform


def test_the_handoff_lists_what_is_open_and_what_changed(world):
    document = handoff_report(busy_week(world).view, team="data").document

    assert [(one["incident"], one["severity"]) for one in document["incidents"]] == [
        ("INC-1", "P1")
    ]
    assert [one["dataset"]["name"] for one in document["quarantines"]] == ["t"]
    assert [one["reason"] for one in document["silences"]] == ["noisy"]
    assert [one["reason"] for one in document["maintenance"]] == ["migration"]
    assert [(one["key"], one["before"], one["after"]) for one in document["changes"]] == [
        ("runbook", None, "https://example.com/t"),
        ("volume", {"warn": "15%"}, {"warn": "25%"}),
    ]


def test_names_stay_text_in_csv_and_markdown(world):
    report = handoff_report(busy_week(world).view, team="other")

    assert as_csv(report, "quarantines").splitlines()[1].startswith(f"'{HOSTILE},")
    assert r"| =1+1\|\<b\> |" in as_markdown(report)


def test_an_empty_table_keeps_its_csv_header(world):
    report = handoff_report(world().view)

    assert as_csv(report, "backfills") == "Backfill,State,By,Since,Runs"
