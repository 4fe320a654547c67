"""Each edit is pasted into real files as it is shown, and the project is loaded again."""

import pytest

from lineage_sentinel.config.loader import load_project
from lineage_sentinel.model.commands import AnswerReview
from lineage_sentinel.model.names import Name
from lineage_sentinel.reports.coverage import coverage_report
from lineage_sentinel.reports.report import Code
from lineage_sentinel.reports.review import edits_after_answer, review_report
from tests.reports.pasting import paste, write_project
from tests.support.world import NAMESPACE, at, name, project

NULLS = "{columns: {email: 1%, city: 1%, zip: 1%}}"
CHECKS = f"null_rate: {NULLS}, volume: {{expected: 100}}"
GOOD = {"email": 1, "city": 1, "zip": 1}
BLOCK = f"""\
# Ours.
datasets:
  - name: orders  # keep this
    namespace: {NAMESPACE}
    severity:
      freshness: P3
    null_rate:
      columns:
        email: 1%
        city: 1%
        zip: 1%

    volume: {{expected: 100}}
    first_step: |
      Look at the export.

  # And this.
  - name: users
    volume: true
"""
LAYOUTS = {
    "its own entry": {"a.yml": BLOCK},
    "Windows line ends": {"a.yml": BLOCK.replace("\n", "\r\n")},
    "a glob": {"a.yml": f"datasets:\n- {{name: '*', severity: {{freshness: P3}}, {CHECKS}}}"},
    "one line": {"a.yml": f"datasets: [{{name: 'ö*'}}, {{name: orders, {CHECKS}}}, {{name: x}}]"},
    "a glob on one line": {"a.yml": f"datasets: [{{name: 'o*', {CHECKS}}}, {{name: x}}]\n"},
    "two files that agree": {
        "a.yml": f"datasets:\n- name: orders\n  null_rate: {NULLS}\n",
        "b.yml": f"datasets:\n- {{name: x}}\n---\ndatasets:\n-\n  {{name: orders, {CHECKS}}}\n",
    },
    "an imported file": {"dbt.imported.yml": f"datasets:\n- {{name: orders, {CHECKS}}}\n"},
    "an anchor": {
        "a.yml": f"datasets:\n- &usual {{name: x, {CHECKS}}}\n- <<: *usual\n  name: orders\n"
    },
}


def alerted(world, folder, files, decision):
    """`orders` pages for `email`, for `city` and for its rows."""
    platform = world(write_project(folder, project(reads=["orders"]), files))
    faults = ((100, GOOD | {"email": 40}), (100, GOOD | {"city": 40}), (10, dict.fromkeys(GOOD, 0)))
    for number, (rows, nulls) in enumerate(faults):
        platform.run("orders", start=at(2 * number, "01:00"), rows=rows, nulls=nulls)
        platform.run("orders", rows=100, nulls=GOOD)
    for number in (1, 2, 3):
        assert platform.command(AnswerReview("me", f"INC-{number}", decision=decision)).done
    return platform


def pasted(platform, report):
    edits = [one for one in report.blocks if isinstance(one, Code) and one.language == "yaml"]
    assert len({edit.title for edit in edits}) == len(edits) > 0
    for edit in edits:
        paste(platform.folder, edit.title, edit.text)
    rules = load_project(platform.folder).rules
    platform.load(rules.document)
    return rules


@pytest.mark.parametrize("decision", ["downgrade", "delete"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_several_decisions_about_one_table_all_hold(world, tmp_path, layout, decision):
    platform = alerted(world, tmp_path, LAYOUTS[layout], decision)
    before, report = platform.project.rules, review_report(platform.view)
    assert edits_after_answer(platform.view, "INC-3")["edits"] == report.document["edits"]

    rules = pasted(platform, report)

    contract = rules.contract([name("orders")])
    if decision == "delete":
        assert (list(contract.null_rate.columns), contract.volume) == (["zip"], None)
    else:
        lowered = {"outcome": "P2", "volume": "P2"}
        assert contract.severity == before.contract([name("orders")]).severity | lowered
    for other in ("users", "x", "offers"):
        assert rules.contract([name(other)]) == before.contract([name(other)])
    assert review_report(platform.view).document["edits"] == []


def test_comments_stay(world, tmp_path):
    platform = alerted(world, tmp_path, {"a.yml": BLOCK}, "downgrade")

    pasted(platform, review_report(platform.view))

    lowered = "severity: {freshness: P3, outcome: P2, volume: P2}"
    expected = BLOCK.replace("severity:\n      freshness: P3", lowered)
    assert (tmp_path / "expectations/a.yml").read_text() == expected


def test_a_namesake_keeps_the_entry_that_it_shares(world, tmp_path):
    platform = alerted(world, tmp_path, LAYOUTS["one line"], "delete")
    platform.run(staging := Name("postgres://staging:5432", "orders"))

    rules = pasted(platform, review_report(platform.view))

    assert rules.contract([staging]).volume
    assert not rules.contract([name("orders")]).volume


def test_a_check_that_a_monitor_brings_is_switched_off_on_that_table_alone(world, tmp_path):
    files = {"a.yml": "datasets:\n  - name: '*'\n    monitor: light\n"}
    platform = world(write_project(tmp_path, project(reads=["orders"]), files))
    for number in range(16):
        platform.run("orders", start=at(number, "01:00"), rows=0 if number == 15 else 1000)
    platform.wait(minutes=5)
    platform.command(AnswerReview("me", "INC-1", decision="delete"))

    rules = pasted(platform, review_report(platform.view))

    assert [bool(rules.contract([name(one)]).volume) for one in ("orders", "x")] == [False, True]


def test_an_entry_that_others_inherit_from_is_left_to_a_person(world, tmp_path):
    text = f"datasets:\n- &usual {{name: orders, {CHECKS}}}\n- {{<<: *usual, name: x}}\n"

    (edit,) = edits_after_answer(alerted(world, tmp_path, {"a.yml": text}, "delete").view, "1")[
        "edits"
    ]

    assert edit["changes"] == []
    assert "volume: false" in edit["note"]


def test_what_coverage_proposes_replaces_a_removal_that_would_clash(world, tmp_path):
    text = f"datasets:\n- name: orders\n  namespace: {NAMESPACE}\n  volume: false\n"
    platform = world(write_project(tmp_path, project(reads=["orders"]), {"a.yml": text}))
    platform.run("orders", rows=100)

    assert pasted(platform, coverage_report(platform.view)).contract([name("orders")]).volume
