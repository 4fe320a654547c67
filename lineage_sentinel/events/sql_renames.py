"""The tables that a statement renames, swaps or moves to another schema."""

from lineage_sentinel.events.sql_words import Word, keywords_of, leading_name, past, split, table_in


def renames_in(statement: list[Word]) -> list[tuple[str, str]]:
    """Each old name with its new one. A bare new name gets the old one's schema."""
    verb, *rest = statement
    rest = past(rest, {"materialized"})
    if not rest or rest[0].keyword not in ("table", "tables", "view"):
        return []
    if verb.keyword == "alter":
        return _altered_names(rest[1:])
    found = []
    if verb.keyword in ("rename", "exchange"):
        for pair in split(rest[1:], ","):
            old, after = leading_name(pair)
            new = _beside(old, leading_name(after[1:])[0])
            found += [(old, new), (new, old)] if verb.keyword == "exchange" else [(old, new)]
    return found


def _altered_names(words: list[Word]) -> list[tuple[str, str]]:
    old, rest = table_in(words)
    action = keywords_of(rest[:2])
    if action in (["rename", "to"], ["rename", "as"], ["swap", "with"], ["set", "schema"]):
        new, left = leading_name(rest[2:])
    elif action[:1] == ["rename"]:
        new, left = leading_name(rest[1:])
    else:
        return []
    if left or not new:
        return []  # a column or a constraint is renamed
    if action[0] == "set":
        *above, table = old.split(".")
        return [(old, ".".join([*above[:-1], new, table]))]
    new = _beside(old, new)
    return [(old, new), (new, old)] if action[0] == "swap" else [(old, new)]


def _beside(old: str, new: str) -> str:
    return ".".join([*old.split(".")[:-1], new]) if new and "." not in new else new
