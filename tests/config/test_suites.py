import pytest

from lineage_sentinel.config.suites import read_suite
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.names import Name

NAMES_IT = "datasets: [{name: t, suite: s.yml}]"
SUITE = """\
name: s
expectations:
  - type: expect_column_values_to_be_in_set
    kwargs: {column: c, value_set: [NO, 10:30, 007, 2026-01-31, 1, "1", 1e3, 0.5, true, null]}
"""


def test_yaml_gives_the_types_that_json_would(tmp_path):
    (tmp_path / "s.yml").write_text(SUITE, encoding="utf-16")
    values = read_suite(tmp_path / "s.yml")["expectations"][0]["kwargs"]["value_set"]
    assert values == ["NO", "10:30", "007", "2026-01-31", 1, "1", 1000.0, 0.5, True, None]


def test_a_suite_lies_beside_its_contract(load):
    entries = "datasets: [{name: '*', suite: s.yml}, {name: u, suite: false}]"
    project = load(
        {
            "expectations/sub/a.yml": entries,
            "expectations/sub/s.yml": SUITE,
            "expectations/spare.yml": SUITE,
        }
    )
    assert project.rules.contract([Name("pg", "t")]).suite == "expectations/sub/s.yml"
    assert project.rules.contract([Name("pg", "u")]).suite is None
    assert [warning.file for warning in project.warnings] == ["expectations/spare.yml"]


@pytest.mark.parametrize(
    ("named", "file", "text", "cause"),
    [
        ("s.json", "s.json", '{"expectation_suite_name": "s", "expectations": []}', "0.18"),
        ("s.json", "s.json", '{\n"name": }', "line 2: not valid JSON"),
        ("s.json", "s.json", '{"name": "a", "name": "b"}', "given twice"),
        ("s.yml", "s.yml", "name: [", "not valid YAML"),
        ("s.yml", "s.yml", "name: s", "no list of `expectations`"),
        ("s.yml", "s.yml", "expectations: [{kwargs: {}}]", "expectation 1 has no `type`"),
        ("order.json", "orders.json", "{}", "did you mean 'orders.json'"),
    ],
)
def test_a_bad_suite_is_reported_once_at_its_entry(mistakes, named, file, text, cause):
    [found] = mistakes(
        {f"expectations/{file}": text}, expectations=f"datasets: [{{name: t, suite: {named}}}]"
    )
    assert found.startswith("expectations/a.yml:1: ")
    assert cause in found


@pytest.mark.parametrize("name", ["s.json", "s.yml"])
def test_a_suite_in_a_legacy_encoding_is_refused(tmp_path, name):
    (tmp_path / name).write_text('{"expectations": [],\n"name": "caf\u00e9"}', "cp1252")
    with pytest.raises(UsageError, match="line 2 is not UTF-8"):
        read_suite(tmp_path / name)


def test_a_number_may_have_its_thousands_marked(tmp_path):
    (tmp_path / "s.yml").write_text("expectations: [{type: t, kwargs: {min_value: 1,000}}]")
    assert read_suite(tmp_path / "s.yml")["expectations"][0]["kwargs"] == {"min_value": 1000}


def test_every_mistake_in_a_suite_has_its_line(mistakes):
    suite = """\
        expectations:
          - {type: t, kwarg: {}}
          - {type: t, kwargs: {mostly: 99%}, severity: warn}
        """
    found = mistakes({"expectations/s.yml": suite}, expectations=NAMES_IT)
    assert [one.partition("s.yml: ")[2] for one in found] == [
        "line 2: expectation 1 has the unknown key 'kwarg'; did you mean 'kwargs'?",
        "line 3: expectation 2 has the unknown severity 'warn'; did you mean 'warning'?",
        "line 3: expectation 2 needs `mostly` as a number from 0 to 1, as in 0.99",
    ]


def test_a_misspelled_expectation_is_a_warning(load):
    known = "{type: unexpected_rows_expectation, kwargs: {unexpected_rows_query: select 1}}"
    suite = f"expectations: [{{type: expect_colum_to_exist}}, {known}]"
    [warning] = load({"expectations/s.yml": suite}, expectations=NAMES_IT).warnings
    assert warning.message.endswith("did you mean 'expect_column_to_exist'?")


@pytest.mark.parametrize(
    ("kind", "kwargs", "said"),
    [
        ("column_values_to_be_null", "column: c, mostley: 1", "did you mean 'mostly'?"),
        ("column_values_to_be_in_set", "column: c", "it needs `value_set`"),
        ("column_values_to_match_regex", "column: c", "it needs `regex`"),
        ("column_values_to_be_null", "column: c, severity: mild", "severity 'mild' is unknown"),
        ("column_values_to_be_null", "column: c, severity: INFO", "two severities: warning counts"),
        ("column_values_to_be_null", "column: c, row_condition: 'col(\"n\") > 1,5'", "`1,5`"),
        ("column_to_exist", "column: c, row_condition: 'col(\"n\") > 1'", "no row_condition"),
        ("column_mean_to_be_between", "column: c", "so it checks nothing"),
        ("table_row_count_to_equal", "value: {$PARAMETER: rows}", "`suite_parameters` has no rows"),
        ("query_results_to_match_comparison", "", "needs a second data source"),
    ],
)
def test_an_expectation_that_cannot_do_what_it_says_is_a_warning(load, kind, kwargs, said):
    suite = f"expectations: [{{type: expect_{kind}, severity: WARNING, kwargs: {{{kwargs}}}}}]"
    [warning] = load({"expectations/s.yml": suite}, expectations=NAMES_IT).warnings
    assert "expectation 1" in warning.message
    assert said in warning.message
