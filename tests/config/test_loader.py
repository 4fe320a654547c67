import json
import re
from datetime import time, timedelta
from pathlib import Path

import pytest

from lineage_sentinel.config.loader import ProjectError, load_project
from lineage_sentinel.model.names import Name

T = [Name("pg", "t")]
SECRET = "s3cr3t-Value"


def test_a_folder_without_files_gives_the_defaults(load, tmp_path):
    project = load(sentinel="", expectations="# none yet\ndatasets:\n")
    assert project.rules.document == {}
    assert project.database == f"sqlite:///{tmp_path}/sentinel.db"
    assert "no such folder" in str(load_project(tmp_path / "typo").warnings[0])


def test_the_reference_pages_examples_load(load):
    page = (Path(__file__).parents[2] / "docs/reference/project-files.md").read_text("utf-8")
    files = dict(re.findall(r"```yaml\n# (\S+)\n(.*?)```", page, re.DOTALL))
    url = f"https://example.com/{SECRET}"
    project = load(files, dict.fromkeys(re.findall(r"\$\{(\w+)\}", page), url))
    assert project.warnings == []
    assert project.rules.contract([Name("postgres://db:5432", "shop.public.payments")]).suite
    assert project.receivers["data-incidents"].url.get_secret_value() == url
    assert SECRET not in json.dumps(project.rules.document) + repr(project)


def test_yaml_guesses_no_types(load):
    project = load(
        expectations="datasets: [{name: no, owner: 007, freshness: {by: 10:30}, tests: no}]"
    )
    contract = project.rules.contract([Name("pg", "no")])
    assert (contract.owner, contract.freshness.by, contract.tests) == ("007", time(10, 30), False)


def test_a_number_keeps_its_comma_inside_braces(load):
    project = load(backfill="jobs: [{name: t, lookback: 1,5h, writes: full}]")
    assert project.rules.job(T).lookback == timedelta(minutes=90)


def test_anchors_subfolders_and_several_documents_are_read(load):
    text = """
        datasets:
          - &usual {name: a, owner: x, table: a}
          - {<<: *usual, name: t, table: t}
        ---
        datasets: [{name: t, partition_by: day}]
        """
    project = load({"expectations/sub/b.YAML": text, "expectations/.#b.yml": "{"})
    contract = project.rules.contract(T)
    assert (contract.owner, contract.table, contract.partition_by) == ("x", "t", "day")


def test_every_mistake_is_reported_at_once_with_its_line(mistakes):
    found = mistakes(
        sentinel="timezone: Asia/Kolkatta\nteams: {}\nbroker: ${BROKER}",
        expectations="""\
            datasets:
              - name: t
                ownr: a
                freshness:
                  max_age: 15
              - name: u
                name: v
                freshness:
            """,
        routing="""\
            receivers:
              pager: {type: pagerduty}
              chat: {type: slak}
            teams:
              a: {page: pagr, ticket: chat}
            """,
        backfill="job: []",
    )
    assert found == [
        "backfill/jobs.yml:1: unknown key 'job'; did you mean 'jobs'?",
        "expectations/a.yml:3: unknown key 'ownr'; did you mean 'owner'?",
        "expectations/a.yml:5: freshness.max_age: '15' has no unit: add s, m, h, d or w",
        "expectations/a.yml:7: 'name' is given twice: also on line 6",
        "expectations/a.yml:8: 'freshness' has no value",
        "routing/routing.yml:2: receivers.routing_key: is required",
        "routing/routing.yml:3: receiver 'chat' has the unknown type 'slak'; did you mean 'slack'?",
        "routing/routing.yml:5: unknown receiver 'pagr'; did you mean 'pager'?",
        "sentinel.yml:1: timezone: unknown time zone 'Asia/Kolkatta'; did you mean 'Asia/Kolkata'?",
        "sentinel.yml:2: 'teams' belongs in routing/",
        "sentinel.yml:3: not set in the environment: BROKER",
    ]


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("expectations", "datasets:\n  - name: *.raw", "starts with * in quotes"),
        ("expectations", "datasets:\n\t- name: t", "not tabs"),
        ("expectations", "datasets: &a [*a]", "holds itself"),
        ("expectations", "datasets: {name: t}", "expected a list"),
        ("expectations", "- name: t", "at the top of the file"),
        ("expectations", "datasets: [t]", "expected keys and values"),
        ("expectations", "datasets: [{name: t, freshness: {}}]", "exactly one of"),
        ("expectations", "datasets: [{name: t, freshness: {by: 7:00, warn_by: 9:00}}]", "earlier"),
        ("expectations", "datasets: [{name: t, freshness: {by: 7:00, grace: 1h}}]", "grace"),
        ("routing", "receivers: {a: {type: slack, url: ${URL}}}", "in quotes"),
        ("routing", "consumers: [&a {name: c, tier: T0, reads: t}, *a]", "given twice"),
        ("backfill", "jobs: [{name: t, run: {command: ./go now}}]", "expected a list"),
        ("backfill", "jobs: [{name: t, run: {}}]", "exactly one runner"),
        ("sentinel", "name:\xa0a\ntimezone: UTC", "no-break space"),
        ("sentinel", "```yaml\nname: a", "Markdown fence"),
        ("sentinel", "name: ${A:-b}", "no default"),
        ("sentinel", "name: a\x01", "control character"),
        ("sentinel", "aliases: {a: b}\nwarehouses: {a: x://1, b: x://2}", "two warehouses"),
    ],
)
def test_a_mistake_is_named_once(mistakes, file, text, cause):
    [found] = mistakes(**{file: text})
    assert cause in found


@pytest.mark.parametrize(
    "files",
    [
        {"sentinel": f"database: {SECRET}"},
        {"sentinel": f"warehouses:\n  pg://u:{SECRET}@h: pg://h"},
        {"sentinel": "warehouses: {pg: {url: pg://h, timeout: '${KEY}'}}"},
        {"sentinel": f"url: https://u:{SECRET}@h"},
        {"routing": f"receivers: {{a: {{type: slack, url: {SECRET}}}}}"},
        {"routing": f"receivers: {{a: {{type: pagerduty, routing_key:{SECRET}}}}}"},
        {"routing": f"receivers: {{a: {{type: pagerduty, routing_key: '{SECRET}}}}}"},
        {"routing": "teams: {a: {page: '${KEY}'}}"},
    ],
)
def test_no_mistake_shows_a_secret(mistakes, files):
    assert SECRET.lower() not in str(mistakes(environ={"KEY": SECRET}, **files)).lower()


def test_variables_fill_keys_too_but_not_runners(load):
    project = load(
        environ={"NS": "pg"},
        sentinel="warehouses:\n  ${NS}: pg://h",
        backfill="jobs: [{name: t, run: {command: [go, '${TOKEN}', '']}}]",
    )
    assert project.rules.warehouses == {"pg"}
    assert project.job(T).run.command == ("go", "${TOKEN}", "")
    assert project.rules.job(T).run is None


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("sqlite:///w.db", "sqlite:///{}/w.db"),
        ("sqlite:///file:w.db?uri=true", "sqlite:///file:{}/w.db?uri=true"),
        ("sqlite:///file:/w.db?uri=true", "sqlite:///file:/w.db?uri=true"),
        ("sqlite:////data/w.db", "sqlite:////data/w.db"),
        ("sqlite:///:memory:", "sqlite:///:memory:"),
    ],
)
def test_a_relative_sqlite_path_is_in_the_project(load, tmp_path, given, expected):
    project = load(sentinel=f"aliases: {{a: b}}\nwarehouses: {{a: '{given}'}}")
    assert project.warehouses["b"].url.get_secret_value() == expected.format(tmp_path)


@pytest.mark.parametrize("names", [("t", "t"), ("s.*", "s.*_raw"), ("*.a.*", "*.b.*")])
def test_a_tie_that_disagrees_is_an_error(mistakes, names):
    [found] = mistakes(
        {"expectations/b.yml": f"datasets: [{{name: '{names[1]}', owner: b}}]"},
        expectations=f"datasets: [{{name: '{names[0]}', owner: a}}]",
        routing="consumers: [{name: c, tier: T0, reads: x.a.b.y}]",
    )
    assert found.startswith("expectations/b.yml:1: owner: disagrees with expectations/a.yml:1")


def test_globs_that_share_no_known_name_do_not_tie(load):
    project = load(expectations="datasets: [{name: '*.a.*', owner: a}, {name: '*.b.*', owner: b}]")
    assert project.rules.contract([Name("pg", "x.b.y")]).owner == "b"


def test_an_owner_that_is_no_team_is_a_warning(load):
    project = load(expectations="datasets: [{name: t, owner: pay}]", routing="teams: {pays: {}}")
    assert [str(warning) for warning in project.warnings] == [
        "expectations/a.yml:1: owner 'pay' is no team under routing/; did you mean 'pays'?"
    ]


def test_one_mistake_in_an_entry_hides_no_other_and_no_warning(load):
    with pytest.raises(ProjectError) as caught:
        load(
            expectations="datasets: [{name: t, tabel: a, inform: pay, owner: pais}]",
            routing="teams: {pays: {}}",
        )
    hints = [one.message.rpartition(" ")[2] for one in caught.value.problems]
    assert sorted(hints) == ["'pays'?", "'table'?"]
    assert "owner 'pais'" in caught.value.warnings[0].message


def test_a_file_that_cannot_be_read_does_not_make_its_names_unknown(mistakes):
    [found] = mistakes(routing="teams:\n\ta: {}", sentinel="fallback_team: a")
    assert "not tabs" in found


def test_only_a_files_name_marks_an_entry_as_imported(mistakes):
    [found] = mistakes(backfill="jobs: [{name: t, imported: true}]")
    assert found.count("imported") == 1
    assert "unknown key" in found


def test_what_seems_meant_for_the_project_and_is_not_read_is_a_warning(load):
    strays = ["routing.yml", "sentinal.yml", "expectation/a.yml", "backfill/jobs.yml.txt"]
    others = ["sentinel.yaml", "sentinel.db", "dbt_project.yml", "great_expectations/a.yml"]
    assert [str(one) for one in load(dict.fromkeys(strays + others, "")).warnings] == [
        "backfill/jobs.yml.txt: is not read: take .txt off its name",
        "expectation: is not read: name it expectations/",
        "routing.yml: is not read: move it into routing/",
        "sentinal.yml: is not read: name it sentinel.yml",
    ]
