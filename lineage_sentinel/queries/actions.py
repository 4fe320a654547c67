"""Who did what."""

import msgspec

from lineage_sentinel.queries.documents import Document, instant
from lineage_sentinel.store.actions import Action, actions
from lineage_sentinel.store.database import Database


def list_actions(database: Database, before: int | None, limit: int) -> Document:
    return {"actions": [_document(one) for one in actions(database, before, limit)]}


def _document(action: Action) -> Document:
    given = msgspec.to_builtins(action.command)
    dataset = getattr(action.command, "dataset", None)
    return {
        "id": action.position,
        "at": instant(action.at),
        "by": given["by"],
        "action": given["entry"],
        "incident": given.get("incident"),
        "dataset": dataset and dataset.to_json(),
        "reason": given.get("reason"),
        "done": action.outcome and action.outcome.done,
        "message": action.outcome and action.outcome.message,
    }
