"""A backfill plan and its progress: in a terminal, as Markdown and as a Mermaid flowchart."""

import re
from datetime import timedelta, tzinfo
from itertools import groupby
from typing import TYPE_CHECKING

from lineage_sentinel.cli.output import (
    Lines,
    Listing,
    badge,
    count,
    heading,
    indented,
    mermaid_label,
    one_line,
    table,
    text,
)
from lineage_sentinel.model.time import show_duration, show_json_time, show_json_window

if TYPE_CHECKING:
    from lineage_sentinel.queries.drafts import DraftsJson
    from lineage_sentinel.queries.plans import BackfillStatusJson, PlanJson, StepJson

_COMMANDS_SHOWN = 3


def render_steps(plan: "PlanJson", zone: tzinfo) -> Lines:
    yield text(_title(plan), "bold")
    yield table(("", ""), _facts(plan, zone))
    for words, notes in _notes(plan):
        yield heading(words)
        yield table(("", ""), (("-", note) for note in notes))
    if not plan["steps"]:
        yield heading("Nothing needs to run again.")
    for wave, steps in groupby(plan["steps"], key=lambda step: step["wave"]):
        yield heading(f"Wave {wave}")
        for step in steps:
            yield one_line(f"  {step['job']['name']}", "cyan") + text(f"  {_scope(step, zone)}")
            yield from (indented(line, 4) for line in _details(step))


def render_notices(drafts: "DraftsJson") -> Lines:
    for notice in drafts["notices"]:
        yield heading(f"Draft {notice['kind']} for {notice['consumer']} (not sent)")
        yield indented(text(notice["text"]), 2)
    for request in drafts["vendor_requests"]:
        vendor = request["vendor"] or f"the supplier of {request['dataset']['name']}"
        yield heading(f"Draft request to {vendor} (not sent)")
        yield indented(text(request["text"]), 2)


def render_status(status: "BackfillStatusJson", zone: tzinfo) -> Lines:
    tasks = status["tasks"]
    done = sum(task["state"] == "done" for task in tasks)
    runs = count(len(tasks), "run")
    yield heading(f"Backfill {status['id']}: {status['state']}, {done} of {runs}")
    if status["reason"]:
        yield text(status["reason"], "yellow")
    listing = Listing("State", "Job", "For", "Step", "Why")
    for task in tasks:
        job = one_line(task["job"]["name"])
        window = show_json_window(task["window"], zone) if task["window"] else "one run"
        listing.add(badge(task["state"]), job, window, task["step"], task["detail"])
    if listing:
        yield listing
    if status["incident_standing"]:
        yield f"{status['id']} is {status['incident_standing']}."


def markdown(plan: "PlanJson", zone: tzinfo) -> str:
    lines = [f"# {_plain(_title(plan))}", ""]
    lines += (f"- **{name}:** {_plain(value)}" for name, value in _facts(plan, zone))
    for words, notes in _notes(plan):
        lines += ["", f"## {words}", "", *(f"- {_plain(note)}" for note in notes)]
    if not plan["steps"]:
        lines += ["", "Nothing needs to run again."]
    for wave, steps in groupby(plan["steps"], key=lambda step: step["wave"]):
        lines += ["", f"## Wave {wave}"]
        for step in steps:
            lines += ["", *_markdown_step(step, zone)]
    return "\n".join(lines)


def flowchart(plan: "PlanJson", zone: tzinfo) -> str:
    ids = {step["id"]: f"s{index}" for index, step in enumerate(plan["steps"])}
    lines = []
    for step in plan["steps"]:
        label = mermaid_label(f"{step['job']['name']}: {_scope(step, zone)}")
        lines.append(f"{ids[step['id']]}[{label}]")
        lines += (f"{ids[other]} --> {ids[step['id']]}" for other in step["after"])
    return "\n    ".join(["flowchart LR", *lines])


def _title(plan: "PlanJson") -> str:
    return f"Backfill plan for {plan['id']}, from {plan['root']['name']}"


def _facts(plan: "PlanJson", zone: tzinfo) -> list[tuple[str, str]]:
    restoration = show_json_time(plan["restoration"], zone) if plan["restoration"] else "not yet"
    rows = [("Onset", _onset(plan, zone))]
    for change in plan["changes"]:
        rows.append(("Changed", f"{show_json_time(change['at'], zone)}: {change['detail']}"))
    rows.append(("Restoration", restoration))
    if plan["contained"]:
        why = "nothing downstream took it in, so only the root needs rewriting"
        rows.append(("Contained", why))
    if plan["estimated_seconds"]:
        rows.append(("Takes", f"{_duration(plan)}, with every wave run side by side"))
    return rows


def _notes(plan: "PlanJson") -> list[tuple[str, list[str]]]:
    notes = {
        "Assumed or unknown": plan["assumptions"],
        "Warnings": plan["warnings"],
        "First, by hand": plan["prerequisites"],
    }
    return [(words, lines) for words, lines in notes.items() if lines]


def _scope(step: "StepJson", zone: tzinfo) -> str:
    whole = "a full refresh" if step["full_refresh"] else "one run"
    return ", ".join(show_json_window(window, zone) for window in step["windows"]) or whole


def _duration(part: "PlanJson | StepJson") -> str:
    seconds = part["estimated_seconds"]
    return f"about {show_duration(timedelta(seconds=seconds))}" if seconds else "an unknown time"


def _onset(plan: "PlanJson", zone: tzinfo) -> str:
    onset, ends = show_json_time(plan["onset"], zone), plan["onset_range"]
    if ends is None:
        return onset
    if ends["start"] is None:
        return f"{onset}, or earlier"
    if ends["start"] == ends["end"]:
        return f"about {onset}"
    start, end = show_json_time(ends["start"], zone), show_json_time(ends["end"], zone)
    return f"about {onset} (between {start} and {end})"


def _details(step: "StepJson") -> Lines:
    yield text(f"because {step['reason']} ({step['id']}, {_duration(step)})", "dim")
    commands = step["commands"]
    yield from (text(f"$ {command}") for command in commands[:_COMMANDS_SHOWN])
    if len(commands) > _COMMANDS_SHOWN:
        yield text(f"and {len(commands) - _COMMANDS_SHOWN} more like these", "dim")
    if step["runs_with"]:
        yield text(f"apply runs it in one invocation with {step['runs_with']}", "dim")
    if step["refused"]:
        yield text(f"not run by apply: {step['refused']}", "yellow")
    elif step["needs_approval"]:
        yield text(f"needs approval: {step['needs_approval']}", "yellow")


def _markdown_step(step: "StepJson", zone: tzinfo) -> list[str]:
    lines = [
        f"### {_plain(step['job']['name'])}: {_scope(step, zone)}",
        "",
        f"Step `{step['id']}` takes {_duration(step)}. It is needed as {_plain(step['reason'])}.",
    ]
    if step["refused"]:
        lines += ["", f"**Not run by apply:** {_plain(step['refused'])}."]
    if step["needs_approval"]:
        lines += ["", f"**Needs approval:** {_plain(step['needs_approval'])}."]
    if code := text("\n".join(step["commands"])).plain.splitlines():
        lines += ["", *(f"    {line}" for line in code)]
    return lines


def _plain(words: str) -> str:
    """An underscore inside a word is no markup, and names are full of them."""
    visible = text(" ".join(words.split())).plain
    return re.sub(r"[\\`*\[\]<>&|#~!$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", visible)
