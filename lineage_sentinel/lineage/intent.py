"""The write that a run would make, or would have made, if it completed."""

from datetime import datetime

from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.runs import attempts
from lineage_sentinel.model.facts import JobFacts, RunAttempt
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import Window
from lineage_sentinel.model.writes import Write


def intended_writes(
    job: JobFacts, one: RunAttempt, at: datetime, catalog: Catalog
) -> dict[Name, Write]:
    """By dataset. A run that named no output is taken to write what its job usually does."""
    run = catalog.state.runs.get(one.run)
    said = attempts(run)[one.attempt].said if run else None
    named = [ref.name for ref in said.outputs] if said else []
    window = None
    if said and said.nominal_start and said.nominal_end and said.nominal_end > said.nominal_start:
        window = Window(said.nominal_start, said.nominal_end)
    writes = {}
    for name in named or [output.dataset for output in job.outputs]:
        dataset = catalog.graph.canonical(name)
        write = Write(0, name, at, one.started, job.key, window=window, nominal=one.nominal)
        write.mode = catalog.graph.facts(dataset).mode
        writes[dataset] = write
    return writes
