"""We lean on parts of Great Expectations that it does not promise to keep."""

import ast
import inspect
from pathlib import Path

import great_expectations as gx
import msgspec
from great_expectations.execution_engine import SqlAlchemyExecutionEngine
from great_expectations.expectations import registry

import lineage_sentinel
from lineage_sentinel.config.gx_catalogue import known_types, signature_of
from lineage_sentinel.warehouse.gx.internals import SqlEngine
from lineage_sentinel.warehouse.screening import RULES

TRIED = "1.25"


def test_this_version_has_been_tried():
    assert gx.__version__.startswith(f"{TRIED}."), (
        f"Great Expectations is now {gx.__version__}. Read its changes against"
        " warehouse/gx/internals.py, run tests/warehouse with SCREENING_SEEDS=200, and set TRIED."
    )


def test_each_method_that_we_replace_is_still_there():
    ours = {name for name, member in vars(SqlEngine).items() if inspect.isfunction(member)}
    public = {name for name in ours if not name.startswith("_")}
    assert public - set(dir(SqlAlchemyExecutionEngine)) == {"load"}


def test_its_files_say_what_its_code_does():
    for kind in registry.list_registered_expectation_implementations():
        fields = registry.get_expectation_impl(kind).__fields__
        assert kind in known_types()
        if signature := signature_of(kind):
            assert signature.arguments - {"library_metadata"} == fields.keys() - {
                "library_metadata"
            }
            assert signature.required == {name for name in fields if fields[name].required}
    assert signature_of("expect_table_row_count_to_equal").whole_numbers == {"value"}


def test_screening_needs_and_takes_only_the_arguments_that_gx_does():
    for kind, rule in RULES.items():
        fields, signature = msgspec.structs.fields(rule), signature_of(kind)
        assert {field.name for field in fields} <= signature.arguments, kind
        assert {field.name for field in fields if field.required} >= signature.required, kind


def test_only_one_module_imports_it():
    def imports_gx(path):
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        names = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
        names += [node.name for node in nodes if isinstance(node, ast.alias)]
        return any(name.startswith("great_expectations") for name in names)

    package = Path(lineage_sentinel.__file__).parent
    paths = (path for path in package.rglob("*.py") if b"great_expectations" in path.read_bytes())
    assert [path.name for path in paths if imports_gx(path)] == ["internals.py"]
