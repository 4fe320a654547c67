"""In words: where in its rows a fault lies, and what changed when it began."""

from lineage_sentinel.config.rules import Rules
from lineage_sentinel.model.incidents import OnsetChange
from lineage_sentinel.model.notifications import Section

QUERY, DIFF = CODE_LABELS = ("Query", "SQL diff")


def what_changed(changes: list[OnsetChange], rules: Rules) -> list[Section]:
    diff = [line for change in changes for line in change.diff] if rules.keep_sql else []
    details = [change.detail for change in changes]
    return [Section("Changed", details), Section(DIFF, diff, is_code=True)]
