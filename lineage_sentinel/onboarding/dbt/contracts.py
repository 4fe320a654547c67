"""Each table's entry: its owner, and the checks that dbt declares but does not run."""

import re
from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from lineage_sentinel.config.problems import did_you_mean
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.events.names import owner_name
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.onboarding.dbt.draft import Entry, ImportDraft
from lineage_sentinel.onboarding.dbt.lineage import lineage_entries, unused
from lineage_sentinel.onboarding.dbt.manifest import Age, Constraint, DbtSource, Node, Relation
from lineage_sentinel.onboarding.imported_files import is_text

_TESTED = "a dbt test checks it, and its result comes with the events"
_KEY_TESTS = ("unique", "unique_combination_of_columns", "expect_compound_columns_to_be_unique")
_COLUMN_ARGUMENTS = ("column_name", "combination_of_columns", "column_list")
_MERGES_BY_DEFAULT = ("snowflake", "bigquery", "databricks")
_CALL = re.compile(r"\s*(ref|source)\(([^=]*)\)\s*")
_MINUTES = {"minute": 1, "hour": 60, "day": 1440}
_LONGEST = 3650 * _MINUTES["day"]
# Any other adapter's namespaces start with its own name.
_SCHEMES = {
    "athena": "awsathena",
    "fabric": "fabric-warehouse",
    "glue": "arn",
    "sqlserver": "mssql",
    "watsonx_presto": "presto",
}


def add_datasets(draft: ImportDraft) -> None:
    manifest, names, keys = draft.manifest, draft.names, Keys(draft)
    named = (node for node in manifest.built if node.unique_id in names)
    entries = {node.unique_id: _owner(node, draft) | keys.checks(node) for node in named}
    # A source that is also a model comes second, so that the model's owner stands.
    for key in sorted(manifest.sources.keys() & names.keys()):
        source = manifest.sources[key]
        entries[key] = _owner(source, draft)
        if source.loader and is_text(source.loader):
            entries[key]["loader"] = source.loader
        table = source.qualified(source.identifier or source.name)
        if table != source.qualified(source.name) and is_text(table):
            entries[key]["table"] = table
    for key, entry in lineage_entries(draft):
        entries[key] = entries.get(key, {}) | entry
    for relation in unused(draft):
        if entries.pop(relation.unique_id, None):
            draft.skip("dataset", relation, "no model or test reads it, so no event will name it")
    draft.datasets += [{"name": names[key], **entry} for key, entry in entries.items() if entry]


def _owner(relation: Relation, draft: ImportDraft) -> Entry:
    stated = relation.stated("owner") or relation.config.group
    if not stated:
        return {}
    owner = owner_name(stated[0] if isinstance(stated, list) else stated)
    if not is_text(owner):
        draft.skip("owner", relation, "it is not a plain name")
        return {}
    return {"owner": owner}


def is_column(name: str | None) -> bool:
    """dbt takes any SQL where it asks for a column."""
    return re.fullmatch(r"[^\W\d]\w*", name or "") is not None


class Keys:
    def __init__(self, draft: ImportDraft) -> None:
        self._draft, self._manifest = draft, draft.manifest
        self._built = draft.manifest.built
        self._unique: dict[str, list[set[str]]] = defaultdict(list)
        self._related: dict[str, list[set[str]]] = defaultdict(list)
        for test in draft.manifest.of_kind("test"):
            self._note(test)

    def checks(self, node: Node) -> Entry:
        checks = {"duplicates": self._duplicates(node), "references": self._references(node)}
        return {name: check for name, check in checks.items() if check}

    def _note(self, test: Node) -> None:
        if (generic := test.test_metadata) is None:
            return
        if generic.name in _KEY_TESTS:
            what, tested = "key", self._unique
        elif generic.name in ("relationships", "relationships_where"):
            what, tested = "relationship", self._related
        else:
            return
        given: object = next(filter(None, map(generic.kwargs.get, _COLUMN_ARGUMENTS)), [])
        columns = _folded(given if isinstance(given, list) else [given])
        tested[test.attached_node or ""].append(columns)
        self._draft.skip(what, test, _TESTED)

    def _duplicates(self, node: Node) -> Entry | None:
        declared = _constraints(node, "primary_key") + _constraints(node, "unique")
        key = next((rule.columns for rule in declared if rule.columns), None)
        key = key or self._merge_key(node)
        if not key or any(tested <= _folded(key) for tested in self._unique[node.unique_id]):
            return None
        if not all(map(is_column, key)):
            self._draft.skip("key", node, "it is an expression, not plain columns")
            return None
        return {"key": key}

    def _merge_key(self, node: Node) -> list[str] | None:
        config = node.config
        if config.materialized != "incremental" or not config.unique_key:
            return None
        key = [config.unique_key] if isinstance(config.unique_key, str) else config.unique_key
        by_default = self._manifest.metadata.adapter_type in _MERGES_BY_DEFAULT
        if (config.incremental_strategy or ("merge" if by_default else None)) == "merge":
            return key
        if not self._unique[node.unique_id]:
            reason = "a unique_key may repeat, as a day does, unless the strategy is merge"
            self._draft.skip("key", node, reason)
        return None

    def _references(self, node: Node) -> list[Entry]:
        found: dict[tuple[str, str], Entry] = {}
        for rule in _constraints(node, "foreign_key"):
            columns, keys = rule.columns or [], rule.to_columns or rule.columns or []
            if _folded(columns) in self._related[node.unique_id]:
                continue
            if len(columns) != 1 or len(keys) != 1 or not all(map(is_column, columns + keys)):
                self._draft.skip("relationship", node, "its key is not one plain column")
            elif (parent := self._parent(rule.to or "")) is None:
                reason = "its `to` does not name one model or source"
                self._draft.skip("relationship", node, reason)
            else:
                found[columns[0], parent] = {"column": columns[0], "to": parent, "key": keys[0]}
        return list(found.values())

    def _parent(self, to: str) -> str | None:
        """`dbt parse` leaves `ref('orders')` as written, and a build puts the table there."""
        built, sources = self._built, self._manifest.sources.values()
        call = _CALL.fullmatch(to)
        words = re.findall(r"[\w.-]+", call[2]) if call else []
        found: list[Relation]
        if call is None:
            found = [table for table in (*built, *sources) if table.relation_name == to]
        elif call[1] == "source":
            found = [source for source in sources if [source.source_name, source.name] == words]
        else:
            latest = (node for node in built if node.version == node.latest_version)
            found = [n for n in latest if words in ([n.name], n.unique_id.split(".")[1:3])]
        names = {self._draft.names.get(table.unique_id) for table in found}
        return names.pop() if len(names) == 1 else None


def _constraints(node: Node, kind: str) -> list[Constraint]:
    """The model's constraints of one kind, and then its columns'."""
    found = list(node.constraints or ())
    for column in node.columns.values():
        found += [replace(rule, columns=[column.name]) for rule in column.constraints or ()]
    return [rule for rule in found if rule.type == kind]


def _folded(columns: Sequence[object]) -> set[str]:
    return {str(column).strip('"`').casefold() for column in columns}


def warehouses_for(draft: ImportDraft, rules: Rules, chosen: str | None) -> list[str]:
    """The namespaces of the project's warehouses that could be the one that dbt builds in."""
    if chosen is not None:
        namespace = rules.aliases.get(chosen, chosen)
        if namespace not in rules.warehouses:
            hint = did_you_mean(namespace, rules.warehouses)
            raise UsageError(f"--namespace is not one of the `warehouses` in sentinel.yml{hint}")
        return [namespace]
    adapter = draft.manifest.metadata.adapter_type or ""
    spellings = {name: name for name in rules.warehouses} | rules.aliases
    scheme = _SCHEMES.get(adapter, adapter)
    found = {name for given, name in spellings.items() if given.partition(":")[0] == scheme}
    return sorted(found & rules.warehouses)


def add_freshness(draft: ImportDraft, warehouses: list[str]) -> None:
    for key in sorted(draft.manifest.sources.keys() & draft.names.keys()):
        source = draft.manifest.sources[key]
        promise = source.freshness
        if promise is None or not (_minutes(promise.error_after) or _minutes(promise.warn_after)):
            continue
        age = _minutes(promise.error_after)
        if reason := _obstacle(source, age, promise.filter, warehouses):
            draft.skip("freshness", source, reason)
            continue
        freshness = {"max_age": _duration(age), "column": source.loaded_at_field}
        freshness["check_every"] = _duration(min(max(age // 4, 1), 60))
        # In any other namespace, such as a developer's, nothing would ever show it fresh.
        entry = {"name": draft.names[key], "namespace": warehouses[0], "freshness": freshness}
        draft.datasets.append(entry)


def _obstacle(source: DbtSource, age: int, where: str | None, warehouses: list[str]) -> str | None:
    if not age:
        return "it has only a warn_after, and a missed deadline here is a breach"
    if not is_column(source.loaded_at_field):
        return "its loaded_at_field is missing, or is not a plain column"
    if where:
        return "it has a filter, and the whole table would be read without it"
    if not is_text(source.qualified(source.identifier or source.name)):
        return "its identifier is not a plain name"
    if not warehouses:
        return "no event reports it: add dbt's warehouse to sentinel.yml, and import again"
    if len(warehouses) > 1:
        return f"say with --namespace which warehouse is dbt's: {', '.join(warehouses)}"
    return None


def _minutes(age: Age | None) -> int:
    minutes = (age.count or 0) * _MINUTES.get(age.period or "", 0) if age else 0
    return min(max(minutes, 0), _LONGEST)


def _duration(minutes: int) -> str:
    return f"{minutes}m" if minutes % 60 else f"{minutes // 60}h"
