"""A base folder with a project that points at it, and writers of what lies in lakes."""

import json
from datetime import date

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake
from pyarrow import parquet
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.expressions import EqualTo

from lineage_sentinel.model.measurements import ProfileTask, RuleTask
from lineage_sentinel.model.metadata import MetadataTask
from tests.support.warehouses import Shop


class Lake(Shop):
    def __init__(self, folder):
        super().__init__(folder, "sqlite://")
        self.base = folder / "lake"
        self.base.mkdir()
        self.configure(self.base.as_uri())

    def save(self, name, /, **columns):
        path = self.base / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".parquet":
            parquet.write_table(pa.table(columns), path)
        else:
            rows = [columns, *zip(*columns.values(), strict=True)]
            lines = (",".join("" if c is None else str(c) for c in row) for row in rows)
            path.write_text("".join(f"{line}\n" for line in lines))
        return path

    def look(self, name, profile=None, **fields):
        """A profile, which may be an error."""
        request = self.ask(name, profile=profile or ProfileTask(), **fields)
        [measurement] = self.measurer.measure(request)
        return measurement

    def rules(self, name, *texts, **fields):
        """Each one's number, or else why it has none."""
        rules = [RuleTask(t, query=t) if is_query(t) else RuleTask(t, t) for t in texts]
        taken = self.look(name, ProfileTask(rules=rules), **fields)
        assert taken.error is None
        return [taken.problems.get(f"rule {text}") or taken.rules[text] for text in texts]

    def metadata(self, name):
        [measurement] = self.measurer.measure(self.ask(name, metadata=MetadataTask()))
        return measurement


def is_query(text):
    return text.startswith(("select", "with"))


def sales(day, *amounts):
    """Of a day in March 2026."""
    days = pa.array([date(2026, 3, day)] * len(amounts), pa.date32())
    return pa.table({"day": days, "amount": pa.array(amounts, pa.int64())})


class DeltaSales:
    name = "sales"

    def __init__(self, base, **options):
        self.path, self._options = f"{base}/sales", {"storage_options": options}

    def append(self, rows, **options):
        write_deltalake(
            self.path, rows, mode="append", partition_by=["day"], **self._options, **options
        )

    def overwrite(self, rows):
        day = f"day = '{rows['day'][0]}'"
        write_deltalake(self.path, rows, mode="overwrite", predicate=day, **self._options)

    def delete(self, day):
        DeltaTable(self.path, **self._options).delete(f"day = '{date(2026, 3, day)}'")

    def compact(self, day):
        DeltaTable(self.path, **self._options).optimize.compact()


class IcebergSales:
    name = "shop/sales"

    def __init__(self, base, folder, **options):
        self.uri = f"sqlite:///{folder}/catalog.db"
        self.catalog = SqlCatalog("default", uri=self.uri, warehouse=str(base), **options)
        self.catalog.create_namespace("shop")
        self.table = self.catalog.create_table("shop.sales", sales(1).schema)
        with self.table.update_spec() as spec:
            spec.add_identity("day")

    def append(self, rows):
        self.table.append(rows)

    def overwrite(self, rows):
        self.table.overwrite(rows, EqualTo("day", str(rows["day"][0])))

    def delete(self, day):
        self.table.delete(EqualTo("day", str(date(2026, 3, day))))

    def compact(self, day):
        """PyIceberg cannot, so its two snapshots are marked as Spark marks its one."""
        self.overwrite(self.table.scan(EqualTo("day", str(date(2026, 3, day)))).to_arrow())

        def as_upkeep(metadata):
            for snapshot in metadata["snapshots"][-2:]:
                snapshot["summary"]["operation"] = "replace"

        self.edit(as_upkeep)

    def edit(self, change):
        location = self.table.metadata_location
        with self.table.io.new_input(location).open() as opened:
            metadata = json.loads(opened.read())
        change(metadata)
        with self.table.io.new_output(location).create(overwrite=True) as written:
            written.write(json.dumps(metadata).encode())
        self.table.refresh()
