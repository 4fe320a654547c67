import json
import re
from functools import cache
from pathlib import Path

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from tests.config.published.schema import SCHEMA, build_schema
from tests.config.published.tables import PAGE, with_tables
from tests.config.test_as_typed import CLEAN

ROOT = Path(__file__).parents[2]
STALE = "run `python -m tests.config.published`"
FOLDERS = ("expectations", "routing", "backfill", "alert-tests")
PUBLISHED = json.loads(SCHEMA.read_text("utf-8"))


def as_an_editor_reads(text):
    """YAML 1.2, in which a date is text."""
    return json.loads(json.dumps(YAML(typ="safe", pure=True).load(text), default=str))


def flagged(document):
    return [error.message for error in Draft7Validator(PUBLISHED).iter_errors(document)]


@cache
def manual():
    return "\n".join(
        page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    )


def project_blocks():
    """A block is the project's unless its first line names another program's file, or a suite."""
    dataset_keys = PUBLISHED["definitions"]["DatasetEntry"]["properties"].keys()
    for block in re.findall(r"```yaml\n(.*?)```", manual(), re.DOTALL):
        named = re.match(r"\s*# (\S+\.ya?ml)\b", block)
        if named and not re.search(rf"sentinel\.yml|({'|'.join(FOLDERS)})/", named[1]):
            continue
        document = as_an_editor_reads(block) or {}
        if not named and document and document.keys() <= dataset_keys:
            document = {"datasets": [{"name": "t", **document}]}
        if "expectations" not in document:
            yield document


def test_the_committed_schema_is_current():
    Draft7Validator.check_schema(PUBLISHED)
    assert json.loads(json.dumps(build_schema())) == PUBLISHED, STALE


def test_the_manuals_key_tables_are_current():
    page = PAGE.read_text("utf-8")
    assert with_tables(page) == page, STALE


def test_the_manual_names_every_key():
    definitions = PUBLISHED["definitions"].values()
    kinds = [kind for definition in definitions for kind in definition.get("anyOf", [definition])]
    keys = {key for kind in [PUBLISHED, *kinds] for key in kind.get("properties", ())}
    assert [key for key in keys if not re.search(rf"[`.]{key}`|\b{key}:", manual())] == []


def test_the_example_project_passes():
    files = [
        ROOT / "sentinel.yml",
        *(file for name in FOLDERS for file in ROOT.glob(f"{name}/*.yml")),
    ]
    assert len(files) > len(FOLDERS)
    for file in files:
        assert flagged(as_an_editor_reads(file.read_text("utf-8"))) == [], file


def test_every_project_block_in_the_manual_passes():
    blocks = list(project_blocks())
    assert len(blocks) > 25
    assert [message for block in blocks for message in flagged(block)] == []


@pytest.mark.parametrize(
    "text",
    [
        "",
        "datasets:",
        CLEAN,
        "datasets: [{name: 2024, volume: {warn: 15 %, critical: '${N}', expected: '1,000'}}]",
        "datasets: [{name: no, freshness: {max_age: 90 min}, volume: false, owner: false}]",
        "datasets: [{name: t, volume: true, null_rate: true, duplicates: a, drift: [a, b]}]",
        "datasets: [{name: t, references: {column: a, to: b}, severity: {Volume: p1}, tests: no}]",
        "consumers: [{name: c, tier: t0, reads: a}, {name: d, tier: '${N}', reads: [a, b]}]",
        "jobs: [{name: t, window: Previous Day, run: {dbt: {vars: {a: [1, {b: true}]}}}}]",
        "receivers: {a: {type: PagerDuty, routing_key: 123}}",
        "{shadow: 2026-12-25, holidays: 2026-12-25, digest_at: 9:30 pm, runbooks: x}",
        "retention: {events: 8 weeks, history: forever}",
    ],
)
def test_what_the_loader_takes_is_not_flagged(load, text):
    assert flagged(as_an_editor_reads(text)) == []
    homes = {"d": "expectations", "c": "routing", "j": "backfill"}
    home = "routing" if text.startswith("receivers") else homes.get(text[:1], "sentinel")
    load(environ={"N": "T1" if home == "routing" else "50%"}, **{home: text})


@pytest.mark.parametrize(
    "text",
    [
        "dataset: []",
        "datasets: [{name: t, ownr: a}]",
        "datasets: [{name: t, imported: true}]",
        "datasets: [{owner: a}]",
        "datasets: [{name: t, volume: }]",
        "datasets: [{name: t, volume: {warn: 15}}]",
        "datasets: [{name: t, volume: {wran: 15%}}]",
        "datasets: [{name: t, freshness: {max_age: 15}}]",
        "datasets: [{name: t, severity: {volum: P1}}]",
        "consumers: [{name: c, tier: T9, reads: a}]",
        "receivers: {a: {type: slack, routing_key: k}}",
        "receivers: {a: {}}",
        "jobs: [{name: t, run: {command: ./go now}}]",
        "tests: [{name: t, faults: {dataset: a, fault: lat}, expect: no page}]",
    ],
)
def test_a_mistake_is_flagged(text):
    assert flagged(as_an_editor_reads(text))
