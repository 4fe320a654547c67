"""Tries each warehouse, in the read-only session that checks use."""

from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta
from functools import partial

from lineage_sentinel.config.project import Project
from lineage_sentinel.config.warehouses import WarehouseSettings
from lineage_sentinel.onboarding.doctor.findings import Finding, Verdict
from lineage_sentinel.onboarding.doctor.probes import PATIENCE, Probe, passwords_in
from lineage_sentinel.warehouse.connections import Warehouse

_FIX = "Check its URL under `warehouses` in sentinel.yml, and that it lets this user in."


def warehouse_probes(project: Project) -> Iterator[Probe]:
    for namespace, settings in project.warehouses.items():
        arguments = settings.connect_args.get_secret_value().values()
        urls = {namespace: settings.url, f"{namespace}, as its writer": settings.writer}
        for subject, secret in urls.items():
            if secret is not None:
                url = secret.get_secret_value()
                secrets = [*passwords_in(url), *(one for one in arguments if isinstance(one, str))]
                attempt = partial(_try, subject, url, settings)
                yield Probe("warehouse", subject, attempt, _FIX, secrets)


def _try(subject: str, url: str, settings: WarehouseSettings) -> list[Finding]:
    if settings.is_folder:
        from lineage_sentinel.warehouse.files import Folder  # it loads pandas

        Folder(url)
        return [Finding("warehouse", Verdict.SOUND, f"{subject}: its folder is there")]
    timeout, arguments = timedelta(seconds=PATIENCE), settings.connect_args.get_secret_value()
    with closing(Warehouse(url, timeout, arguments)) as warehouse, warehouse.session() as session:
        session.execute(warehouse.adapter.ping)
    return [Finding("warehouse", Verdict.SOUND, f"{subject}: it answers a query")]
