"""Tries each receiver. Only one that is named gets a test page."""

import time
import uuid
from collections.abc import Collection, Iterator
from datetime import datetime
from functools import partial

from msgspec.structs import replace

from lineage_sentinel.config.project import Project
from lineage_sentinel.model.notifications import Action, Delivery, Kind, Notification
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.notify.receiver import (
    CallRefusedError,
    NotNeededError,
    Receiver,
    RetryError,
    open_receiver,
)
from lineage_sentinel.onboarding.doctor.findings import Finding, Verdict
from lineage_sentinel.onboarding.doctor.probes import Probe
from lineage_sentinel.store.outbox import Memo

RESOLVE_AFTER = (0.0, 1.0, 4.0)  # seconds before each try
_PAGE_ROUNDS = 8  # giving up on a test page midway would leave it open
_FIX = "Check its settings under routing/, and that this host can reach it."


def receiver_probes(project: Project, to_page: Collection[str], now: datetime) -> Iterator[Probe]:
    for name, settings in project.receivers.items():
        receiver = open_receiver(settings)
        if name in to_page:
            summary = f"Test page from {project.rules.name}: nothing is wrong"
            page = Notification(now, Kind.PAGE, summary, Severity.P1)
            key = f"{project.rules.name}/test/{uuid.uuid4().hex}"
            attempt = partial(_page, receiver, Delivery(name, key, Action.TRIGGER, page))
            yield Probe("receiver", name, attempt, _FIX, receiver.secrets, _PAGE_ROUNDS)
        else:
            yield Probe("receiver", name, partial(_try, name, receiver), _FIX, receiver.secrets)


def _try(name: str, receiver: Receiver) -> list[Finding]:
    try:
        proved = receiver.probe() or "it cannot be tried without sending"
    except Exception as error:
        return [_failure(name, receiver, error)]
    if not receiver.is_remote:
        return [Finding("receiver", Verdict.SOUND, f"{name}: {proved}")]
    fix = f"Only a page proves the rest: add --test-page {name}"
    return [Finding("receiver", Verdict.UNTRIED, f"{name}: {proved}", fix=fix)]


def _page(receiver: Receiver, page: Delivery) -> list[Finding]:
    name = page.receiver
    try:
        memo = receiver.send(page, None)
    except Exception as error:
        if isinstance(error, RetryError):
            _resolve(receiver, page, None, RESOLVE_AFTER[:1])  # it may have arrived all the same
        return [_failure(f"{name}, given a test page", receiver, error)]
    if failure := _resolve(receiver, page, memo, RESOLVE_AFTER):
        subject = f"{name} took a test page, but not its resolve"
        return [_failure(subject, receiver, failure, "Close the test page by hand.")]
    summary = f"{name}: it took a test page, and its resolve; see that someone got it"
    return [Finding("receiver", Verdict.SOUND, summary)]


def _resolve(
    receiver: Receiver, page: Delivery, memo: Memo | None, pauses: tuple[float, ...]
) -> Exception | None:
    over = replace(page.notification, kind=Kind.RESOLVE, summary="The test page is over")
    failure = None
    for pause in pauses:
        time.sleep(pause)
        try:
            receiver.send(replace(page, action=Action.RESOLVE, notification=over), memo)
        except NotNeededError:
            return None
        except RetryError as error:
            failure = error
        except Exception as error:
            return error
        else:
            return None
    return failure


def _failure(subject: str, receiver: Receiver, error: Exception, fix: str = _FIX) -> Finding:
    verdict = Verdict.MISCONFIGURED if isinstance(error, CallRefusedError) else Verdict.UNREACHABLE
    return Finding("receiver", verdict, f"{subject}: {receiver.describe(error)}", fix=fix)
