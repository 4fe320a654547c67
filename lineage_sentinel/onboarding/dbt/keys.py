"""Keys and relationships. One that dbt tests is left to that test, whose result is in events."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from lineage_sentinel.onboarding.dbt.draft import Draft, Entry
from lineage_sentinel.onboarding.dbt.manifest import Constraint, Manifest, Node

_TESTED = "a dbt test checks it, and its result comes with the events"
_KEY_TESTS = ("unique", "unique_combination_of_columns", "expect_compound_columns_to_be_unique")
_COLUMN_ARGUMENTS = ("column_name", "combination_of_columns", "column_list")
_MERGES_BY_DEFAULT = ("snowflake", "bigquery", "databricks")
_CALL = re.compile(r"\s*(ref|source)\(([^=]*)\)\s*")


def is_column(name: str | None) -> bool:
    """dbt takes any SQL where it asks for a column."""
    return re.fullmatch(r"[^\W\d]\w*", name or "") is not None


class Keys:
    def __init__(self, manifest: Manifest, names: dict[str, str], draft: Draft) -> None:
        self._manifest, self._names, self._draft = manifest, names, draft
        self._built = manifest.built
        self._unique: dict[str, list[set[str]]] = defaultdict(list)
        self._related: dict[str, list[set[str]]] = defaultdict(list)
        for test in manifest.of_kind("test"):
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
        declared = [one.columns for kind in ("primary_key", "unique") for one in _of(node, kind)]
        key = next(filter(None, declared), None) or self._merge_key(node)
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
        for one in _of(node, "foreign_key"):
            columns, keys = one.columns or [], one.to_columns or one.columns or []
            if _folded(columns) in self._related[node.unique_id]:
                continue
            if len(columns) != 1 or len(keys) != 1 or not all(map(is_column, columns + keys)):
                self._draft.skip("relationship", node, "its key is not one plain column")
            elif (parent := self._parent(one.to or "")) is None:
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
        if call is None:
            found = [one.unique_id for one in (*built, *sources) if one.relation_name == to]
        elif call[1] == "source":
            found = [one.unique_id for one in sources if [one.source_name, one.name] == words]
        else:
            found = [
                one.unique_id
                for one in built
                if words in ([one.name], one.unique_id.split(".")[1:3])
                and one.version == one.latest_version
            ]
        names = {self._names.get(key) for key in found}
        return names.pop() if len(names) == 1 else None


def _of(node: Node, kind: str) -> Iterator[Constraint]:
    """The model's constraints of one kind, and then its columns'."""
    yield from (one for one in node.constraints or () if one.type == kind)
    for column in node.columns.values():
        for one in column.constraints or ():
            if one.type == kind:
                yield Constraint(kind, [column.name], one.to, one.to_columns)


def _folded(columns: Sequence[object]) -> set[str]:
    return {str(column).strip('"`').casefold() for column in columns}
