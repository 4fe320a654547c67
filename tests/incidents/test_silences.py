import pytest

from lineage_sentinel.model.commands import Acknowledge, AddSilence, EndSilence, Merge
from lineage_sentinel.model.time import HOUR, MINUTE
from lineage_sentinel.notify.text import heading
from lineage_sentinel.queries.silences import silence_of
from tests.support.on_call import breaks, keys, mends, paging, sent, silence, write
from tests.support.world import at

LADDER = {"secondary": "second", "manager": "boss"}


def test_a_breach_that_outlasts_a_silence_pages_once_when_it_ends(world):
    w = world(paging())
    silence(w, "ord*", 60)
    breaks(w, "orders")
    w.restart()
    w.wait(hours=3)
    assert [one.at for one in w.pages] == [at(0, "01:00")]


def test_a_breach_that_recovers_first_never_pages(world):
    w = world(paging())
    silence(w, "orders", 60)
    breaks(w, "orders")
    mends(w, "orders")
    w.wait(hours=3)
    assert (len(w.incidents), w.told()) == (1, [])


def test_paged_then_silenced_then_recovered_is_resolved_under_the_first_key(world):
    w = world(paging(), live=True)
    breaks(w, "orders")
    silence(w, "orders", 60)
    mends(w, "orders")
    assert w.told() == [("page", "orders"), ("resolve", "orders")]
    assert keys(w, "resolve") == keys(w, "trigger")


@pytest.mark.parametrize("acknowledged", [True, False])
@pytest.mark.parametrize("by_hand", [True, False])
def test_on_call_is_paged_again_when_a_silence_ends_on_what_is_still_broken(
    world, acknowledged, by_hand
):
    w = world(paging(team=LADDER), live=True)
    breaks(w, "orders")
    if acknowledged:
        w.command(Acknowledge("ops", "INC-1"))
    w.until(w.pages[0].at + 5 * MINUTE)
    silence(w, "orders", 25)  # it runs out just as an escalation is due
    silence(w, "*", 25)
    w.restart()
    w.wait(minutes=20 if by_hand else 25)
    if by_hand:
        w.command(EndSilence("ops", "1"))
        assert len(w.pages) == 1
        w.command(EndSilence("ops", "2"))
    assert sent(w, "trigger") == [("trigger", "pager")] * 2
    first, second = keys(w, "trigger")
    assert first != second and w.incident()["acknowledged_by"] is None
    (replaced,) = (one for one in w.deliveries if one.action == "resolve")
    assert (replaced.key, replaced.after) == (first, second)
    assert heading(replaced.notification).startswith("MOVED")

    w.wait(minutes=10)
    assert sent(w, "trigger")[2:] == [("trigger", "second")]
    mends(w, "orders")
    assert sorted(keys(w, "resolve")) == sorted(keys(w, "trigger"))


def test_a_silence_that_kept_nothing_quiet_pages_nobody_at_its_end(world):
    w = world(paging())
    breaks(w, "raw")
    breaks(w, "mart", ["raw"])
    w.command(Acknowledge("ops", "INC-1"))
    silence(w, "raw", 30)
    silence(w, "*", 600, start=w.now + 5 * HOUR)
    w.command(EndSilence("ops", "2"))
    w.wait(hours=3)
    assert w.paged == ["raw"]


def test_a_ticket_is_updated_at_the_end_of_a_silence_and_not_opened_twice(world):
    w = world(paging(tier="T1"))
    breaks(w, "orders")
    silence(w, "orders", 30)
    w.wait(hours=1)
    assert w.told() == [("ticket", "orders"), ("update", "orders")]
    assert "SIL-1 has run out, and orders is still broken" in w.notifications[-1].summary


def silence_incident(w, hours=4, label="INC-1"):
    return w.command(silence_of(w.view.incident(label), "ops", "on it", w.now + hours * HOUR))


def test_an_incidents_silence_covers_its_tables_and_quietens_its_pager(world):
    w = world(paging(team=LADDER), live=True)
    breaks(w, "raw")
    breaks(w, "mart", ["raw"])
    assert lines_now(w)[:2] == [
        "to the secondary (second) at 2026-03-02 00:10 UTC",
        "to the manager (boss) at 2026-03-02 00:20 UTC",
    ]
    assert silence_incident(w).message == "SIL-1 silences INC-1 until 2026-03-02 04:06 UTC"
    breaks(w, "report", ["mart"])
    w.wait(hours=3)
    assert sent(w, "trigger", "acknowledge") == [("trigger", "pager"), ("acknowledge", "pager")]
    assert w.incident()["silenced"]
    assert lines_now(w) == [
        "to on-call (pager) at 2026-03-02 04:06 UTC, when SIL-1 ends, if it is still broken"
    ]
    w.wait(minutes=60)
    assert w.paged == ["raw", "raw"]
    told = [one["what"] for one in w.incident()["timeline"] if one["what"] != "breach"]
    assert told[-3:] == ["silenced", "unsilenced", "paged"]


def lines_now(w):
    (found,) = (one for one in w.incident()["sections"] if one["label"] == "Escalation")
    return found["lines"]


def test_an_incidents_silence_covers_the_same_fault_come_back_and_no_other(world):
    w = world(paging())
    breaks(w, "raw")
    mends(w, "mart", ["raw"])
    silence_incident(w, hours=8)
    for _ in range(2):
        mends(w, "raw")
        w.wait(hours=1)
        breaks(w, "raw")
    mends(w, "raw")
    assert w.paged == ["raw"]
    w.wait(hours=1)
    breaks(w, "mart", ["raw"])
    w.run("raw")
    w.test("raw", rows=False)
    w.wait(minutes=5)
    assert w.paged == ["raw", "mart", "raw"]


def test_a_silenced_ticket_pages_once_it_is_a_p1(world):
    w = world(paging(reads=["mart"]))
    breaks(w, "raw")
    assert silence_incident(w).done and not w.paged
    breaks(w, "mart", ["raw"])
    assert (w.paged, w.incident()["silenced"]) == (["raw"], False)


def test_a_silenced_incident_pages_the_team_whose_root_it_turns_out_to_be(world):
    w = world(paging({"name": "raw", "owner": "other"}))
    w.run("raw")
    breaks(w, "mart", ["raw"])
    silence_incident(w)
    w.test("raw", email=False)
    w.wait(minutes=5)
    assert [(one.team, one.root.name) for one in w.pages] == [("data", "mart"), ("other", "raw")]


def test_a_root_that_was_given_away_under_a_silence_pages_its_new_team_at_the_end(world):
    w = world(paging())
    breaks(w, "raw")
    silence_incident(w)
    w.load(paging({"name": "raw", "owner": "other"}))
    w.wait(hours=5)
    assert [one.team for one in w.pages] == ["data", "other"]


def test_a_silence_goes_with_the_page_to_a_root_further_up_in_the_same_team(world):
    w = world(paging(team=LADDER))
    w.run("raw")
    breaks(w, "mart", ["raw"])
    silence_incident(w)
    w.test("raw", email=False)
    w.wait(hours=1)
    assert w.told("page", "escalation") == [("page", "mart")]


def test_a_teams_silence_covers_none_of_another_teams_tables(world):
    w = world(paging({"name": "their_*", "owner": "other"}))
    silence(w, "*", 60, teams=["data"], downstream=True)
    breaks(w, "ours")
    breaks(w, "their_new_one")
    assert w.paged == ["their_new_one"]


def test_a_silence_that_starts_later_hides_nothing_before_then(world):
    w = world(paging())
    assert "from 2026-03-02 01:00 UTC" in silence(w, "*", 120, start=at(0, "01:00")).message
    breaks(w, "early")
    w.until(at(0, "01:00"))
    breaks(w, "during")
    assert w.paged == ["early"]


@pytest.mark.parametrize(("downstream", "pages"), [(False, ["raw"]), (True, [])])
def test_a_silence_on_the_root_hides_what_is_below_only_if_asked(world, downstream, pages):
    w = world(paging())
    mends(w, "raw")
    silence(w, "raw", 60, downstream=downstream)
    breaks(w, "raw")
    breaks(w, "mart", ["raw"])
    assert w.paged == pages
    w.wait(hours=2)
    assert w.paged == ["raw"]


def test_a_table_still_bad_when_the_silence_ends_pages_though_its_root_is_mended(world):
    w = world(paging())
    silence(w, "*", 60)
    breaks(w, "raw")
    breaks(w, "mart", ["raw"])
    mends(w, "raw")
    w.wait(hours=2)
    mends(w, "mart", ["raw"])
    assert w.told() == [("page", "raw"), ("resolve", "raw")]


def test_overlapping_silences_hold_until_the_last_is_ended(world):
    w = world(paging())
    silence(w, "orders", 30)
    silence(w, "*", 600)
    breaks(w, "orders")
    w.wait(hours=1)
    assert w.paged == []
    assert w.command(EndSilence("ops", "sil-2")).done
    assert w.paged == ["orders"]
    assert not w.command(EndSilence("ops", "2")).done


def test_a_silence_keeps_to_its_namespace_and_says_when_it_matches_nothing(world):
    w = world(paging())
    mends(w, "orders")
    assert "no dataset seen so far matches" in silence(w, "orders", 60, namespace="s3://x").message
    breaks(w, "orders")
    assert w.paged == ["orders"]


@pytest.mark.parametrize(
    ("command", "why"),
    [
        (AddSilence(" ", "a", "work", at(1)), "author"),
        (AddSilence("ops", "a", "", at(1)), "reason"),
        (AddSilence("ops", "a", "work", at(-1)), "future"),
        (AddSilence("ops", "a", "work", at(1), start=at(1) + HOUR), "after it starts"),
    ],
)
def test_a_silence_needs_an_author_a_reason_and_an_end(world, command, why):
    outcome = world(paging()).command(command)
    assert not outcome.done
    assert why in outcome.message


def storm(world):
    """INC-6 is alone in the storm page."""
    w = world(paging(), live=True)
    for number in range(6):
        write(w, f"t{number}", good=False)
    w.wait(minutes=3)
    return w


def test_one_that_pages_again_during_its_storm_gets_a_new_storm_page(world):
    w = storm(world)
    w.command(Acknowledge("ops", "INC-6"))
    silence(w, "t5", 1)
    w.wait(minutes=2)
    assert len(set(keys(w, "trigger"))) == 7
    assert keys(w, "resolve") == keys(w, "trigger")[-2:-1]
    mends(w, "t5")
    assert keys(w, "resolve") == keys(w, "trigger")[-2:]


def test_a_new_incident_is_not_added_to_a_storm_page_that_a_silence_has_quietened(world):
    w = storm(world)
    silence_incident(w, label="INC-6")
    breaks(w, "t6")
    assert w.paged[-2:] == ["t5", "t6"]


def test_a_storm_page_is_quietened_once_all_its_incidents_are_silenced(world):
    w = storm(world)
    write(w, "t6", good=False)
    w.wait(minutes=3)
    silence_incident(w, label="INC-6")
    assert not keys(w, "acknowledge")
    silence_incident(w, label="INC-7")
    assert keys(w, "acknowledge") == keys(w, "trigger")[-1:]


def test_a_merge_into_a_silenced_incident_says_that_nobody_will_hear(world):
    w = world(paging(), live=True)
    breaks(w, "orders")
    breaks(w, "refunds")
    silence_incident(w)
    assert "which is silenced" in w.command(Merge("ops", "INC-2", "INC-1")).message
    w.wait(hours=5)
    assert w.paged == ["orders", "refunds", "orders"]
