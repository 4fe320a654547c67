"""The buttons under a page in Slack, and what Slack hands back when one is pressed."""

from datetime import timedelta

import msgspec

from lineage_sentinel.model.notifications import Action, Delivery, Kind
from lineage_sentinel.model.time import show_duration

ACKNOWLEDGE, SILENCE = "acknowledge", "silence"
_LONGEST_VALUE = 600  # several times any key; Slack takes 2,000, but the page needs the room
_TO_ANSWER = (Kind.PAGE, Kind.ESCALATION, Kind.TICKET)


class Page(msgspec.Struct, frozen=True):
    """A button's value. It names no incident: a storm shares its key, and a merge moves it."""

    receiver: str
    key: str


def button_blocks(delivery: Delivery, silence_for: timedelta) -> list[dict[str, object]]:
    notification = delivery.notification
    value = msgspec.json.encode(Page(delivery.receiver, delivery.key)).decode()
    wants_answer = delivery.action is Action.TRIGGER and notification.kind in _TO_ANSWER
    if not (wants_answer and notification.incident) or len(value) > _LONGEST_VALUE:
        return []
    labels = {ACKNOWLEDGE: "Acknowledge", SILENCE: f"Silence for {show_duration(silence_for)}"}
    buttons = [
        {
            "type": "button",
            "action_id": action,
            "value": value,
            "text": {"type": "plain_text", "text": label},
        }
        for action, label in labels.items()
    ]
    buttons[0]["style"] = "primary"
    return [{"type": "actions", "elements": buttons}]
