"""Whether tainted data reached a consumer. Incidents, notices and reports all ask here."""

from lineage_sentinel.backfill.taint import Taint
from lineage_sentinel.backfill.taint_index import TaintedRange
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.measurements import TESTS
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Tier
from lineage_sentinel.model.writes import Write


def served(taint: Taint, dataset: Name, catalog: Catalog) -> list[TaintedRange]:
    """The taint that the consumers of a dataset were given. A trusted view keeps some from them."""
    ranges = taint.exposed(dataset)
    if catalog.contract(dataset).trusted is None:
        return ranges
    return [part for part in ranges if not (part.write and _was_withheld(part.write, catalog))]


def customers_reading(dataset: Name, catalog: Catalog) -> list[str]:
    return [consumer.name for consumer in catalog.readers(dataset) if consumer.tier is Tier.T0]


def customers_given_bad_data(taint: Taint, catalog: Catalog) -> list[str]:
    """Wrong data, as against data that was only missing."""
    found: set[str] = set()
    for dataset in taint.region:
        customers = customers_reading(dataset, catalog)
        if customers and any(not part.missing for part in served(taint, dataset, catalog)):
            found.update(customers)
    return sorted(found)


def _was_withheld(write: Write, catalog: Catalog) -> bool:
    if write.copy == "published" or (write.copy is None and catalog.state.head.live):
        return False
    if write.was_published is not None:
        return not write.was_published
    # In a replay, or from 0.1.0. Our checks come before publishing; a producer's test may not.
    breaches = (catalog.state.writes.get(write.id) or write).breaches
    return any(found.source != TESTS for found in breaches) if breaches else write.copy is not None
