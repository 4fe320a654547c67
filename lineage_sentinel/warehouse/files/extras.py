"""Each format's library is installed by an extra, and is imported only when it is needed."""

from importlib.util import find_spec

from lineage_sentinel.model.errors import UsageError

_LIBRARIES = {
    "parquet": ["pyarrow"],
    "delta": ["deltalake", "pyarrow"],
    "iceberg": ["pyiceberg", "pyarrow"],
    "s3": ["fsspec", "pyarrow"],
}


def require_extra(extra: str, what: str) -> None:
    if not all(map(find_spec, _LIBRARIES[extra])):
        raise UsageError(f"to read {what}, install lineage-sentinel[{extra}]")
