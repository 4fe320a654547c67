import threading
from queue import SimpleQueue

import pytest

from lineage_sentinel.background import Repeater
from lineage_sentinel.model.errors import UnavailableError
from tests.support.waiting import TIMEOUT, wait_until

FOR_EVER = 3600


@pytest.fixture
def repeater():
    made = []

    def make(*arguments, **options):
        made.append(Repeater("test", *arguments, **options))
        return made[-1]

    yield make
    for thread in made:
        thread.stop(wait=TIMEOUT)
        assert not thread.is_alive()


def test_it_repeats_its_step_on_a_named_daemon_thread(repeater):
    callers = []
    repeater(lambda: callers.append(threading.current_thread()), 0.001).start()
    wait_until(lambda: len(callers) > 2)
    assert {(caller.name, caller.daemon) for caller in callers} == {("test", True)}


def test_a_step_may_choose_its_own_pause(repeater):
    pauses = [None, 0, 0]
    repeater(pauses.pop, FOR_EVER, start_after=0).start()
    wait_until(lambda: not pauses)


def test_a_stop_before_the_first_call_prevents_it(repeater):
    calls = []
    thread = repeater(lambda: calls.append(1), FOR_EVER)
    thread.start()
    thread.stop()
    assert not calls and not thread.is_alive()


def test_a_wake_during_a_call_is_not_lost(repeater):
    seen = []

    def step():
        if not seen:
            thread.wake()
        seen.append(thread.is_woken())

    thread = repeater(step, FOR_EVER, start_after=0)
    thread.start()
    wait_until(lambda: seen == [True, False])


def test_a_wake_ends_a_pause_but_only_a_stop_ends_a_sleep(repeater):
    calls, slept = SimpleQueue(), []
    pausing = repeater(lambda: calls.put("called"), FOR_EVER, start_after=0)
    pausing.start()
    calls.get(timeout=TIMEOUT)
    pausing.wake()
    calls.get(timeout=TIMEOUT)

    def step():
        sleeping.wake()
        calls.put("called")
        slept.append(sleeping.sleep(FOR_EVER))

    sleeping = repeater(step)
    sleeping.start()
    calls.get(timeout=TIMEOUT)
    sleeping.stop()
    assert slept == [False]


def test_a_stop_can_give_up_on_a_step_that_hangs(repeater):
    began, released = threading.Event(), threading.Event()

    def step():
        began.set()
        released.wait()

    thread = repeater(step)
    thread.start()
    assert began.wait(TIMEOUT)
    thread.stop(wait=0)
    assert thread.is_stopping() and thread.is_alive()
    released.set()


@pytest.mark.parametrize(("report_once", "expected"), [(False, "abcde"), (True, "ace")])
def test_errors_are_reported_and_the_step_is_tried_again(repeater, report_once, expected):
    script, reported = ["a", "b", "ends well", "c", "d", "recovers"], []

    def step():
        if not script:
            return FOR_EVER
        turn = script.pop(0)
        if turn == "ends well":
            return 0
        if turn == "recovers":
            thread.recovered()
            turn = "e"
        raise ValueError(turn)

    thread = repeater(
        step,
        FOR_EVER,
        start_after=0,
        on_error=reported.append,
        retry_after=0,
        report_once=report_once,
    )
    thread.start()
    wait_until(lambda: not script)
    thread.stop()
    assert "".join(map(str, reported)) == expected


def test_an_outage_is_logged_in_one_line(repeater, caplog):
    def step():
        raise UnavailableError("the store is starting up")

    repeater(step, FOR_EVER, start_after=0).start()
    wait_until(lambda: "the test thread failed: the store is starting up" in caplog.text)
    assert "Traceback" not in caplog.text


def test_an_error_that_nobody_expects_is_logged_with_its_traceback(repeater, caplog):
    thread = repeater(lambda: 1 / 0, FOR_EVER, start_after=0)
    thread.start()
    wait_until(lambda: "the test thread failed" in caplog.text)
    assert "ZeroDivisionError" in caplog.text and thread.is_alive()
