"""Writes the manual's generated tables: `python -m tests.release.reference`."""

import inspect
import re
from collections import Counter
from datetime import timedelta
from pathlib import Path

from lineage_sentinel.model.time import show_duration
from lineage_sentinel.rootcause import thresholds
from tests.release import offered

REWRITE = "python -m tests.release.reference"
DOCS = Path(__file__).parents[2] / "docs/reference"
_API = "/api/v1"
_SHARED_BY = 4  # an option that reads the same in this many commands is listed once
_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
TWINS = {
    "GET /incidents": "incidents list",
    "GET /incidents/{incident}": "incidents show",
    "GET /incidents/{incident}/plan": "backfill plan",
    "GET /incidents/{incident}/backfill": "backfill status",
    "POST /incidents": "incidents open",
    "POST /incidents/{incident}/ack": "incidents ack",
    "POST /incidents/{incident}/resolve": "incidents resolve",
    "POST /incidents/{incident}/split": "incidents split",
    "POST /incidents/{incident}/merge": "incidents merge",
    "GET /gate": "gate",
    "GET /silences": "silence list",
    "POST /silences": "silence add",
    "POST /silences/{silence}/end": "silence end",
    "GET /quarantines": "quarantine list",
    "POST /quarantines/release": "quarantine release",
    "GET /datasets/baseline": "baseline show",
    "POST /datasets/baseline/accept": "baseline accept",
    "GET /datasets/lineage": "lineage",
    "GET /reports/coverage": "report coverage",
    "GET /reports/retro/{incident}": "report retro",
    "GET /reports/review": "report review",
    "POST /incidents/{incident}/review": "report review --answer",
    "GET /reports/handoff": "report handoff",
    "GET /reports/digest": "report digest",
}
_OTHERS = {
    "GET /actions": "Who did what, the newest first. `before` is an action's `id`.",
    "GET /now": "What the [front page](../guides/web-pages.md) shows.",
    "GET /incidents/{incident}/evidence": "The measurements behind an incident.",
    "GET /datasets": "Datasets by name.",
    "GET /datasets/history": "A dataset's recent writes.",
    "GET /reports/fever": "Each table's state, day by day.",
    "POST /lineage": "See [Sending events](#sending-events).",
    "POST /lineage/batch": "See [Sending events](#sending-events).",
    "POST /pagerduty": "See [Acknowledging in PagerDuty](receivers.md#acknowledging-in-pagerduty).",
}


def rewritten(page):
    tables = {
        "commands": _commands,
        "shared": _shared,
        "options": _options,
        "routes": _routes,
        "thresholds": _thresholds,
    }
    return _BLOCK.sub(
        lambda block: block[1] + tables[block[2]]() + block[3], page.read_text("utf-8")
    )


def pages():
    return [DOCS / "commands.md", DOCS / "http-api.md", DOCS / "thresholds.md"]


def _thresholds():
    lines = ["| Threshold | Too low | Too high |", "|---|---|---|"]
    for value, meaning, too_low, too_high in thresholds.TABLE:
        shown = show_duration(value) if isinstance(value, timedelta) else value
        lines.append(f"| {meaning.format(f'**{shown}**')} | {too_low} | {too_high} |")
    return "\n".join(lines) + "\n"


def _commands():
    shared, rows = _shared_options(), []
    for name, command in offered.commands().items():
        words = [name]
        for one in command.params:
            if offered.is_argument(one):
                is_bare = one.required or one.metavar.startswith("[")
                words.append(one.metavar if is_bare else f"[{one.metavar}]")
            elif one.required:
                words.append(_spelled(one))
        also = [
            f"`{one.opts[0]}`"
            for one in command.params
            if not offered.is_argument(one) and not one.required and _row(one) in shared
            if one.opts[0] not in ("--project", "--db", "--json")
        ]
        does = inspect.getdoc(command.callback).partition("Example:")[0]
        rows.append((f"`{' '.join(words)}`", " ".join(does.split()), " ".join(also)))
    return _table(("Command", "Does", "Shared options"), rows)


def _shared():
    return _table(("Option", "Meaning"), _shared_options())


def _options():
    shared, rows = _shared_options(), []
    for name, command in offered.commands().items():
        own = [one for one in command.params if not offered.is_argument(one)]
        listed = [row for row in map(_row, own) if row not in shared]
        rows += [("" if n else f"`{name}`", *row) for n, row in enumerate(listed)]
    return _table(("Command", "Option", "Meaning"), rows)


def _shared_options():
    parameters = (one for command in offered.commands().values() for one in command.params)
    uses = Counter(_row(one) for one in parameters if not offered.is_argument(one))
    return [row for row, count in uses.most_common() if count >= _SHARED_BY]


def _row(option):
    has_default = str(option.default) not in ("None", "False", "", ".")
    return f"`{_spelled(option)}`", option.help + f" Default: `{option.default}`." * has_default


def _spelled(option):
    names = ", ".join([*option.opts, *option.secondary_opts])
    if option.is_flag:
        return names
    return f"{names} {option.metavar or '|'.join(offered.choices(option)) or 'TEXT'}"


def _routes():
    rows = []
    for route, parameters in offered.routes().items():
        if _API in route:
            route = route.replace(_API, "")
            takes = [_taken(one) for one in parameters if one.place != "path" and one.name != "by"]
            gives = f"As `{TWINS[route]}`." if route in TWINS else _OTHERS[route]
            rows.append((f"`{route}`", ", ".join(takes), gives))
    rows.sort(key=lambda row: row[0].strip("`").split()[::-1])
    return _table(("Route", "Takes (**required**)", "Gives"), rows)


def _taken(parameter):
    name = f"**`{parameter.name}`**" if parameter.required else f"`{parameter.name}`"
    default = parameter.schema.get("default")
    notes = ["a list"] * (parameter.schema["type"] == "array") + [str(default)] * bool(default)
    return name + f" ({', '.join(notes)})" * bool(notes)


def _table(headers, rows):
    def line(cells):
        return "|" + "".join(f" {cell} |".replace("  |", " |") for cell in cells) + "\n"

    escaped = ([cell.replace("|", "\\|") for cell in row] for row in rows)
    return line(headers) + "|" + "---|" * len(headers) + "\n" + "".join(map(line, escaped))


if __name__ == "__main__":
    for one in pages():
        one.write_text(rewritten(one))
