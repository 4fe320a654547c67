"""Which expectations on files are for pandas, and which for DuckDB."""

import re

from lineage_sentinel.config.expectations import Expectation

_IN_PYTHON_ONLY = re.compile(r"\\[wWbBsS]")  # in DuckDB's patterns these know only ASCII
NEEDS_SQL = re.compile("query|unexpected_rows|other_table|like_pattern")


def needs_pandas(expectation: Expectation) -> bool:
    """Whether DuckDB would give another verdict. Where it would give an error, that is seen."""
    arguments = expectation.arguments
    patterns = [arguments.get("regex"), *_listed(arguments.get("regex_list"))]
    types = [arguments.get("type_"), *_listed(arguments.get("type_list"))]
    return not NEEDS_SQL.search(expectation.type) and (
        arguments.get("condition_parser") == "pandas"
        or "quantile" in expectation.type
        or any(isinstance(text, str) and _IN_PYTHON_ONLY.search(text) for text in patterns)
        or any(name is not None and not str(name).isupper() for name in types)
    )


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]
