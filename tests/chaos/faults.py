"""The harm that a chaos run does. Each fault waits for its victim, starts the load, and strikes."""

import os
import signal
import time
from collections import Counter
from contextlib import suppress

from tests.support.server import intake_of

_CYCLE = (
    *("holder_in_a_call", "worker", "holder", "worker", "both_servers"),
    *("holders_intake", "worker", "standby", "holder_in_a_call", "standbys_intake"),
    *("holder", "worker", "holders_intake", "holder", "worker"),
    *("holder_in_a_call", "holders_intake", "standby", "holder_on_another_host"),
)


def schedule(kills, broker_restarts, store_restarts):
    """The faults' names, with the restarts spread among the kills. Every other one is a crash."""
    names = []
    while len(names) + names.count("both_servers") < kills:
        names.append(_CYCLE[len(names) % len(_CYCLE)])
    restarts = [f"broker_{('crash', 'restart')[n % 2]}" for n in range(broker_restarts)]
    restarts += [f"store_{('crash', 'restart')[n % 2]}" for n in range(store_restarts)]
    between = len(names) / (len(restarts) + 1)
    for place, name in reversed(list(enumerate(restarts, 1))):
        names.insert(round(place * between), name)
    return names


class Faults:
    def __init__(self, site, broker, store, chance):
        self._site, self._broker, self._store, self._chance = site, broker, store, chance
        self.kills = Counter()
        self.takeovers = []  # in seconds, where the lease had to lapse

    def calm(self, begin):
        begin()

    def holder(self, begin):
        self._soon_kill(begin, self._server("engine"))

    def standby(self, begin):
        self._soon_kill(begin, self._server("standby"))

    def holders_intake(self, begin):
        self._soon_kill_intake(begin, self._server("engine"))

    def standbys_intake(self, begin):
        self._soon_kill_intake(begin, self._server("standby"))

    def both_servers(self, begin):
        self._server("standby")
        self._soon_kill(begin, *self._site.servers)

    def worker(self, begin):
        site = self._site
        working = site.supervise_until(
            lambda: list(filter(site.is_working, site.workers)), "a worker"
        )
        self._soon_kill(begin, self._chance.choice(working))

    def holder_in_a_call(self, begin):
        """The pager has the page, and the store does not know it."""
        holder, since = self._server("engine"), time.monotonic()
        begin()
        with suppress(TimeoutError):
            pager = self._site.pager
            self._site.supervise_until(
                lambda: pager.answering > since, "a call", seconds=15, every=0.01
            )
        self._kill(holder)

    def holder_on_another_host(self, begin):
        """Left unreaped it cannot be seen to be gone, so its lease must lapse."""
        self._server("standby")
        holder = self._server("engine")
        self._soon(begin)
        os.kill(holder.process.pid, signal.SIGKILL)
        killed = time.monotonic()
        self.kills["serve"] += 1
        holder.start()
        self._server("engine")
        self.takeovers.append(time.monotonic() - killed)

    def broker_crash(self, begin):
        self._soon(begin)
        self._broker.restart(crash=True)

    def broker_restart(self, begin):
        self._soon(begin)
        self._broker.restart(crash=False)

    def store_crash(self, begin):
        self._soon(begin)
        self._store.restart(crash=True)

    def store_restart(self, begin):
        self._soon(begin)
        self._store.restart(crash=False)

    def _server(self, role):
        return self._site.supervise_until(
            lambda: self._site.server(role), f"a server to be the {role}"
        )

    def _soon(self, begin):
        begin()
        time.sleep(self._chance.uniform(0.05, 0.8))

    def _soon_kill(self, begin, *victims):
        self._soon(begin)
        self._kill(*victims)

    def _soon_kill_intake(self, begin, server):
        """Its server starts it again."""
        intake = self._site.supervise_until(lambda: intake_of(server.process), "an intake process")
        self._soon(begin)
        os.kill(intake, signal.SIGKILL)
        self.kills["intake"] += 1

    def _kill(self, *victims):
        for one in victims:
            one.end()
            self.kills["serve" if one in self._site.servers else "worker"] += 1
        for one in victims:
            one.start()
