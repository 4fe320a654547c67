from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.time import HOUR, Window, window_around
from lineage_sentinel.model.writes import WriteMode
from lineage_sentinel.runners.attempts import AttemptState, new_attempt
from tests.runners.tasks import HOSTILE, carry_out, day, runner, task

RECORD = ["sh", "-c", 'printf "%s\\n" "$@" >> calls', "sh"]
AN_HOUR = Window(day(5).start, day(5).start + HOUR)


def calls(folder):
    return (folder / "calls").read_text().splitlines()


def test_a_one_day_window_is_one_day_whether_the_end_is_inclusive_or_not(tmp_path):
    command = [*RECORD, "{start}", "{end}", "{first_day}...{last_day}", "{end_day}"]
    result = carry_out(runner(tmp_path, command=command), task(day(5)))
    assert result.state is AttemptState.SUCCEEDED
    assert calls(tmp_path) == [
        "2024-03-05T00:00:00+00:00",
        "2024-03-06T00:00:00+00:00",
        "2024-03-05...2024-03-05",
        "2024-03-06",
    ]


@pytest.mark.parametrize("key", ["Asia/Kolkata", "America/New_York"])
def test_a_local_day_and_a_utc_day_are_each_one_day(tmp_path, key):
    zone, clock_change = ZoneInfo(key), datetime(2024, 3, 10, 12, tzinfo=UTC)
    days = runner(tmp_path, zone, command=["go", "{first_day}", "{last_day}"])
    for window in (window_around(clock_change, "day", zone), day(10)):
        assert days.describe(task(window)) == "go 2024-03-10 2024-03-10"


def test_each_task_carries_its_own_window(tmp_path):
    days = runner(tmp_path, command=[*RECORD, "{first_day}"])
    for number in (3, 9):
        carry_out(days, task(day(number)))
    assert calls(tmp_path) == ["2024-03-03", "2024-03-09"]


def test_hostile_text_and_literal_braces_reach_the_program_unchanged(tmp_path, monkeypatch):
    monkeypatch.setenv("NOTE", "{start} ${NOTE}")
    literal = [*HOSTILE, '{"a": {"b": 1}}', "{{ds}}", "{}", ""]
    command = [*RECORD, *literal, '{"day":"{first_day}"}', "${NOTE}"]
    carry_out(runner(tmp_path, command=command), task(day(5)))
    assert calls(tmp_path) == [*literal, '{"day":"2024-03-05"}', "{start} ${NOTE}"]


@pytest.mark.parametrize(
    ("command", "work", "advice"),
    [
        (["go", "{start}"], task(), "declare `window`"),
        (["go"], task(day(5)), "add {start} and {end}"),
        (["go", "{last_day}"], task(AN_HOUR), "not whole days"),
        (["go"], task(mode="merge", full_refresh=True), "declare `full_refresh`"),
        (["go", "{start}"], task(day(5), "append"), "declare a `cleanup`"),
    ],
)
def test_what_it_cannot_do_is_refused_with_what_to_declare(tmp_path, command, work, advice):
    unable = runner(tmp_path, command=command)
    assert advice in unable.refusal(work)
    with pytest.raises(UsageError, match=advice):
        unable.start(work, new_attempt())


def test_a_merge_is_redone_from_a_start_or_by_its_full_refresh(tmp_path):
    merge = runner(tmp_path, command=["go", "{first_day}"], full_refresh=["go", "--all"])
    assert merge.takes_start(WriteMode.MERGE)
    assert not merge.takes_ranges(WriteMode.PARTITION)
    assert merge.refusal(task(AN_HOUR, "merge")) is None
    assert merge.describe(task(mode="merge", full_refresh=True)) == "go --all"
    assert not runner(tmp_path, command=["go", "{end}"]).takes_start(WriteMode.MERGE)


def test_the_clean_up_runs_first_and_only_for_an_append(tmp_path):
    both = runner(tmp_path, cleanup=[*RECORD, "wipe {last_day}"], command=[*RECORD, "{last_day}"])
    carry_out(both, task(day(5), "append"))
    carry_out(both, task(day(6)))
    assert calls(tmp_path) == ["wipe 2024-03-05", "2024-03-05", "2024-03-06"]
    assert "'wipe 2024-03-05' && sh" in both.describe(task(day(5), "append"))


def test_the_job_never_runs_after_a_failed_clean_up(tmp_path):
    both = runner(tmp_path, cleanup=["false"], command=[*RECORD, "{start}"])
    result = carry_out(both, task(day(5), "append"))
    assert result.state is AttemptState.FAILED
    assert result.detail.startswith("the clean-up exited with status 1")
    assert not (tmp_path / "calls").exists()


@pytest.mark.parametrize(
    ("program", "cause"), [("./missing", "not a program"), ("${NO_SUCH_NAME}", "NO_SUCH_NAME")]
)
def test_nothing_is_cleaned_up_for_a_job_that_cannot_start(tmp_path, program, cause):
    both = runner(tmp_path, cleanup=[*RECORD, "wipe"], command=[program, "{start}"])
    work, attempt = task(day(5), "append"), new_attempt()
    with pytest.raises(UsageError, match=cause):
        both.start(work, attempt)
    assert both.look_up(work, attempt).state is AttemptState.NOT_STARTED
    assert not (tmp_path / "calls").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        ["${PASSED}"],
        ["--password", "open sesame"],
        ["--api-key=open sesame"],
        ["-u", "me:sesame"],
        ["postgresql://me:sesame@db/shop"],
        ['{"token": "open sesame"}'],
    ],
)
def test_a_secret_reaches_the_program_and_nothing_else(tmp_path, monkeypatch, arguments):
    monkeypatch.setenv("PASSED", "open sesame")
    script = 'printf "%s\\n" "$@" | tee calls; exit 1'
    noisy, work = (
        runner(tmp_path, command=["sh", "-c", script, "sh", *arguments]),
        task(mode="full"),
    )
    detail = carry_out(noisy, work).detail
    kept = [path.read_text() for path in tmp_path.glob(".sentinel/runs/*/*")]
    assert "sesame" in calls(tmp_path)[-1]
    assert "***" in detail
    assert "sesame" not in "".join([noisy.describe(work), detail, *kept])
