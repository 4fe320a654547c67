from email import message_from_bytes, policy

import pytest

from lineage_sentinel.cli.backfill import as_mail, write_drafts
from lineage_sentinel.model.errors import UsageError
from tests.support.world import at, day, project

CONSUMERS = [
    {"name": "acme-feed", "tier": "T0", "reads": ["acme_daily"], "product": "your daily feed"},
    {"name": "globex-feed", "tier": "T0", "reads": ["globex_weekly"], "contact": "it@example.com"},
    {"name": "finance", "tier": "T1", "reads": ["acme_daily"]},
    {"name": "unharmed", "tier": "T0", "reads": ["elsewhere"]},
]
READERS = ("acme_daily", "globex_weekly")


def night(platform, number, *, good=True, tables=("secret_source", *READERS)):
    platform.until(at(number + 1, "02:00"))
    for table in tables:
        platform.run(table, ["secret_source"] * (table in READERS), window=day(number))
        if table == "secret_source":
            platform.test(table, email=good)


@pytest.fixture
def broken(world):
    """Day 1 was bad at the source. One customer's table also reads the day before each of its."""

    def make(**acme):
        rules = project(
            {"name": "secret_source", "vendor": "Card Gateway"},
            consumers=[CONSUMERS[0] | acme, *CONSUMERS[1:]],
            jobs=[{"name": "build.globex_weekly", "lookback": "1d"}],
        )
        platform = world(rules)
        for number in range(3):
            night(platform, number, good=number != 1)
        return platform

    return make


def test_each_customer_gets_one_draft_that_names_only_their_data(broken):
    acme, globex = broken().plan()["notices"]

    assert "your daily feed" in acme["subject"]
    assert "data for 2026-03-03:" in acme["text"]
    assert "data for 2026-03-03 to 2026-03-04:" in globex["text"]
    assert "some values were missing" in acme["text"]
    assert "up to 1 h" in acme["text"]
    for secret in ("secret_source", "acme_daily", "postgres", "email", "globex", "INC-"):
        assert secret not in acme["text"]


def test_a_second_draft_confirms_the_correction_to_those_whose_data_is_right(broken):
    platform = broken()
    for table in ("secret_source", "acme_daily"):
        platform.run(table, ["secret_source"] * (table in READERS), window=day(1))
    assert [draft["kind"] for draft in platform.plan()["notices"]] == ["notice", "notice"]
    platform.test("secret_source", window=day(1), email=True)

    acme, globex = platform.plan()["notices"]

    assert (acme["kind"], globex["kind"]) == ("correction", "notice")
    assert "was corrected at 2026-03-05" in acme["text"]


def test_a_commitment_that_can_be_kept_is_in_the_draft(broken):
    plan = broken(correct_within="3d").plan()

    assert plan["warnings"] == []
    assert "corrected it by 2026-03-07 02:06 UTC" in plan["notices"][0]["text"]


@pytest.mark.parametrize(("within", "outlook"), [("1455m", "will be"), ("2h", "has been")])
def test_the_plan_warns_of_a_commitment_that_is_missed(broken, within, outlook):
    plan = broken(correct_within=within).plan()

    (warning,) = plan["warnings"]
    assert "acme-feed" in warning
    assert f"{outlook} missed" in warning
    assert "corrected it by" not in plan["notices"][0]["text"]


def test_data_from_outside_comes_with_a_request_to_its_vendor(broken):
    plan = broken().plan()

    (request,) = plan["vendor_requests"]
    assert "Hello Card Gateway" in request["text"]
    assert "data for 2026-03-03 has missing values in email" in request["text"]
    assert any("repairs nothing" in line for line in plan["prerequisites"])


def test_a_customer_who_was_only_kept_waiting_is_told_so(world):
    platform = world(
        project({"name": "acme_daily", "freshness": {"by": "09:00"}}, consumers=CONSUMERS[:1]),
        start=at(1),
    )
    night(platform, 0, tables=("secret_source", "acme_daily"))
    platform.until(at(2, "09:30"))

    (notice,) = platform.plan()["notices"]

    assert "not updated on time" in notice["text"]


def test_the_projects_own_template_is_used_and_its_mistakes_are_named(broken, tmp_path):
    platform, template = broken(), tmp_path / "backfill" / "notice.md.j2"
    template.parent.mkdir()
    template.write_text("# About {{ product }}\n{{ period }}", encoding="utf-8-sig")
    assert platform.plan()["notices"][0]["subject"] == "About your daily feed"

    template.write_text("{{ table }}")
    with pytest.raises(UsageError, match=r"backfill/notice\.md\.j2.*'table' is undefined"):
        platform.plan()


def test_a_name_cannot_add_a_mail_header(broken):
    draft = broken(product="feed\nBcc: x@example.com").plan()["notices"][0]

    mail = message_from_bytes(as_mail(draft, draft["to"]), policy=policy.default)

    assert mail["Bcc"] is None
    assert mail["X-Unsent"] == "1"


def test_a_draft_that_someone_has_edited_is_not_overwritten(broken, tmp_path):
    plan, folder = broken().plan(), tmp_path / "drafts"
    first = write_drafts(plan["id"], plan, folder)
    assert write_drafts(plan["id"], plan, folder) == first
    assert b"To: it@example.com" in (folder / "INC-1-notice-globex-feed.eml").read_bytes()

    first[0].write_text("edited")
    again = write_drafts(plan["id"], plan, folder)

    assert first[0].read_text() == "edited"
    assert again[0].name == "INC-1-notice-acme-feed-2.md"
