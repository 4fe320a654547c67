"""Opens the store as it is found. Nothing is made, and nothing is migrated."""

import os

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.onboarding.doctor.findings import Finding, Verdict
from lineage_sentinel.onboarding.doctor.probes import Probe, passwords_in
from lineage_sentinel.store.database import SCHEMA_REVISION, Database, sqlite_file


class Store:
    def __init__(self, url: str) -> None:
        self._url = url
        self._opened: Database | None = None
        self.readable: Database | None = None  # once the probe has found it so
        fix = "Check `database` in sentinel.yml, and that the database is up and lets this user in."
        self.probe = Probe("store", "the store", self._open, fix, passwords_in(url))

    def close(self) -> None:
        if self._opened:
            self._opened.close()

    def _open(self) -> list[Finding]:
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
            return [Finding("store", Verdict.DOUBTFUL, summary, fix="Start `serve` to migrate it.")]
        self.readable = database
        return [Finding("store", Verdict.SOUND, f"{database.name} can be read")]


def _yet_to_make(summary: str) -> Finding:
    fix = "Start `lineage-sentinel serve`, run a job, then run `doctor` again to compare names."
    return Finding("store", Verdict.UNTRIED, summary, fix=fix)
