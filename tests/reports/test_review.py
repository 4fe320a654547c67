import pytest
import yaml

from lineage_sentinel.model.commands import AnswerReview
from lineage_sentinel.reports.formats import as_csv
from lineage_sentinel.reports.review import review_report
from tests.support.world import NAMESPACE, at, project

CONSUMERS = [
    {"name": "statements", "tier": "T0", "reads": ["a", "b"]},
    {"name": "notebook", "tier": "T2", "reads": ["c"]},
]
NULLS = {"columns": {"email": "1%", "city": "1%"}}


def rules(**changed):
    entries = {table: {"null_rate": NULLS} for table in "abc"}
    entries["b"]["owner"] = "other"
    for table, keys in changed.items():
        entries[table] = entries.get(table, {}) | keys
    listed = ({"name": table} | keys for table, keys in entries.items())
    return project(*listed, consumers=CONSUMERS, timezone="Asia/Kolkata")


def blip(platform, table, start, column="email"):
    good = {"email": 1, "city": 1}
    platform.run(table, start=start, rows=100, nulls=good | {column: 40})
    platform.run(table, rows=100, nulls=good)


def busy_week(world):
    platform = world(rules())
    blip(platform, "a", at(1, "12:00"))  # the week before
    blip(platform, "a", at(8, "21:00"))  # 02:35 in Kolkata
    blip(platform, "b", at(9, "03:00"))  # 08:35
    blip(platform, "c", at(10, "21:00"))
    platform.until(at(14))
    return platform


def reviewed(platform, **asked):
    return review_report(platform.view, **asked)


def test_the_week_lists_every_page_and_ticket(world):
    found = reviewed(busy_week(world)).document

    assert [(one["incident"], one["kind"]) for one in found["alerts"]] == [
        ("INC-2", "page"),
        ("INC-3", "page"),
        ("INC-4", "ticket"),
    ]
    assert (found["pages"], found["night_pages"], found["tickets"]) == (2, 1, 1)
    assert [week["pages"] for week in found["weeks"]] == [0, 0, 1, 2]
    assert found["audit"] is None


def test_a_team_sees_only_its_own(world):
    report = reviewed(busy_week(world), team="other")

    assert (report.document["pages"], report.document["night_pages"]) == (1, 0)
    assert as_csv(report).splitlines()[1:] == [
        "INC-3,2026-03-11 08:35,P1,?,?,?,?,?,b has missing values in email"
    ]


def test_answers_add_up_and_outlive_the_working_set(world):
    platform = busy_week(world)
    assert 2 not in platform.snapshot.state.incidents.live

    platform.command(AnswerReview("one", "inc-2", needed_action=False, note="a resend"))
    platform.restart()
    platform.command(AnswerReview("two", "INC-2", runbook_useful=True, decision="keep"))

    found = reviewed(platform).document
    alert = found["alerts"][0]
    assert list(alert["answers"].values()) == [False, None, True, None]
    assert (alert["decision"], alert["note"], alert["edit"]) == ("keep", "a resend", None)
    assert found["false_alarms"] == 1
    assert 2 not in platform.view.snapshot.state.incidents.live


@pytest.mark.parametrize(
    ("command", "why"),
    [
        (AnswerReview("me", "INC-9", decision="keep"), "there is no incident INC-9"),
        (AnswerReview("me", "INC-1"), "give at least one answer, a decision or a note"),
    ],
)
def test_an_answer_that_cannot_be_recorded_is_refused(world, command, why):
    outcome = busy_week(world).command(command)

    assert (outcome.done, outcome.message) == (False, why)


@pytest.mark.parametrize(
    ("decision", "email", "city"), [("downgrade", ["ticket"], ["ticket"]), ("delete", [], ["page"])]
)
def test_the_edit_does_what_was_decided(world, decision, email, city):
    platform = busy_week(world)
    platform.command(AnswerReview("me", "INC-2", decision=decision))
    (entry,) = yaml.safe_load(reviewed(platform).document["alerts"][0]["edit"])["datasets"]
    assert (entry["name"], entry["namespace"]) == ("a", NAMESPACE)

    platform.load(rules(a=entry))

    assert reviewed(platform).document["alerts"][0]["edit"] is None
    for number, (column, expected) in enumerate((("email", email), ("city", city))):
        platform.notifications.clear()
        blip(platform, "a", at(15 + number), column)
        assert [kind for kind, _ in platform.told("page", "ticket")] == expected


@pytest.mark.parametrize(
    ("changed", "offsets", "more_added"),
    [
        ({"a": {"volume": True}}, [None], True),
        ({"a": {"volume": True, "null_rate": False}}, ["replaces null_rate"], False),
        ({"a": {"volume": True}, "b": {"null_rate": False}}, [None], False),
        (
            {"a": {"volume": True}, "b": {"null_rate": False}, "c": {"null_rate": False}},
            ["retires two"],
            False,
        ),
    ],
)
def test_a_new_alert_must_replace_one_or_retire_two(world, changed, offsets, more_added):
    platform = busy_week(world)
    platform.load(rules(**changed))

    month = reviewed(platform).document["month"]

    assert [one["offset"] for one in month["added"]] == offsets
    assert (month["more_added"], month["not_offset"]) == (more_added, offsets.count(None))
    platform.wait(days=31)
    assert reviewed(platform).document["month"]["added"] == []


def test_a_note_is_replaced_by_its_author_and_added_to_by_anyone_else(world):
    platform = busy_week(world)
    notes = (("one", "a typo"), ("one", "a resend"), ("two", ""), ("two", "slow"), ("two", "slow"))
    for by, note in notes:
        platform.command(AnswerReview(by, "INC-2", note=note))

    alert = reviewed(platform).document["alerts"][0]

    assert (alert["note"], alert["reviewers"]) == ("a resend / two: slow", ["one", "two"])
