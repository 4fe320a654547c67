"""The kinds of warehouse that the `site` fixture makes."""

import pytest

KINDS = ("sqlite", "duckdb", "postgres", "mariadb", "bigquery", "databricks", "trino", "snowflake")


def marked(kinds):
    live = ("trino", "snowflake")
    return [pytest.param(kind, marks=[pytest.mark.live] * (kind in live)) for kind in kinds]


def only(*kinds):
    return pytest.mark.parametrize("site", marked(kinds), indirect=True)


def all_but(*kinds):
    return only(*(kind for kind in KINDS if kind not in kinds))
