"""Does to a project's files what an edit tells a person to do."""

import re

import yaml

from lineage_sentinel.config.loader import load_project

_STEP = re.compile(r"^# (Replace lines?|Add after line) (\d+)(?: to (\d+))?(?: with)?:\n", re.M)


def write_project(folder, rules, files):
    """`files` go under `expectations/`, in place of the datasets of `rules`."""
    routing = {key: rules[key] for key in ("receivers", "teams", "consumers")}
    texts = {f"expectations/{name}": text for name, text in files.items()}
    for path, text in (texts | {"routing/all.yml": yaml.safe_dump(routing)}).items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_bytes(text.encode())
    return load_project(folder).rules.document


def paste(folder, heading, shown):
    verb, file = heading.split(" ", 1)
    path = folder / file
    if verb == "Create":
        path.parent.mkdir(exist_ok=True)
        path.write_text(shown)
        return
    lines = path.read_text().split("\n")
    _, *steps = _STEP.split(shown)
    for kind, first, last, text in zip(*[iter(steps)] * 4, strict=True):
        start = int(first) - kind.startswith("Replace")
        lines[start : int(last or first)] = text.rstrip("\n").split("\n")
    path.write_text("\n".join(lines))
