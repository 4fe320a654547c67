"""Files as people save and type them give what clean ones give, or a message with the cause."""

import pytest

from lineage_sentinel.model.names import Name

CLEAN = """\
datasets:
  - name: "no"
    freshness: {by: "10:30"}
    volume: {warn: 15%, expected: 1000}
    null_rate: {columns: {a: learned}}
    rules: [{name: r, expression: x, min: 0.5, max: 1000}]
    severity: {volume: P1}
  - name: t
    freshness: {max_age: 1h30m}
    volume: {warn: 15%, expected: 1000}
"""
TYPED = """\

datasets:

- name: no
  freshness: {by: 10:30}
  volume: &usual {warn: 15 %, expected: 1,000}
  null_rate: {columns: {a: Learned}}
  rules: {name: r, expression: x, min: 0,5, max: 1,000}
  severity: {Volume: p1}

- name: t
  freshness: {max_age: 90 min}
  volume: *usual
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_typed_and_saved_gives_the_clean_result(load, encoding):
    clean = load(expectations=CLEAN).rules.document
    assert load(expectations=TYPED.replace("\n", "\r\n").encode(encoding)).rules.document == clean


@pytest.mark.parametrize(
    ("encoding", "line"), [("cp1252", 2), ("utf-16-le", 1), ("utf-16-be", 1), ("utf-32", 1)]
)
def test_an_encoding_that_is_not_marked_as_utf_8_or_16_is_not_guessed(mistakes, encoding, line):
    [found] = mistakes(sentinel="timezone: UTC\nname: caf\u00e9\n".encode(encoding))
    assert found.startswith(f"sentinel.yml:{line}: ")
    assert "is not UTF-8" in found


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("volume: {warn: 15}", "'15' is ambiguous: write its unit"),
        ("null_rate: {columns: {a: 15}}", "'15' is ambiguous: write its unit"),
        ("null_rate: {columns: {a: 150%}}", "at most 100%"),
        ("null_rate: yes", "write true or false, or [yes] for a column"),
        ("volume: off", "write true or false"),
        ("duplicates: a, b", "write [a, b] for several"),
        ("duplicates:\n    -a\n    -b", "put a space after each -"),
        ("rules: {name: r, expression: x, min: 95%}", "write a plain number"),
        ("rules: {name: r, expression: x, min: 0,125}", "is not a number"),
        ("hold_on: warm", "did you mean 'warn'?"),
        ("holidays: 2026-02-30", "no such date"),
        ("table: \u201corders\u201d", "straight quotes"),
        ("table: orders\u200b", "invisible character"),
    ],
)
def test_what_could_be_misread_is_named_with_its_line(mistakes, line, cause):
    [found] = mistakes(expectations=f"datasets:\n- name: t\n  {line}")
    assert found.startswith("expectations/a.yml:3: ")
    assert cause in found


def test_a_list_says_that_an_odd_name_is_meant(load):
    project = load(expectations='datasets: [{name: t, duplicates: [no, "a, b", -c]}]')
    assert project.rules.contract([Name("pg", "t")]).duplicates.key == ("no", "a, b", "-c")


@pytest.mark.parametrize("zone", ["EST", "ist", "CEST", "UTC+2", "+05:30"])
def test_a_zone_is_named_by_a_city(mistakes, zone):
    assert "name the zone by a city" in mistakes(sentinel=f"timezone: {zone}")[0]


def test_other_tools_habits_are_read(load):
    project = load(sentinel="shadow: no\nkafka:\n  servers: a:9092, b:9092\n  topic: t")
    assert (project.rules.shadow, project.kafka.servers) == (False, ("a:9092", "b:9092"))
