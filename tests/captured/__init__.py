"""Events that real dbt and Airflow sent. README.md says how they were captured."""

import json
from pathlib import Path

from lineage_sentinel.intake.files import read_events

FOLDER = Path(__file__).parent
TRUTH = json.loads((FOLDER / "truth.json").read_bytes())


def captured_file(scenario):
    return FOLDER / f"{scenario}.jsonl.gz"


def captured_events(*scenarios):
    return [event for scenario in scenarios for event in read_events(captured_file(scenario))]
