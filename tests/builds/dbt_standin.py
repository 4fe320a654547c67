"""Takes dbt's arguments, notes them in `calls`, and leaves the results that `outcomes` asks for."""

import json
import sys
from itertools import takewhile
from pathlib import Path

given = sys.argv[1:]
selected = takewhile(lambda word: not word.startswith("--"), given[given.index("--select") + 1 :])
names = [word.rpartition(":")[2] for word in selected]
with Path("calls").open("a") as calls:
    print(json.dumps([given[0], names, "--full-refresh" in given]), file=calls)

outcomes = json.loads(Path("outcomes").read_text())
kind, good = ("test", "pass") if given[0] == "test" else ("model", "success")
statuses = {f"{kind}.shop.{name}": outcomes.get(name, good) for name in names}
statuses |= {key: status for key, status in outcomes.items() if "." in key and kind == "model"}
target = Path(given[given.index("--target-path") + 1])
target.mkdir(exist_ok=True)
results = [{"unique_id": key, "status": status} for key, status in statuses.items()]
(target / "run_results.json").write_text(json.dumps({"results": results}))
parents = {key: [f"model.shop.{key.rpartition('_')[2]}"] for key in statuses if "test." in key}
manifest = {"nodes": {key: {"config": {}} for key in statuses}, "parent_map": parents}
(target / "manifest.json").write_text(json.dumps(manifest))
sys.exit(any(status in ("error", "fail") for status in statuses.values()))
