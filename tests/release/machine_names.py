"""Finds what names a machine in a kept store, inside its encoded and compressed values too."""

import getpass
import re
import socket
import zlib

from lineage_sentinel.store.packing import unpack

_BYTES = re.compile(rb"(?:X'|'\\x)([0-9A-Fa-f]+)'")  # as SQLite and PostgreSQL dump them
# By their form, since a store is tested on other machines than the one that kept it.
# `host` and process 1 are what a scenario gives in their place.
_FORMS = {
    "a boot id": r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}/\d+/\d+ \d+ [0-9a-f]{8}",
    "a host and a process id": r'"(?:\w*holder|replaces)":"(?!host[ :]1")[^"]+"',
    "an attempt's host": r"\d{8}T\d{6}-[0-9a-f]{8}@(?!host\b)[\w.-]+",
    "an absolute path": r"""(?:(?<![\w/:.*}\\<-])/|:////?)[\w.-]+/[\w./-]+|\b[A-Z]:\\\\?\w+\\""",
    "a database's user": r"(?:OWNER TO|GRANT .* TO) \S+",
}


def machine_names(data):
    """Each as (what it is, its text)."""
    text = b"\n".join(_layers(data)).decode(errors="replace")
    # A name alone could be any word: `root` is a key of every incident.
    own = "|".join(re.escape(one) for one in (socket.gethostname(), getpass.getuser()))
    forms = _FORMS | {"this host or user": rf'"(?:by|\w+_by)":"(?:{own})"'}
    return {(what, found) for what, form in forms.items() for found in re.findall(form, text)}


def _layers(data):
    yield _BYTES.sub(b"", data)
    for digits in _BYTES.findall(data):
        value = bytes.fromhex(digits.decode())
        try:
            yield unpack(value)
        except zlib.error:
            yield value
