"""What the manifest knows and events leave out: edges, and which table a test of two judges.

dbt-ol names no seed among a model's inputs, and nothing that lies behind an ephemeral model.
"""

from collections import defaultdict
from collections.abc import Iterator

from lineage_sentinel.onboarding.dbt.draft import Entry, ImportDraft, tables_behind
from lineage_sentinel.onboarding.dbt.manifest import Node, Relation
from lineage_sentinel.onboarding.imported_files import is_text


def lineage_entries(draft: ImportDraft) -> Iterator[tuple[str, Entry]]:
    """By unique id."""
    names = draft.names
    for node in draft.manifest.built:
        name = names.get(node.unique_id)
        inputs = [table for table in tables_behind(node, draft) if table != name]
        if name and inputs:
            yield node.unique_id, {"inputs": inputs}
    tests: dict[str, dict[str, str]] = defaultdict(dict)
    for test in draft.manifest.of_kind("test"):
        judged = _judged(test, draft)
        others = [key for key in test.depends_on.nodes if key != judged and key in names]
        if judged in names and len(others) == 1 and is_text(test.name):
            tests[judged][test.name] = names[others[0]]
    for key, own in tests.items():
        yield key, {"own_tests": own}


def unused(draft: ImportDraft) -> list[Relation]:
    """The sources and seeds that no event and no imported edge will name."""
    manifest = draft.manifest
    read = {table for node in manifest.built for table in tables_behind(node, draft)}
    tested = {key for test in manifest.of_kind("test") for key in test.depends_on.nodes}
    sources = [source for key, source in manifest.sources.items() if key not in tested]
    tables = (*sources, *manifest.of_kind("seed"))
    return [table for table in tables if draft.names.get(table.unique_id) not in read]


def _judged(test: Node, draft: ImportDraft) -> str:
    """dbt attaches a test to a model. On a source, only its `model` argument tells."""
    if test.attached_node or test.test_metadata is None:
        return test.attached_node or ""
    subject = str(test.test_metadata.kwargs.get("model"))
    sources = (draft.manifest.sources.get(key) for key in test.depends_on.nodes)
    for source in filter(None, sources):
        if f"source('{source.source_name}', '{source.name}')" in subject:
            return source.unique_id
    return ""
