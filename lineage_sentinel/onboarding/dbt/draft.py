"""What an import will write, what it leaves out, and the names that it goes by."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from lineage_sentinel.config.matching import Pattern
from lineage_sentinel.events.names import locate
from lineage_sentinel.onboarding.dbt.manifest import Manifest, Node, Relation, Resource, Source

Entry = dict[str, Any]
NOT_PLAIN = "would be read as a glob or a variable, or cannot be printed"


@dataclass
class Draft:
    datasets: list[Entry] = field(default_factory=list)
    consumers: list[Entry] = field(default_factory=list)
    jobs: list[Entry] = field(default_factory=list)
    skipped: dict[tuple[str, str], list[str]] = field(default_factory=lambda: defaultdict(list))

    def skip(self, what: str, resource: Resource, reason: str) -> None:
        if resource.unique_id not in (names := self.skipped[what, reason])[-1:]:
            names.append(resource.unique_id)


def is_text(value: object) -> bool:
    """Whether a project file gives it back as it is. Those files have no escape for `${`."""
    text = value if isinstance(value, str) else ""
    return text.strip() != "" and text.isprintable() and "${" not in text


def is_name(value: str) -> bool:
    return is_text(value) and not Pattern(value).is_glob


def qualified(relation: Relation, table: str) -> str:
    """dbt-ol leaves out a part that an adapter does not have, such as Spark's database."""
    return ".".join(filter(None, (relation.database, relation.schema, table)))


def name_datasets(manifest: Manifest, draft: Draft) -> dict[str, str]:
    """The name that events give each table, by its unique id."""
    names = {}
    relations: list[Node | Source] = [*manifest.built, *manifest.sources.values()]
    for one in relations:
        # dbt-ol calls a source by its `name`, even where its `identifier` differs.
        given = qualified(one, (one.alias or one.name) if isinstance(one, Node) else one.name)
        located = locate("", given)
        if located and is_name(located[0].name):
            names[one.unique_id] = located[0].name
        else:
            draft.skip("dataset", one, f"its name {NOT_PLAIN}")
    return names
