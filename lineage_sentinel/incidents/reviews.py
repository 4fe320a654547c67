"""Adds one person's answers to an incident's review, and loses nobody else's."""

from datetime import datetime

from msgspec.structs import asdict

from lineage_sentinel.model.commands import AnswerReview, Outcome, RefusedError
from lineage_sentinel.model.incidents import Incident, Review

_SHOWN = {True: "yes", False: "no"}


def record_answers(incident: Incident, command: AnswerReview, now: datetime) -> Outcome:
    given = {key: value for key, value in asdict(command).items() if value is not None}
    answers = {key: given[key] for key in given if key not in ("by", "incident", "seen", "once")}
    if not answers and command.seen is None:
        raise RefusedError("give at least one answer, a decision or a note")
    review = incident.review or Review(command.by, now)
    if command.note is not None:
        answers["note"] = _note(review, command, command.note)
    news = {key: value for key, value in answers.items() if value != getattr(review, key)}
    unseen = [key for key in news if key != "note" and _is_unseen(review, command, key)]
    for key in unseen:
        del news[key]
    label = incident.label
    message = f"Recorded the review of {label}" if news else f"Nothing new to record for {label}"
    if unseen:
        kept = ((key.replace("_", " "), getattr(review, key)) for key in unseen)
        listed = ", ".join(f"{question}: {_SHOWN.get(said, said)}" for question, said in kept)
        message += f". {review.by} answered first, so this stays until you change it: {listed}"
    if news:
        incident.review = review.changed(command.by, now, **news)
    return Outcome(True, message, label)


def _is_unseen(review: Review, command: AnswerReview, key: str) -> bool:
    """Whether the answer on record was given after the person's form was made."""
    return command.seen is not None and getattr(review, key) not in (None, command.seen.get(key))


def _note(review: Review, command: AnswerReview, note: str) -> str:
    """It replaces a note that the person wrote or had before them, and is added to any other."""
    if command.seen is None:
        may_replace = review.reviewers == (command.by,)
    else:
        may_replace = str(command.seen.get("note") or "").split() == review.note.split()
    if may_replace or not review.note:
        return note
    addition = f" / {command.by}: {note}"
    is_there = note in ("", review.note) or addition in review.note
    return review.note if is_there else review.note + addition
