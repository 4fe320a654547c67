"""Tries the store, each warehouse and each receiver, side by side."""

import os
import re
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from datetime import timedelta
from functools import partial
from typing import NamedTuple
from urllib.parse import unquote

from msgspec.structs import replace

from lineage_sentinel.clock import utc_now
from lineage_sentinel.config.connections import WarehouseSettings
from lineage_sentinel.config.project import Project
from lineage_sentinel.events.secrets import MASK
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.notifications import Action, Delivery, Kind, Notification
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.notify import receiver as sending
from lineage_sentinel.notify.receiver import Receiver, open_receiver
from lineage_sentinel.onboarding.doctor.findings import Diagnosis, Health
from lineage_sentinel.store.database import SCHEMA_REVISION, Database, sqlite_file
from lineage_sentinel.store.outbox import Memo
from lineage_sentinel.warehouse.connections import Warehouse
from lineage_sentinel.warehouse.failures import brief, cause_of, fault_in_code

ANSWER_SECONDS = 25.0  # longer than each client's own limit, whose error says more
RESOLVE_AFTER = (0.0, 1.0, 4.0)  # seconds before each try
_PAGE_ROUNDS = 8  # giving up on a test page midway would leave it open
_FIX = "Check its settings under routing/, and that this host can reach it."


class ConnectionTest(NamedTuple):
    check: str
    subject: str
    attempt: Callable[[], Iterable[Diagnosis]]
    fix: str  # for when it is out of reach
    secrets: Sequence[str] = ()
    rounds: int = 1  # of ANSWER_SECONDS

    def run(self) -> list[Diagnosis]:
        try:
            return list(self.attempt())
        except UsageError as error:
            return [self.failed(Health.MISCONFIGURED, str(error))]
        except (AttributeError, ImportError, LookupError, TypeError) as error:
            return [self.failed(Health.BROKEN, fault_in_code(error))]
        except Exception as error:  # each driver has its own
            return [self.failed(Health.UNREACHABLE, cause_of(error))]

    def failed(self, health: Health, cause: str) -> Diagnosis:
        for secret in sorted(filter(None, self.secrets), key=len, reverse=True):
            cause = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", MASK, cause)
        fix = self.fix if health is Health.UNREACHABLE else None
        return Diagnosis(self.check, health, f"{self.subject}: {brief(cause)}", fix=fix)


def side_by_side(tests: Sequence[ConnectionTest]) -> list[Diagnosis]:
    answers: dict[int, list[Diagnosis]] = {}

    def run(number: int) -> None:
        answers[number] = tests[number].run()

    # Not a pool, which would wait at exit for a driver that hangs.
    threads = [threading.Thread(target=run, args=(n,), daemon=True) for n in range(len(tests))]
    started = time.monotonic()
    for thread in threads:
        thread.start()
    found = []
    for number, test in enumerate(tests):
        limit = ANSWER_SECONDS * test.rounds
        threads[number].join(max(0, started + limit - time.monotonic()))
        late = test.failed(Health.UNREACHABLE, f"no answer within {limit:g} s")
        found += answers.get(number, [late])
    return found


def passwords_in(url: str) -> list[str]:
    """With its pieces: after a bare `@`, the rest passes for the host, which errors name."""
    password = url.partition("://")[2].rpartition("@")[0].partition(":")[2]
    return [password, unquote(password), *re.split(r"[@/?#]", password)]


class Store:
    def __init__(self, url: str) -> None:
        self._url = url
        self._opened: Database | None = None
        self.readable: Database | None = None  # once its test has found it so
        fix = "Check `database` in sentinel.yml, and that the database is up and lets this user in."
        self.test = ConnectionTest("store", "the store", self._open, fix, passwords_in(url))

    def close(self) -> None:
        if self._opened:
            self._opened.close()

    def _open(self) -> list[Diagnosis]:
        path = sqlite_file(self._url)
        if path and not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on an overlong name)
            if not os.access(path.parent, os.W_OK):
                raise UsageError(f"{path} cannot be made: its folder is missing or read-only")
            return [_yet_to_make(f"there is none at {path} yet")]
        self._opened = database = Database(self._url, as_found=True)
        revision = database.revision()
        if revision is None:
            return [_yet_to_make(f"{database.name} answers, and holds no store yet")]
        if revision > SCHEMA_REVISION:
            raise UsageError("it was written by a newer Lineage Sentinel: upgrade this one")
        if revision < SCHEMA_REVISION:
            summary = f"{database.name} is from an earlier release, so it was not read"
            fix = "Start `serve` to migrate it."
            return [Diagnosis("store", Health.DOUBTFUL, summary, fix=fix)]
        self.readable = database
        return [Diagnosis("store", Health.SOUND, f"{database.name} can be read")]


def _yet_to_make(summary: str) -> Diagnosis:
    fix = "Start `lineage-sentinel serve`, run a job, then run `doctor` again to compare names."
    return Diagnosis("store", Health.UNTRIED, summary, fix=fix)


def warehouse_tests(project: Project) -> Iterator[ConnectionTest]:
    """The subject of the test of a warehouse's own `url` is its namespace."""
    fix = "Check its URL under `warehouses` in sentinel.yml, and that it lets this user in."
    for namespace, settings in project.warehouses.items():
        own = settings.connect_args
        ways = {
            namespace: (settings.url, own),
            f"{namespace}, as its writer": (settings.writer, settings.writer_connect_args),
            **{f"{namespace}, database {n}": (url, own) for n, url in settings.databases.items()},
        }
        for subject, (secret, arguments) in ways.items():
            if secret is not None:
                texts = [
                    text for text in arguments.get_secret_value().values() if type(text) is str
                ]
                secrets = [*passwords_in(secret.get_secret_value()), *texts]
                tried = settings.model_copy(update={"url": secret, "connect_args": arguments})
                attempt = partial(_try_warehouse, subject, tried)
                yield ConnectionTest("warehouse", subject, attempt, fix, secrets)


def _try_warehouse(subject: str, settings: WarehouseSettings) -> list[Diagnosis]:
    if settings.is_folder:
        from lineage_sentinel.warehouse.files import reach

        reach(settings)
        return [Diagnosis("warehouse", Health.SOUND, f"{subject}: its folder is there")]
    url, arguments = settings.url.get_secret_value(), settings.connect_args.get_secret_value()
    timeout = timedelta(seconds=ANSWER_SECONDS)
    with closing(Warehouse(url, timeout, arguments)) as warehouse, warehouse.session() as session:
        session.execute(warehouse.adapter.ping)
    return [Diagnosis("warehouse", Health.SOUND, f"{subject}: it answers a query")]


def receiver_tests(project: Project, to_page: Collection[str]) -> Iterator[ConnectionTest]:
    for name, settings in project.receivers.items():
        receiver = open_receiver(settings)
        if name in to_page:
            summary = f"Test page from {project.rules.name}: nothing is wrong"
            page = Notification(utc_now(), Kind.PAGE, summary, Severity.P1)
            key = f"{project.rules.name}/test/{uuid.uuid4().hex}"
            attempt = partial(_page, receiver, Delivery(name, key, Action.TRIGGER, page))
            yield ConnectionTest("receiver", name, attempt, _FIX, receiver.secrets, _PAGE_ROUNDS)
        else:
            attempt = partial(_try_receiver, name, receiver)
            yield ConnectionTest("receiver", name, attempt, _FIX, receiver.secrets)


def _try_receiver(name: str, receiver: Receiver) -> list[Diagnosis]:
    try:
        proved = receiver.probe() or "it cannot be tried without sending"
    except Exception as error:
        return [_failure(name, receiver, error)]
    if not receiver.is_remote:
        return [Diagnosis("receiver", Health.SOUND, f"{name}: {proved}")]
    fix = f"Only a page proves the rest: add --test-page {name}"
    return [Diagnosis("receiver", Health.UNTRIED, f"{name}: {proved}", fix=fix)]


def _page(receiver: Receiver, page: Delivery) -> list[Diagnosis]:
    name = page.receiver
    try:
        if lapsing := receiver.send_test(page):
            return [
                Diagnosis("receiver", Health.SOUND, f"{name}: {lapsing}; see that someone got it")
            ]
        memo = receiver.send(page, None)
    except Exception as error:
        if isinstance(error, sending.RetryError):
            _resolve(receiver, page, None, RESOLVE_AFTER[:1])  # it may have arrived all the same
        return [_failure(f"{name}, given a test page", receiver, error)]
    if failure := _resolve(receiver, page, memo, RESOLVE_AFTER):
        subject = f"{name} took a test page, but not its resolve"
        return [_failure(subject, receiver, failure, "Close the test page by hand.")]
    summary = f"{name}: it took a test page, and its resolve; see that someone got it"
    return [Diagnosis("receiver", Health.SOUND, summary)]


def _resolve(
    receiver: Receiver, page: Delivery, memo: Memo | None, pauses: tuple[float, ...]
) -> Exception | None:
    over = replace(page.notification, kind=Kind.RESOLVE, summary="The test page is over")
    failure = None
    for pause in pauses:
        time.sleep(pause)
        try:
            with suppress(sending.NotNeededError):
                receiver.send(replace(page, action=Action.RESOLVE, notification=over), memo)
            return None
        except sending.RetryError as error:
            failure = error
        except Exception as error:
            return error
    return failure


def _failure(subject: str, receiver: Receiver, error: Exception, fix: str = _FIX) -> Diagnosis:
    is_refused = isinstance(error, sending.CallRefusedError)
    health = Health.MISCONFIGURED if is_refused else Health.UNREACHABLE
    return Diagnosis("receiver", health, f"{subject}: {receiver.describe(error)}", fix=fix)
