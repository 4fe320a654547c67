"""The chaos run: the same events once calmly, then on each store while things are killed.

python -m tests.chaos.run [--store sqlite|postgres] [--kills N] [--seed N] [--keep FOLDER]
"""

import argparse
import random
import signal
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from tests.chaos import verdict
from tests.chaos.faults import Faults, schedule
from tests.chaos.pipelines import BAD, GOOD, Pipelines, keys_of
from tests.chaos.services import NotInstalledError, Postgres, RabbitMQ
from tests.chaos.site import Site

STORES = ("sqlite", "postgres")


class Script:
    """In each round one pipeline breaks and one runs well. Every other broken one is mended."""

    def __init__(self, rounds, chatter):
        self.pipelines = pipelines = Pipelines(2 * rounds)
        self.declarations = pipelines.declarations()
        self.broken = range(rounds)
        self.rounds = [
            pipelines.run(n, BAD) + pipelines.run(rounds + n, GOOD) + pipelines.chatter(chatter)
            for n in self.broken
        ]
        self.mends = {n: pipelines.run(n, GOOD) for n in self.broken[::2]}


class Trial:
    """A broker, a database cluster and a script, and what a calm run of it leaves."""

    def __init__(self, stack, folder, rounds, *, chatter, workers, seed):
        self._folder, self._workers, self._seed = folder, workers, seed
        self._script = Script(rounds, chatter)
        self._broker = stack.enter_context(RabbitMQ())
        self._cluster = stack.enter_context(Postgres())
        self._cluster.wait()
        self._broker.wait()
        self.calm, self.calm_figures = self._play("calm", "sqlite", [])
        paged = sorted(pipeline for pipeline, *_ in self.calm.alerts.elements())
        assert paged == list(self._script.broken), self.calm.alerts
        mended = sorted(n for n, _, end in self.calm.alerts.elements() if end == "resolved")
        assert mended == list(self._script.mends), self.calm.alerts
        assert not (wrong := verdict.differences(self.calm, self.calm)), wrong

    def run(self, store, faults):
        """Returns the broken promises, and the figures."""
        remains, figures = self._play(store, store, faults)
        return verdict.differences(remains, self.calm), figures

    def _play(self, name, store, names):
        began, folder, chance = time.monotonic(), self._folder / name, random.Random(self._seed)
        url = self._cluster.create("chaos") if store == "postgres" else f"sqlite:///{folder}/log.db"
        script, mends = self._script, dict(self._script.mends)
        with Site(folder, script.pipelines, url, self._broker, self._workers) as site:
            site.open()
            site.declare(script.declarations)
            faults = Faults(site, self._broker, self._cluster, chance)

            def give(events):
                """As in life, nobody mends a pipeline before its page."""
                paged = [n for n in mends if keys_of(site.pager.triggers, n)]
                site.load.give([*(one for n in paged for one in mends.pop(n)), *events], chance)

            for place, events in enumerate(script.rounds):
                fault = getattr(faults, names[place] if place < len(names) else "calm")
                fault(partial(give, events))
            _settle(site)  # by now every page is out, so the last mends can follow
            give([])
            _settle(site)
            by_workers = site.stop()
            remains = verdict.remains_of(site)
        return remains, {
            "seconds": round(time.monotonic() - began),
            "kill -9s of servers": faults.kills["serve"],
            "kill -9s of intake processes": faults.kills["intake"],
            "kill -9s of workers": faults.kills["worker"],
            "restarts of the broker": sum(one.startswith("broker") for one in names),
            "restarts of the database": sum(one.startswith("store") for one in names),
            "events acknowledged over HTTP": site.load.ways["http"],
            "events confirmed by the broker": site.load.ways["broker"],
            "events lost": (remains.acknowledged - remains.logged).total(),
            "measurements": len(remains.answers),
            "measurements by the last workers": by_workers,
            "incidents": remains.incidents.total(),
            "pages": remains.alerts.total(),
            "pages that named their root at once": sum(
                one["payload"]["source"].startswith("raw") for one in site.pager.pages
            ),
            "repeated deliveries": remains.repeats,
            "seconds until a lapsed lease was taken": [round(one, 1) for one in faults.takeovers],
        }


def _settle(site):
    """The broker does not show what a consumer holds, so the log is asked first."""
    site.supervise_until(lambda: site.load.is_done, "every acknowledgement", seconds=900)
    owed = verdict.acknowledged_events(site)
    with suppress(TimeoutError):  # the verdict says what is missing
        site.supervise_until(lambda: not owed - verdict.logged_events(site), "every event", every=1)
    site.supervise_until(site.is_idle, "the work to be done", every=0.5, seconds=900)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--store", choices=STORES, help="the default is both")
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=random.randrange(10_000))
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new one, for the logs")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that its processes are ended
    plans = {
        "sqlite": schedule(options.kills, broker_restarts=2, store_restarts=0),
        "postgres": schedule(options.kills, broker_restarts=2, store_restarts=4),
    }
    print(f"seed {options.seed}", flush=True)
    failed = False
    with ExitStack() as stack:
        folder = (
            options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ).resolve()
        folder.mkdir(exist_ok=True)
        rounds = len(plans["postgres"])
        trial = Trial(stack, folder, rounds, chatter=16, workers=2, seed=options.seed)
        _show("calm", [], trial.calm_figures)
        for store in [options.store] if options.store else STORES:
            wrong, figures = trial.run(store, plans[store])
            _show(store, wrong, figures)
            failed |= bool(wrong)
    return int(failed)


def _show(name, wrong, figures):
    lines = [*wrong, *(f"{what}: {figure}" for what, figure in figures.items())]
    print(f"{name}: {'FAILED' if wrong else 'passed'}", *lines, sep="\n  ", flush=True)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except NotInstalledError as error:
        sys.exit(f"{error}: the chaos run starts a RabbitMQ and a PostgreSQL of its own")
