"""Whether tainted data reached a consumer. Incidents, notices and reports all ask here."""

from lineage_sentinel.backfill.taint import Taint
from lineage_sentinel.backfill.taint_index import TaintedRange
from lineage_sentinel.lineage.catalog import Catalog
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
    if write.copy is not None:
        return write.copy != "published" and not write.was_published
    if catalog.state.head.live:
        return False  # no copy of it was made, so nothing shows that it was kept back
    # A replay keeps no view. A server would have withheld the writes that breached.
    whole = catalog.state.writes.get(write.id)
    return whole is not None and bool(whole.breaches)
