"""Each table's entry: its owner, and the checks that dbt declares but does not run."""

from lineage_sentinel.events.names import owner_name
from lineage_sentinel.onboarding.dbt.draft import Draft, Entry, is_text, qualified
from lineage_sentinel.onboarding.dbt.keys import Keys
from lineage_sentinel.onboarding.dbt.manifest import Manifest, Relation, Source

_TWO_NAMES = (
    "an ephemeral model reads it by its identifier, and its tests go by its name, so they will "
    "not page for that model's readers: make the model a view"
)


def add_datasets(manifest: Manifest, names: dict[str, str], draft: Draft) -> None:
    keys = Keys(manifest, names, draft)
    entries = {
        node.unique_id: _owner(node, draft) | keys.checks(node)
        for node in manifest.built
        if node.unique_id in names
    }
    ephemeral = (one for one in manifest.of_kind("model") if one.config.materialized == "ephemeral")
    inlined = {key for one in ephemeral for key in one.depends_on.nodes}
    # A source that is also a model comes second, so that the model's owner stands.
    for key in sorted(manifest.sources.keys() & names.keys()):
        entries[key] = _source(manifest.sources[key], draft)
        if key in inlined and "table" in entries[key]:
            draft.skip("lineage", manifest.sources[key], _TWO_NAMES)
    draft.datasets += [{"name": names[key], **entry} for key, entry in entries.items() if entry]


def _source(source: Source, draft: Draft) -> Entry:
    table = qualified(source, source.identifier or source.name)
    is_renamed = table != qualified(source, source.name) and is_text(table)
    return _owner(source, draft) | ({"table": table} if is_renamed else {})


def _owner(relation: Relation, draft: Draft) -> Entry:
    stated = relation.stated("owner") or relation.config.group
    if not stated:
        return {}
    owner = owner_name(stated[0] if isinstance(stated, list) else stated)
    if not is_text(owner):
        draft.skip("owner", relation, "it is not a plain name")
        return {}
    return {"owner": owner}
