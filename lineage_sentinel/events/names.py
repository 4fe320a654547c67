"""Names of datasets, jobs and owners, without what changes from run to run."""

import re
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from lineage_sentinel.events.partitions import split_path
from lineage_sentinel.events.secrets import MASK
from lineage_sentinel.events.values import Json, label, objects
from lineage_sentinel.model.dated_names import DATE, undated
from lineage_sentinel.model.events import DatasetRef
from lineage_sentinel.model.names import Name

_ID = re.compile(
    r"[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}"
    r"|[0-9a-f]{32,}"
    r"|(?<![0-9a-z])(?=[0-9]*[a-f])(?=[a-f]*[0-9])[0-9a-f]{16,}(?![0-9a-z])",
    re.IGNORECASE,
)
_LOGIN = re.compile(rf"(?<=://)[^/]*{re.escape(MASK)}@")
_PEOPLE = ("user:", "person:")


def job_name(namespace: Any, name: Any) -> Name | None:
    if type(namespace) is not str or not (name := label(name)):
        return None
    return _stable(label(namespace) or "", name)


def locate(namespace: Any, name: Any) -> DatasetRef | None:
    """The dataset, and the partition of it that the name points to."""
    if type(namespace) is not str or not (name := label(name)):
        return None
    return replace(_located(label(namespace) or "", name), columns={})  # its caller fills it in


@lru_cache(maxsize=32768)
def _located(namespace: str, name: str) -> DatasetRef:
    path, partition = split_path(_without_ids(name))
    dataset = _stable(namespace, path)
    ref = DatasetRef(dataset, partition.window, keys=partition.keys)
    if dataset.name.endswith(f"/{DATE}"):
        # Readers name the folder above the dates, and a project may name either.
        folder = dataset.name.removesuffix(f"/{DATE}") or "/"
        ref.name, ref.symlinks = Name(dataset.namespace, folder), (dataset,)
    elif dataset.name != path:
        ref.dated_name = path
    return ref


def dataset_name(reference: Json) -> Name | None:
    located = locate(reference.get("namespace"), reference.get("name"))
    return located.name if located else None


@lru_cache(maxsize=32768)
def table_name(namespace: str, spelled: str) -> Name | None:
    """Of a table that SQL names, as each run of that SQL does again."""
    return dataset_name({"namespace": namespace, "name": spelled})


def owner_name(value: Any) -> str | None:
    name = (label(value) or "").removeprefix("team:").strip()
    return name if name and name != MASK else None


def owners(ownership: Json) -> list[str]:
    """Teams first and people last, since it is a team that is told."""
    given = [label(owner.get("name")) or "" for owner in objects(ownership.get("owners"))]
    given.sort(key=lambda name: (name.startswith(_PEOPLE), not name.startswith("team:")))
    return list(filter(None, map(owner_name, given)))


@lru_cache(maxsize=32768)
def _stable(namespace: str, name: str) -> Name:
    return Name(_LOGIN.sub("", namespace), undated(_without_ids(name)))


@lru_cache(maxsize=32768)
def _without_ids(name: str) -> str:
    return _ID.sub("{id}", name)
