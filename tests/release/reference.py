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
    "POST /incidents/{incident}/expected": "incidents expected",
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
    "POST /incidents/{incident}/backfill": "Approves a plan, and [has the server apply it]"
    "(../guides/backfills.md#from-a-page).",
    "GET /datasets": "Datasets by name.",
    "GET /datasets/trust": "Its [mark](../guides/web-pages.md#can-i-trust-it-today), and why.",
    "GET /datasets/history": "A dataset's recent writes.",
    "GET /reports/fever": "Each table's state, day by day.",
    "POST /lineage": "See [Sending events](#sending-events).",
    "POST /lineage/batch": "See [Sending events](#sending-events).",
    "POST /pagerduty": "See [Acknowledging in PagerDuty](receivers.md#acknowledging-in-pagerduty).",
    "POST /slack": "See [Buttons](receivers.md#buttons).",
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
        shown = value
        if isinstance(value, timedelta):
            shown = f"{value.seconds} s" if value.seconds % 60 else show_duration(value)
        lines.append(f"| {meaning.format(f'**{shown}**')} | {too_low} | {too_high} |")
    return "\n".join(lines) + "\n"


def _commands():
    shared, rows = _shared_options(), []
    for name, command in offered.commands().items():
        words = [name]
        for parameter in command.params:
            if offered.is_argument(parameter):
                is_bare = parameter.required or parameter.metavar.startswith("[")
                words.append(parameter.metavar if is_bare else f"[{parameter.metavar}]")
            elif parameter.required:
                words.append(_spelled(parameter))
        also = [
            f"`{option.opts[0]}`"
            for option in _options_of(command)
            if not option.required and _row(option) in shared
            if option.opts[0] not in ("--project", "--db", "--json")
        ]
        does = inspect.getdoc(command.callback).partition("Example:")[0]
        rows.append((f"`{' '.join(words)}`", " ".join(does.split()), " ".join(also)))
    return _table(("Command", "Does", "Shared options"), rows)


def _shared():
    return _table(("Option", "Meaning"), _shared_options())


def _options():
    shared, rows = _shared_options(), []
    for name, command in offered.commands().items():
        listed = [row for row in map(_row, _options_of(command)) if row not in shared]
        rows += [("" if n else f"`{name}`", *row) for n, row in enumerate(listed)]
    return _table(("Command", "Option", "Meaning"), rows)


def _options_of(command):
    return [parameter for parameter in command.params if not offered.is_argument(parameter)]


def _shared_options():
    commands = offered.commands().values()
    uses = Counter(_row(option) for command in commands for option in _options_of(command))
    return [row for row, count in uses.most_common() if count >= _SHARED_BY]


def _row(option):
    meaning = option.help
    if str(option.default) not in ("None", "False", "", "."):
        meaning += f" Default: `{option.default}`."
    return f"`{_spelled(option)}`", meaning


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
            takes = [
                _taken(parameter)
                for parameter in parameters
                if parameter.place != "path" and parameter.name != "by"
            ]
            gives = f"As `{TWINS[route]}`." if route in TWINS else _OTHERS[route]
            rows.append((f"`{route}`", ", ".join(takes), gives))
    rows.sort(key=lambda row: row[0].strip("`").split()[::-1])
    return _table(("Route", "Takes (**required**)", "Gives"), rows)


def _taken(parameter):
    name = f"**`{parameter.name}`**" if parameter.required else f"`{parameter.name}`"
    notes = []
    if parameter.schema["type"] == "array":
        notes.append("a list")
    if default := parameter.schema.get("default"):
        notes.append(str(default))
    return f"{name} ({', '.join(notes)})" if notes else name


def _table(headers, rows):
    def line(cells):
        return "|" + "".join(f" {cell} |".replace("  |", " |") for cell in cells) + "\n"

    escaped = ([cell.replace("|", "\\|") for cell in row] for row in rows)
    return line(headers) + "|" + "---|" * len(headers) + "\n" + "".join(map(line, escaped))


if __name__ == "__main__":
    for page in pages():
        page.write_text(rewritten(page), "utf-8")
