"""What a run left in its store and at its pager, and how that differs from what it should be."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from lineage_sentinel.config.loader import load_project
from lineage_sentinel.model.events import Event
from lineage_sentinel.model.log import Measured
from lineage_sentinel.model.time import EPOCH
from lineage_sentinel.notify.alerts import page_key
from lineage_sentinel.queries.incidents import list_incidents
from lineage_sentinel.store.log import Log
from lineage_sentinel.store.view import View
from tests.chaos.pipelines import pipeline_of


@dataclass
class Remains:
    acknowledged: Counter  # these two count (run id, event type)
    logged: Counter
    answers: Counter  # measurements logged, by request
    writes: Counter
    incidents: Counter
    alerts: Counter  # what woke someone, by pipeline, pager and whether it was left open
    keys: dict  # those under which each pipeline was paged for
    repeats: int  # calls that the pager had already had
    oddities: list


def logged_events(site):
    of_runs = (one for one in _payloads(site) if isinstance(one, Event) and one.run_id)
    return Counter((one.run_id, one.type.name) for one in of_runs)


def acknowledged_events(site):
    return Counter((run, kind) for _, run, kind in site.load.acknowledged)


def remains_of(site):
    view, pager = View.load(load_project(site.folder), site.database), site.pager
    writes = view.history.writes(list(view.snapshot.state.datasets), EPOCH)
    keys = defaultdict(set)
    for one in pager.triggers:
        keys[pipeline_of(one)].add(page_key(one["dedup_key"]))
    calls = Counter(one.data for one in pager.requests)
    return Remains(
        acknowledged=acknowledged_events(site),
        logged=logged_events(site),
        answers=Counter(one.request for one in _payloads(site) if isinstance(one, Measured)),
        writes=Counter(_write(one) for one in writes if one.job),
        incidents=Counter(map(_incident, list_incidents(view)["incidents"])),
        alerts=Counter(_alert(one, pager) for one in pager.alerts if not _is_news(one)),
        keys=dict(keys),
        repeats=calls.total() - len(calls),
        oddities=list(_oddities(site)),
    )


def differences(run, calm):
    """Each broken promise, with a few examples."""
    found = {
        "acknowledged events that are not in the log": run.acknowledged - run.logged,
        "events that are in the log too often": run.logged - run.acknowledged,
        "requests that were answered twice": [one for one, n in run.answers.items() if n > 1],
        "judged writes that are missing": calm.writes - run.writes,
        "judged writes that the calm run lacks": run.writes - calm.writes,
        "incidents that are missing": calm.incidents - run.incidents,
        "incidents that the calm run lacks": run.incidents - calm.incidents,
        "pages that did not arrive, or did not end alike": calm.alerts - run.alerts,
        "pages that the calm run lacks": run.alerts - calm.alerts,
        "pages repeated under a new key": [one for one in run.keys.items() if len(one[1]) > 1],
        "other faults": run.oddities,
    }
    return [f"{len(them)} {what}: {list(them)[:5]}" for what, them in found.items() if them]


def _payloads(site):
    log = Log(site.database)
    return (entry.payload for entry in log.read(0, log.head().position))


def _write(write):
    findings = sorted((one.check, one.status.value) for one in write.findings if one.in_contract)
    return write.dataset.name, write.run_id, *findings


def _incident(one):
    affected = (dataset["name"] for dataset in one["affected"])
    return one["root"]["name"], one["status"], one["severity"], one["team"], *affected


def _is_news(alert):
    """It wakes nobody, and a page that first names the table below its root is followed by one."""
    return page_key(alert["dedup_key"]) != alert["dedup_key"]


def _alert(alert, pager):
    is_open = (alert["routing_key"], alert["dedup_key"]) in pager.open_alerts
    return pipeline_of(alert), alert["routing_key"], "open" if is_open else "resolved"


def _oddities(site):
    still_open = {key for _, key in site.pager.open_alerts}
    yield from (f"{key} outlives its page" for key in still_open if page_key(key) not in still_open)
    yield from (f"HTTP {status}" for status in set(site.load.statuses) - {503})
    yield from (f"{n} processes ended with {status}" for status, n in site.crashes.items())
    for one in (*site.servers, *site.workers):
        if (start := one.output.find("Traceback")) >= 0:
            yield f"a traceback in {one.log.name}: {one.output[max(0, start - 200) : start + 5000]}"
