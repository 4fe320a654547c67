"""Column lineage and the `lineage` facets, joined to the event's own datasets."""

from functools import cached_property
from typing import Any

from lineage_sentinel.events import limits
from lineage_sentinel.events.datasets import Dataset, EventDraft
from lineage_sentinel.events.names import dataset_name
from lineage_sentinel.events.sql import query_of
from lineage_sentinel.events.values import Json, at, facet, label, mapping, objects, word
from lineage_sentinel.model.events import DatasetRef, Shape
from lineage_sentinel.model.names import Column, Name

_ByName = dict[tuple[str, str], DatasetRef]
_FOLDS_TO_LOWER_CASE = ("postgres", "redshift")  # schemes of OpenLineage namespaces


def link(draft: EventDraft) -> None:
    if "lineage" not in draft.job and not any(output.facets for output in draft.outputs):
        return
    linker = _Linker(draft)
    if "lineage" in draft.job:
        linker.read_entries()
    for ref, facets, _ in draft.outputs:
        if "lineage" in facets:
            linker.declare(ref, facet(facets, "lineage"))
        if "columnLineage" in facets and ref.lineage is None:
            linker.read_columns(ref, facet(facets, "columnLineage"), "inputFields")


class _Linker:
    """SQL parsers spell a table as the query did, which is not always as the event does."""

    def __init__(self, draft: EventDraft) -> None:
        self.draft = draft
        self.inputs = _by_name(draft.inputs)
        self._comparisons = 0

    @cached_property
    def _outputs(self) -> _ByName:
        return _by_name(self.draft.outputs)

    @cached_property
    def _ctes(self) -> set[str]:
        query = query_of(self.draft)
        return set(query.ctes) - {table.lower().rpartition(".")[2] for table in query.tables}

    def read_entries(self) -> None:
        for entry in objects(facet(self.draft.job, "lineage").get("entries")):
            if _is_job(entry):
                if dataset_name(entry) in (None, self.draft.event.job):
                    for name in _declared_inputs(entry):
                        self._input(name)
            elif output := dataset_name(entry):
                self.declare(self._ref(self.draft.outputs, self._outputs, output), entry)

    def declare(self, output: DatasetRef, entry: Json) -> None:
        names = _declared_inputs(entry)
        for name in names:
            self._input(name)
        # A dataset that a job feeds has all of that job's inputs.
        via_job = any(map(_is_job, objects(entry.get("inputs"))))
        if isinstance(entry.get("inputs"), list) and not via_job:
            output.inputs = names
        self.read_columns(output, entry, "inputs")

    def read_columns(self, output: DatasetRef, body: Json, key: str) -> None:
        reader = _Reader(self, output)
        lineage = {}
        for field, sources in mapping(body.get("fields")).items():
            if (name := label(field)) and (columns := reader.columns(at(sources, key))):
                lineage[name] = columns
        if "dataset" in body:
            reader.shaping |= dict.fromkeys(reader.columns(body["dataset"]))
        output.lineage = lineage or None
        output.shaped_by = tuple(reader.shaping)

    def resolve(self, name: Name, output: DatasetRef) -> Name | None:
        inputs = [dataset.ref for dataset in self.draft.inputs]
        sizes = (1 + len(ref.symlinks) + len(ref.inputs or ()) for ref in (output, *inputs))
        self._comparisons += sum(sizes)
        things = "comparisons to make between its column lineage and its datasets"
        limits.check_count(self._comparisons, limits.MOST_COMPARISONS, things)
        if matches := matching(name, inputs):
            return matches[0] if len(matches) == 1 else None
        if self._is_cte(name, output.name):
            return None
        if matching(name, [output]):
            return self._input(output.name).name
        name = _completed(name, output.name)
        ephemeral = [ref for ref in inputs if ref.shape is Shape.EPHEMERAL]
        if self.draft.event.job is None:
            _add_parent(output, name)
        elif len(ephemeral) == 1:
            _add_parent(ephemeral[0], name)  # its SQL was inlined, so the parser saw through it
        else:
            self._input(name)
        return name

    def _input(self, name: Name) -> DatasetRef:
        return self._ref(self.draft.inputs, self.inputs, name)

    def _ref(self, datasets: list[Dataset], known: _ByName, name: Name) -> DatasetRef:
        if name not in known:
            known[name] = DatasetRef(name)
            datasets.append(Dataset(known[name], {}, name.name))
            named = len(self.draft.inputs) + len(self.draft.outputs)
            limits.check_count(named, limits.MOST_DATASETS, "datasets")
        return known[name]

    def _is_cte(self, name: Name, output: Name) -> bool:
        if name.namespace != output.namespace or "/" in name.name or "." not in output.name:
            return False
        if not self.draft.sql:
            return "." not in name.name and not name.namespace.startswith("kafka")
        return name.name.lower().rpartition(".")[2] in self._ctes


class _Reader:
    """Reads the references in one output's column lineage."""

    def __init__(self, linker: _Linker, output: DatasetRef) -> None:
        self._linker = linker
        self._output = output
        self._resolved: dict[tuple[str, str], Name | None] = {}
        self.shaping: dict[Column, None] = {}

    def columns(self, references: Any) -> tuple[Column, ...]:
        found = {}
        for reference in objects(references):
            spelling = (str(reference.get("namespace")), str(reference.get("name")))
            if spelling not in self._resolved:
                self._resolved[spelling] = self._dataset(spelling, reference)
            dataset = self._resolved[spelling]
            if dataset and (field := label(reference.get("field"))):
                column = Column(dataset, field)
                found[column] = True
                if "transformations" in reference and _is_indirect(reference):
                    self.shaping[column] = None
        return tuple(found)

    def _dataset(self, spelling: tuple[str, str], reference: Json) -> Name | None:
        if listed := self._linker.inputs.get(spelling):
            return listed.name
        name = dataset_name(reference)
        return self._linker.resolve(name, self._output) if name else None


def _by_name(datasets: list[Dataset]) -> _ByName:
    """Where a name is listed twice, the first counts."""
    return {ref.name: ref for ref, _, _ in reversed(datasets)}


def _is_job(entry: Json) -> bool:
    return word(entry.get("type")) == "job"


def _declared_inputs(entry: Json) -> tuple[Name, ...]:
    datasets = (source for source in objects(entry.get("inputs")) if not _is_job(source))
    return tuple(dict.fromkeys(filter(None, map(dataset_name, datasets))))


def _is_indirect(reference: Json) -> bool:
    steps = objects(reference["transformations"])
    return any(word(step.get("type")) == "indirect" for step in steps)


def _add_parent(ref: DatasetRef, parent: Name) -> None:
    ref.inputs = tuple(dict.fromkeys((*(ref.inputs or ()), parent)))


def matching(name: Name, refs: list[DatasetRef]) -> list[Name]:
    """The datasets that a name may mean, when a query has left out a part of it."""
    for ref in refs:
        if name == ref.name or name in ref.symlinks or name.name == ref.dated_name:
            return [ref.name]
    if "/" in name.name:
        return []  # in a path, case and every folder count
    table = "." + name.name.lower().replace("__dbt__cte__", "")
    matches = {}
    for ref in refs:
        dated = ((ref.name.namespace, ref.dated_name),) if ref.dated_name else ()
        for namespace, known in (ref.name, *ref.symlinks, *dated):
            other = f".{known.lower()}"
            if namespace == name.namespace and (other.endswith(table) or table.endswith(other)):
                matches[ref.name] = True
    return list(matches)


def _completed(name: Name, output: Name) -> Name:
    """Fills in the database and schema that the query left out, from the output's."""
    if name.namespace != output.namespace or "/" in name.name:
        return name
    parts = name.name.split(".")
    if name.namespace.startswith(_FOLDS_TO_LOWER_CASE):
        parts = [part.lower() if part.isupper() else part for part in parts]
    if output.name.count(".") == 2:
        parts = output.name.split(".")[: max(0, 3 - len(parts))] + parts
    return Name(name.namespace, ".".join(parts))
