"""Creates files without ever replacing one."""

from pathlib import Path

from lineage_sentinel.model.errors import UsageError


def write_new(path: Path, text: str) -> bool:
    """False if something is there already, even a link that leads nowhere."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise UsageError(f"cannot make the folder {path.parent}: a file is in the way") from None
    except OSError as error:
        raise UsageError(f"cannot make the folder {path.parent}: {error.strerror}") from None
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        return False
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    return True
