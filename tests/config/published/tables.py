"""The key tables of docs/reference/project-files.md. Each is known by its first heading."""

import re
from pathlib import Path

from lineage_sentinel.config.contracts import DatasetEntry
from lineage_sentinel.config.jobs import JobEntry
from lineage_sentinel.config.routing import Consumer, Team
from tests.config.published.keys import Sentinel, default, description

PAGE = Path(__file__).parents[3] / "docs/reference/project-files.md"
TABLES = {
    "the project": Sentinel,
    "a dataset": DatasetEntry,
    "a team": Team,
    "a consumer": Consumer,
    "a job": JobEntry,
}


def with_tables(page: str) -> str:
    for subject, model in TABLES.items():
        heading = f"| Key of {subject} | Default | Meaning |\n|---|---|---|\n"
        before, after = page.split(heading)
        page = before + heading + "".join(_rows(model)) + re.sub(r"\A(\|.*\n)*", "", after)
    return page


def _rows(model):
    fields = model.model_fields
    for key in sorted(model.written_keys(), key=lambda key: (key != "name", key != "namespace")):
        usual = default(model, key)
        shown = "required" if fields[key].is_required() else f"`{usual}`" if usual else ""
        yield f"| `{key}` | {shown} | {description(model, key)} |\n"
