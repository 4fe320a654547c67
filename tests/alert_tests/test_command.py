import json
import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import pytest

from lineage_sentinel.config.problems import ProjectError
from lineage_sentinel.config.scenarios import load_tested_project
from lineage_sentinel.model.errors import UsageError

LATE = [{"dataset": "raw", "fault": "late"}]
ODD = '<b>&"]]>\x07[red]'


@pytest.fixture
def project(chain):
    chain.project({"mart": {"freshness": {"by": "09:00"}}}, ["mart"])
    tests = [
        {"name": "late raw pages", "faults": LATE, "expect": {"root": "raw"}},
        {"name": ODD, "faults": LATE, "expect": "no page"},
    ]
    chain.write("alert-tests/t.yml", {"tests": tests})
    return chain


def test_a_failure_exits_1_and_junit_keeps_names_as_text(project):
    report = project.folder / "out" / "junit.xml"
    done = project.run("test", "--junit", report)
    assert done.exit_code == 1
    shown = ODD.replace("\x07", "\\x07")
    assert f"failed  {shown}  alert-tests/t.yml:" in done.stdout
    suite = ElementTree.parse(report).find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert [(case.get("name"), case.findtext("failure")) for case in suite] == [
        ("late raw pages", None),
        (shown, "did not expect a P1 page to data for raw"),
    ]


def test_names_choose_tests(project):
    assert project.run("test", "Late raw").exit_code == 0
    with pytest.raises(UsageError, match="no test's name contains 'early'"):
        project.run("test", "early")


def test_the_store_is_read_and_left_as_it_was_and_what_muffles_pages_is_ignored(project):
    store = project.folder / "sentinel.db"
    project.settings(shadow=True)
    project.run("replay", project.save_events(), "--db", f"sqlite:///{store}")
    project.run("silence", "add", "*", "--for", "30d", "--reason", "a move", "--by", "ops")

    def contents():
        with closing(sqlite3.connect(store)) as connection:
            return list(connection.iterdump())

    before = contents()
    done = project.run("test", "late raw", "--json")
    assert done.exit_code == 0
    assert json.loads(done.stdout)["lineage"].startswith("the store")
    assert "shadow mode is on" in done.stderr
    assert "SIL-1 silences *" in done.stderr
    assert contents() == before


def test_given_events_need_no_store(project):
    project.settings(database="${UNSET_IN_TESTS}")
    assert project.run("test", "late raw", "--events", project.save_events()).exit_code == 0


def test_a_named_store_with_no_lineage_is_an_error_and_is_not_made(project):
    store = project.folder / "typo.db"
    with pytest.raises(UsageError, match="no lineage to test against"):
        project.run("test", "--db", f"sqlite:///{store}")
    assert not store.exists()


def test_every_mistake_is_reported_with_its_line(tmp_path):
    (tmp_path / "alert-tests").mkdir()
    (tmp_path / "alert-tests" / "t.yml").write_text(
        """tests:
  - name: a
    faults:
      - {dataset: raw, fault: lat}
      - {dataset: raw, fault: nulls}
      - {dataset: raw, fault: late, share: 5%}
    expect: nobody
  - {name: b, faults: [], expect: [{root: raw, taem: data}]}
  - {name: c, faults: {dataset: raw, fault: late}, expect: no page}
  - {name: c, faults: {dataset: raw, fault: late}, expect: no page}
"""
    )
    with pytest.raises(ProjectError) as raised:
        load_tested_project(tmp_path)
    wanted = [
        (4, "did you mean 'late'"),
        (5, "needs a `column`"),
        (6, "share goes only with"),
        (7, "expected `no page`"),
        (8, "faults: is empty"),
        (8, "did you mean 'team'"),
        (10, "given twice"),
    ]
    for problem, (line, words) in zip(raised.value.problems, wanted, strict=True):
        assert (problem.file, problem.line) == ("alert-tests/t.yml", line)
        assert words in problem.message
