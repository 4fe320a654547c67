"""What the fuzzers try. Each target raises only on a bug, and each has seeds and a mutator."""

import json
import re
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

from lineage_sentinel.config.loader import ProjectError, load_project
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.config.scenarios import load_scenarios
from lineage_sentinel.engine.engine import RULES, Engine
from lineage_sentinel.events.parse import UnusableEvent, read_batch
from lineage_sentinel.intake.files import read_events
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.events import Event
from lineage_sentinel.model.log import Entry, Served, Tick
from lineage_sentinel.store.database import Database, encode
from lineage_sentinel.store.records import load_state
from tests.events.builders import rich_event, slots

ROOT = Path(__file__).parents[2]
EXAMPLE = ("expectations", "routing", "backfill", "alert-tests")
START, DAY = datetime(2026, 3, 3, tzinfo=UTC), timedelta(days=1)
ODD_VALUES = [None, True, 0, -1, 2**63 - 1, 10**400, 1e308, float("nan"), "", "\0\ud800", [], {}]
ODD_VALUES += ["1970-01-01T00:00:00Z", "9000-12-31T23:59:59Z", "2026-03-03T02:07:00Z", "9" * 5000]
ODD_VALUES += ["START", "RUNNING", "COMPLETE", "FAIL", "ABORT", "STREAMING", "VIEW", "DROP", "DAG"]
ODD_VALUES += ["raw_payments", "merchant_payouts", "sqlite://warehouse", "/t/year=9000", "*", "["]
ODD_WORDS = ["", "~", "0", "-1", "1e999", "nan", "9" * 5000, "9" * 12 + "d", "0s", "100%", "²", "*"]
ODD_WORDS += [
    "[]",
    "{}",
    "[[a]]",
    "{a: b}",
    "false",
    "true",
    '"\\0"',
    '"\\ud800"',
    '"["',
    "&a [*a]",
]
ODD_WORDS += ["${SET}", "${UNSET}", "../x", "http://[", "0001-01-01", "9999-12-31", '"0 0 30 2 *"']


class Events:
    """A file of events is read, and then applied to an engine that follows the example project."""

    def __init__(self, folder):
        self._file = folder / "events"
        self._database = Database(f"sqlite:///{folder / 'empty.db'}")
        self._rules = load_project(ROOT, {}, uses=()).rules.document

    @staticmethod
    def seeds():
        night = (ROOT / "alert-tests/events.jsonl").read_bytes().splitlines()
        kinds = [("DBT", "MODEL"), ("DBT", "TEST"), ("SPARK", "JOB"), ("AIRFLOW", "TASK")]
        rich = [rich_event(*kind) | {"eventTime": START.isoformat()} for kind in kinds]
        rich = [json.dumps(one).encode() for one in rich]
        lines = [night, *([night[0], one] for one in rich)]
        return [*map(b"\n".join, lines), b"[" + b",".join(night[:2]) + b"]"]

    @staticmethod
    def mutate(data, chance):
        """Keeps the JSON whole, so that the change gets past the decoder."""
        events = [json.loads(line) for line in data.splitlines()]
        for _ in range(chance.randint(1, 4)):
            places = list(slots(events))
            (parent, key), (other, other_key) = chance.choices(places, k=2)
            alike = [(each, key) for each, its_key in places if its_key == key]
            other, other_key = chance.choice([(other, other_key), chance.choice(alike)])
            copy = json.loads(json.dumps(other[other_key]))
            if chance.random() < 0.3:
                parent[key] = json.loads(json.dumps(chance.choice(ODD_VALUES)))
            elif isinstance(parent, list):
                parent.insert(key, copy)
            else:
                parent[str(other_key) if chance.random() < 0.2 else key] = copy
        return "\n".join(map(json.dumps, events)).encode()

    def run(self, data):
        self._file.write_bytes(data)
        try:
            results = read_batch(data)
        except UnusableEvent:
            results = []
        try:
            results += read_events(self._file)
        except UsageError:  # text that is not in the encoding that it claims
            return
        for one in results:
            assert msgspec.json.decode(encode(one), type=type(one)) == one
        if events := [one for one in results if isinstance(one, Event)]:
            state = load_state(self._database)
            state.documents.save(RULES, self._rules)
            engine, now = Engine(state), START
            for position, payload in enumerate([Served(), *events], 1):
                now = max(now, min(getattr(payload, "time", now), START + 2 * DAY))
                engine.apply(Entry(position, now, payload))
            engine.apply(Entry(position + 1, now + 1.5 * DAY, Tick()))
            encode([state.effects.notifications, state.effects.requests])
            encode([list(one.changed.values()) for one in (state.writes, state.incidents)])


class Projects:
    """One file of the example project is replaced. The input's first byte says which."""

    FILES = (
        "sentinel.yml",
        "expectations/payments.yml",
        "routing/routing.yml",
        "backfill/jobs.yml",
        "expectations/suites/raw_payments.yml",
        "alert-tests/payments.yml",
    )
    HOMES = {"datasets": 1, "receivers": 2, "teams": 2, "consumers": 2, "jobs": 3, "tests": 5}

    def __init__(self, folder):
        self._folder = folder
        shutil.copy(ROOT / "sentinel.yml", folder)
        for part in EXAMPLE:
            shutil.copytree(ROOT / part, folder / part)

    @classmethod
    def seeds(cls):
        """The example's files, and the manual's, which use every key."""
        found = [bytes([at]) + (ROOT / file).read_bytes() for at, file in enumerate(cls.FILES)]
        for page in sorted((ROOT / "docs").rglob("*.md")):
            for block in re.findall(r"```yaml\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
                key = re.search(r"^(\w*):|\Z", block, re.MULTILINE)[1]
                found.append(bytes([cls.HOMES.get(key, 0)]) + block.encode())
        return found

    @staticmethod
    def mutate(data, chance):
        """Changes one value or key, and leaves the YAML around it."""
        words = list(
            re.finditer(rb'(?<=: )[^\n,}#]+|"[^"\n]*"|[\w.%-]+', re.sub(rb"^.", b" ", data))
        )
        old, other = chance.choices(words, k=2)
        new = other[0] if chance.random() < 0.3 else chance.choice(ODD_WORDS).encode()
        return data[: old.start()] + new + data[old.end() :]

    def run(self, data):
        if not data:
            return
        name = self.FILES[data[0] % len(self.FILES)]
        (self._folder / name).write_bytes(data[1:])
        environ = dict.fromkeys(re.findall(r"\$\{(\w+)", data.decode("latin-1")), "")
        environ = {key: f"https://example.com/{key}" for key in environ if key != "UNSET"}
        try:
            if name.startswith("alert-tests"):
                load_scenarios(self._folder, environ)
            else:
                document = load_project(self._folder, environ).rules.document
                assert Rules.from_document(json.loads(encode(document))).document == document
        except ProjectError as error:
            assert str(error)
        finally:
            shutil.copy(ROOT / name, self._folder / name)


TARGETS = {"events": Events, "projects": Projects}
