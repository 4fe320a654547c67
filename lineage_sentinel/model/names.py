"""How datasets, jobs and columns are named."""

from typing import NamedTuple, TypedDict

NameJson = TypedDict("NameJson", {"namespace": str, "name": str})

BUCKETS = ("s3://", "s3a://")  # how the namespaces of files in S3 begin


class Name(NamedTuple):
    """An OpenLineage dataset or job name."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return self.name

    def to_json(self) -> NameJson:
        return {"namespace": self.namespace, "name": self.name}


class Column(NamedTuple):
    dataset: Name
    name: str
