"""Records every log that an engine is fed, into the folder that `GOLDEN_LOGS` names.

As a plugin, `pytest -p tests.golden.record`; or in place of the command line,
`python -m tests.golden.record replay ...`.
"""

import gzip
import hashlib
import os
import re
import sys
from pathlib import Path

import msgspec

from lineage_sentinel.cli.main import main
from lineage_sentinel.store.driver import Driver

_batches = {}  # by store
_apply = Driver.apply


def _recording(driver, entries):
    position = driver.engine.state.head.position
    effects = _apply(driver, entries)
    applied = driver._log.read(position, driver.engine.state.head.position - position)
    if position == 0 or driver._database in _batches:
        _batches.setdefault(driver._database, []).append([one[1:] for one in applied])
    return effects


def _save(title):
    for batches in _batches.values():
        body = msgspec.json.encode(batches)
        name = re.sub(r"\W+", "-", title)[-100:] + "-" + hashlib.sha256(body).hexdigest()[:8]
        Path(os.environ["GOLDEN_LOGS"], f"{name}.json.gz").write_bytes(gzip.compress(body))
    _batches.clear()


def pytest_runtest_logfinish(nodeid):
    _save(nodeid)


Driver.apply = _recording

if __name__ == "__main__":
    try:
        main()
    finally:
        _save(os.environ.get("GOLDEN_TITLE", sys.argv[1]))
