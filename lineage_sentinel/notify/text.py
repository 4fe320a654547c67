"""Notifications as plain text, and how text is cut to fit a receiver."""

import re
import textwrap
from collections.abc import Callable, Sequence

from lineage_sentinel.model.notifications import Kind, Notification, Section

Size = Callable[[str], int]

_WIDTH = 100
_LONGEST_LABEL = 24
_MOST_SECTIONS = 30
# Terminal controls, and the marks that break a line or reverse its direction.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_COMMAND = re.compile(r"`[^`]*`")


def plain_text(notification: Notification) -> str:
    """The whole notification, safe for a terminal. URLs and `commands` are never wrapped."""
    sections = readable([*notification.sections, *links(notification)])
    widths = [len(section.label) for section in sections]
    margin = max((width for width in widths if width <= _LONGEST_LABEL), default=0)
    indent = " " * (margin + 4)
    lines = [
        f"{heading(notification)} · {notification.at:%Y-%m-%d %H:%M %Z}",
        *_wrapped(one_line(notification.summary), _WIDTH),
        "",
    ]
    for section in sections:
        wrapped = (part for line in section.lines for part in _wrapped(line, _WIDTH - len(indent)))
        body = list(section.lines if section.is_code else wrapped)
        beside = body.pop(0) if len(section.label) <= margin else ""
        lines.append(f"  {section.label:<{margin}}  {beside}")
        lines.extend(indent + line for line in body)
    return "\n".join(line.rstrip() for line in lines).rstrip()


def heading(notification: Notification) -> str:
    """Such as `P1 PAGE · INC-7 · team payments`."""
    kind = {Kind.RESOLVE: "RESOLVED", Kind.DIGEST: "DIGEST"}.get(
        notification.kind, f"{notification.severity} {notification.kind.upper()}"
    )
    if notification.moved:
        kind = "MOVED"
    team = notification.team and f"team {notification.team}"
    return one_line(" · ".join(part for part in (kind, notification.incident, team) if part))


def title(notification: Notification) -> str:
    return f"{heading(notification)}: {one_line(notification.summary)}".removesuffix(": ")


def links(notification: Notification) -> list[Section]:
    named = {"Runbook": notification.runbook, "Incident": notification.link}
    return [Section(label, [one_line(target)]) for label, target in named.items() if target]


def is_web_address(text: str) -> bool:
    """A runbook may also be a path or a note, which no receiver should offer as a link."""
    return re.fullmatch(r"https?://\S{1,1000}", text) is not None


def one_line(text: str) -> str:
    return _visible(" ".join(text.split()))


def readable(sections: Sequence[Section]) -> list[Section]:
    """Without empty sections, and with no line break or control character inside a line."""
    return [
        Section(
            one_line(section.label),
            [_visible(line.expandtabs(4)) for line in "\n".join(section.lines).splitlines()],
            section.is_code,
        )
        for section in sections
        if any(section.lines)
    ]


def byte_size(text: str) -> int:
    """A safe measure of length: no service counts more characters than there are bytes."""
    return len(text.encode())


def cut(text: str, limit: int, size: Size = byte_size) -> str:
    """`size` measures text as it will be sent, so that escaping afterwards splits no entity."""
    if size(text) <= limit:
        return text
    room = limit - size("…")
    for index, character in enumerate(text):
        room -= size(character)
        if room < 0:
            return text[:index] + "…"
    return text


def fitted(
    sections: Sequence[Section], *, total: int, each: int, size: Size = byte_size
) -> list[Section]:
    """Cuts sections to fit. Short ones stay whole, and long ones share the room that is left."""
    kept = readable(sections)
    if len(kept) > _MOST_SECTIONS:
        rest = Section("More", [section.label for section in kept[_MOST_SECTIONS - 1 :]])
        kept = [*kept[: _MOST_SECTIONS - 1], rest]
    shortest_first = sorted(kept, key=lambda section: size("\n".join(section.lines)))
    for done, section in enumerate(shortest_first):
        section.label = cut(section.label, 100, size)
        room = min(each, total // (len(kept) - done)) - size(section.label)
        section.lines = _first_lines(section.lines, room, size)
        total -= size(section.label) + size("\n".join(section.lines))
    return kept


def _first_lines(lines: list[str], room: int, size: Size) -> list[str]:
    if size("\n".join(lines)) <= room:
        return lines
    room -= size(f"\n… and {len(lines)} more")
    shown = [cut(lines[0], room, size)]
    room -= size(shown[0])
    for line in lines[1:]:
        room -= size(f"\n{line}")
        if room < 0:
            return [*shown, f"… and {len(lines) - len(shown)} more"]
        shown.append(line)
    return shown


def _visible(text: str) -> str:
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def _wrapped(line: str, width: int) -> list[str]:
    # NUL is free to stand for a space that must not break: `_visible` has removed the real ones.
    joined = _COMMAND.sub(lambda match: match[0].replace(" ", "\0"), line)
    parts = textwrap.wrap(joined, width, break_long_words=False, break_on_hyphens=False)
    return [part.replace("\0", " ") for part in parts] or [""]
