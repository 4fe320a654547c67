"""The peak memory of `check` on a Parquet dataset of ten times the warehouse's `memory`.

The contract has `monitor: auto`, a key and a suite, and there is no window, so every row is read
and the distinct counts cannot fit. It needs about 25 GB in the temporary folder.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import duckdb

from benchmarks.processes import project
from benchmarks.rows import Row

CAP = 10**9  # bytes
TIMES = 10
ROWS_A_FILE = 1_000_000
# The first row of each later file repeats the key of the row before it.
_ROWS = """
    select n - (n % {size} = 0 and n > 0)::int as id,
        md5(id::varchar) as reference,
        (hash(id, 1) % 1000000)::bigint as customer_id,
        ['paid', 'open', 'late'][1 + (hash(n, 2) % 3)::int] as status,
        hash(n, 3) % 1000000 / 100 as amount,
        timestamp '2026-03-01' + to_seconds((hash(n, 4) % 86400)::bigint) as paid_at,
        case when n % 10 > 0 then sha256(n::varchar) end as note
    from range({first}, {first} + {size}) as numbers(n)"""
_CHECK = "from lineage_sentinel.cli.main import main; main()"


def write_files(folder: Path, size: float) -> tuple[int, int]:
    """Returns how many there are, and their bytes."""
    folder.mkdir(parents=True)
    count = written = 0
    with duckdb.connect() as database:
        while written < size:
            file = folder / f"part-{count:05}.parquet"
            rows = _ROWS.format(first=count * ROWS_A_FILE, size=ROWS_A_FILE)
            database.sql(rows).write_parquet(str(file))
            count, written = count + 1, written + file.stat().st_size
    return count, written


def run_check(folder: Path) -> tuple[list[dict], int]:
    """Its findings, and its peak resident bytes, which Linux keeps as VmHWM."""
    command = [sys.executable, "-c", _CHECK, "check", "payments", "--project", folder, "--json"]
    with (folder / "found.json").open("w") as output:
        process, peak = subprocess.Popen(command, stdout=output), 0
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = int(status.partition("VmHWM:")[2].partition("kB")[0] or peak)
            time.sleep(0.02)
    return json.loads((folder / "found.json").read_text())["findings"], peak * 1024


def measure(size: float) -> list[Row]:
    contract = {"name": "payments", "namespace": "file", "monitor": "auto"}
    contract["duplicates"] = {"key": ["reference", "customer_id"]}
    contract["suite"] = "suite.json"
    filled = {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "amount"}}
    with project({"expectations/payments.yml": {"datasets": [contract]}}) as folder:
        (folder / "expectations/suite.json").write_text(json.dumps({"expectations": [filled]}))
        files, written = write_files(folder / "lake/payments", TIMES * CAP * size)
        lake = {"url": (folder / "lake").as_uri(), "memory": f"{CAP}B", "timeout": "1h"}
        (folder / "sentinel.yml").write_text(json.dumps({"warehouses": {"file": lake}}))
        start = time.monotonic()
        findings, peak = run_check(folder)
        seconds = time.monotonic() - start
    rows = files * ROWS_A_FILE
    if errors := [finding for finding in findings if finding["status"] == "error"]:
        raise RuntimeError(f"not everything was measured: {errors[0]}")
    values = {finding["check"]: finding["value"] for finding in findings}
    if (values["volume"], values["duplicates"]) != (rows, (files - 1) / rows):
        raise RuntimeError(f"the numbers are wrong: {values}")
    name = f"Peak memory, profiling {written / 1e9:.1f} GB of Parquet ({rows:,} rows)"
    ours = f"{peak / 1e6:.0f} MB, in {seconds:.0f} s"
    return [Row(name, ours, f"a cap of {CAP / 1e6:.0f} MB", peak / CAP, 1)]
