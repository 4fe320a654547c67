"""Drafts as files: Markdown, and mail."""

import re
from email.message import EmailMessage
from email.policy import SMTP
from pathlib import Path

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.queries.documents import Document


def write_drafts(drafts: Document, folder: Path) -> list[Path]:
    """A draft that is there already may have been edited, so it is never overwritten."""
    named = [(f"{one['kind']}-{one['consumer']}", one) for one in drafts["notices"]]
    named += [(f"vendor-{one['dataset']['name']}", one) for one in drafts["vendor_requests"]]
    written = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, draft in named:
            stem = re.sub(r"[^\w-]+", "-", f"{drafts['id']}-{name}")[:80]
            written.append(_write(folder, stem, ".md", f"{draft['text']}\n".encode()))
            written.append(_write(folder, stem, ".eml", as_mail(draft)))
    except OSError as error:
        raise UsageError(f"cannot write drafts in {folder}: {error.strerror}") from None
    return written


def as_mail(draft: Document) -> bytes:
    """An .eml file that mail programs open as a draft."""
    mail = EmailMessage(SMTP)
    mail["X-Unsent"] = "1"
    mail["Subject"] = draft["subject"]
    if draft.get("to"):
        mail["To"] = ", ".join(" ".join(address.split()) for address in draft["to"])
    mail.set_content(draft["text"].partition("\n")[2].strip() + "\n")
    return mail.as_bytes()


def _write(folder: Path, stem: str, suffix: str, content: bytes) -> Path:
    path, copy = folder / f"{stem}{suffix}", 1
    while path.exists() and path.read_bytes() != content:
        copy += 1
        path = folder / f"{stem}-{copy}{suffix}"
    path.write_bytes(content)
    return path
