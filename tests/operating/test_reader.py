"""Reports and plans are worked out in a process of their own."""

import logging
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from lineage_sentinel.config.rules import Rules
from lineage_sentinel.model.errors import NotFoundError, UnavailableError
from lineage_sentinel.queries.plans import backfill_plan
from lineage_sentinel.server.questions import Questions
from lineage_sentinel.server.reader import Host
from tests.support.waiting import wait_until
from tests.support.world import project


def about_itself(view):
    return os.getpid(), os.nice(0)


def what_it_sees(view):
    return view.now, sorted(map(str, view.graph.datasets)), sorted(view.project.rules.teams)


def complains(view):
    logging.getLogger("lineage_sentinel.reports").warning("%s is odd", "this")
    raise KeyError("a bug")


def dies(view):
    os._exit(1)


def waits_for(view, file):
    Path(f"{file}.asked").touch()
    return wait_until(Path(file).exists)


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


@pytest.fixture
def w(world):
    return world(project(), live=True)


def questions_about(w):
    host = Host(lambda: w.project, lambda: w.now, lambda: None, w.command)
    return closing(Questions(w.database, host))


@pytest.fixture
def questions(w):
    with questions_about(w) as questions:
        yield questions


def test_one_process_answers_on_the_servers_clock_from_the_latest_state_and_project(w, questions):
    assert [one.pid for one in questions.readers] == [None, None]
    pid, niceness = questions.ask(about_itself)
    assert pid != os.getpid() and niceness > os.nice(0)

    w.run("clean", ["raw"])
    w.wait(days=3)
    assert questions.ask(what_it_sees) == (w.now, ["clean", "raw"], ["data", "other"])
    w.project = replace(w.project, rules=Rules())
    assert questions.ask(what_it_sees)[2] == []

    assert questions.ask(about_itself)[0] == pid
    questions.close()
    assert not is_running(pid)


def test_it_reads_a_store_on_postgresql_too(world, postgres_url):
    w = world(project(), url=postgres_url, live=True)
    w.run("clean", ["raw"])
    with questions_about(w) as questions:
        assert questions.ask(what_it_sees)[1] == ["clean", "raw"]


def test_its_refusals_bugs_and_log_lines_reach_the_server(questions, caplog):
    with pytest.raises(NotFoundError, match="no incident INC-9"):
        questions.ask(backfill_plan, "INC-9")
    with pytest.raises(RuntimeError, match=r"(?s)in complains.*KeyError: 'a bug'"):
        questions.ask(complains)
    assert "this is odd" in caplog.messages


@pytest.mark.usefixtures("unforked")
def test_a_process_that_is_prepared_takes_the_first_question_and_sees_what_came_since(w, questions):
    questions.prepare()
    questions.prepare()
    first, spare = questions.readers
    pid = wait_until(lambda: first.pid)
    assert questions.ask(about_itself)[0] == pid
    w.run("later")
    questions.prepare()
    assert "later" in questions.ask(what_it_sees)[1]
    assert (first.pid, spare.pid) == (pid, None)


@pytest.mark.usefixtures("unforked")
def test_a_stop_ends_a_process_that_is_being_prepared(questions):
    questions.prepare()
    pid = wait_until(lambda: questions.readers[0].pid)
    questions.close()
    questions.prepare()
    assert not is_running(pid)
    assert questions.readers[0].pid is None


def test_it_is_started_again_if_it_dies(questions):
    first, _ = questions.ask(about_itself)
    os.kill(first, signal.SIGKILL)
    assert questions.ask(about_itself)[0] != first

    with pytest.raises(UnavailableError, match="has ended"):
        questions.ask(dies)
    assert questions.ask(what_it_sees)


def test_a_slow_question_holds_up_no_other_and_no_stop(questions, tmp_path):
    with ThreadPoolExecutor() as others:
        slow = others.submit(questions.ask, waits_for, tmp_path / "never")
        wait_until((tmp_path / "never.asked").exists)

        assert questions.ask(what_it_sees)
        questions.close()

        assert isinstance(slow.exception(), UnavailableError)


def test_a_question_that_never_ends_is_given_up(questions, tmp_path, monkeypatch):
    monkeypatch.setattr("lineage_sentinel.server.questions.LONGEST_QUESTION", 0.3)
    with pytest.raises(UnavailableError, match=r"not worked out in 0\.3 s"):
        questions.ask(waits_for, tmp_path / "never")
    assert questions.readers[0].pid is None


def what_a_program_inherits(view):
    code = "import os, signal as s; print(os.getenv('PYTHONPATH'), int(s.getsignal(s.SIGTERM)))"
    return subprocess.check_output([sys.executable, "-c", code], text=True).split()


@pytest.mark.usefixtures("unforked")
def test_it_leaves_sigterm_to_the_server_and_hands_nothing_down_to_a_job(questions, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    pid, _ = questions.ask(about_itself)
    os.kill(pid, signal.SIGTERM)

    assert questions.ask(what_a_program_inherits) == ["None", str(int(signal.SIG_DFL))]
    assert questions.ask(about_itself)[0] == pid
