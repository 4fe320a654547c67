"""In words: where in its rows a fault lies, and what changed when it began."""

from lineage_sentinel.config.rules import Rules
from lineage_sentinel.model.incidents import Incident, OnsetChange
from lineage_sentinel.model.notifications import Section

QUERY, DIFF = CODE_LABELS = ("Query", "SQL diff")


def what_changed(changes: list[OnsetChange], rules: Rules) -> list[Section]:
    diff = [line for change in changes for line in change.diff] if rules.keep_sql else []
    details = [change.detail for change in changes]
    return [Section("Changed", details), Section(DIFF, diff, is_code=True)]


def where(incident: Incident) -> list[Section]:
    found = incident.locations
    lines = [
        f"{dataset}: {line}" if len(incident.all_roots) > 1 else line
        for dataset, location in found
        for line in location.lines
    ]
    query = next((location.query for _, location in found if location.query), "")
    return [Section("Where", lines), Section(QUERY, query.splitlines(), is_code=True)]
