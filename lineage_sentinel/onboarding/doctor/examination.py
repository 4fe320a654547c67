"""The whole examination: the files, then each connection, then the store against the files."""

from collections.abc import Collection, Iterator
from pathlib import Path

from lineage_sentinel.clock import utc_now
from lineage_sentinel.config.problems import did_you_mean
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.errors import NotFoundError, UnavailableError
from lineage_sentinel.onboarding.doctor import service
from lineage_sentinel.onboarding.doctor.checks import idle_checks
from lineage_sentinel.onboarding.doctor.files import load
from lineage_sentinel.onboarding.doctor.findings import Finding, Verdict
from lineage_sentinel.onboarding.doctor.jobs import assumed_jobs, quiet_producers
from lineage_sentinel.onboarding.doctor.names import named_by_events, unmatched_names
from lineage_sentinel.onboarding.doctor.namespaces import split_tables
from lineage_sentinel.onboarding.doctor.paging import paging
from lineage_sentinel.onboarding.doctor.probes import Probe, side_by_side
from lineage_sentinel.onboarding.doctor.receivers import receiver_probes
from lineage_sentinel.onboarding.doctor.store import Store
from lineage_sentinel.onboarding.doctor.warehouses import warehouse_probes
from lineage_sentinel.store.view import View


def examine(folder: Path, db: str | None = None, to_page: Collection[str] = ()) -> list[Finding]:
    """`to_page` names the receivers that get a test page."""
    project, url, findings = load(folder, db)
    if project is None:
        return findings
    for name in to_page:
        if name not in (known := project.rules.receivers):
            raise NotFoundError(f"there is no receiver {name!r}{did_you_mean(name, known)}")
    probes = list(_connections(project, to_page))
    if url is None:
        return findings + side_by_side(probes)
    store = Store(url)
    try:
        findings += side_by_side([store.probe, *probes])
        if store.readable:
            findings += mismatches(View.load(project, store.readable))
    except UnavailableError as error:
        findings.append(store.probe.failed(Verdict.UNREACHABLE, str(error)))
    finally:
        store.close()
    return findings


def mismatches(view: View) -> Iterator[Finding]:
    snapshot = view.snapshot
    seen = named_by_events(snapshot)
    yield from service.server(view)
    yield from service.deliveries(view)
    yield from service.rejections(view)
    if not seen and not snapshot.state.jobs:
        yield service.no_events(view)
        return
    counts = f"datasets: {len(seen):,}, jobs: {len(snapshot.state.jobs):,}"
    yield Finding("events", Verdict.SOUND, f"compared the project with the events ({counts})")
    yield from quiet_producers(view)
    yield from split_tables(snapshot, seen)
    yield from unmatched_names(view, seen)
    yield from idle_checks(view, seen)
    yield from paging(snapshot, seen)
    yield from assumed_jobs(snapshot, seen)


def _connections(project: Project, to_page: Collection[str]) -> Iterator[Probe]:
    if project.broker or project.kafka:
        from lineage_sentinel.onboarding.doctor.brokers import (
            broker_probes,  # kombu is slow to load
        )

        yield from broker_probes(project)
    yield from warehouse_probes(project)
    yield from receiver_probes(project, to_page, utc_now())
