"""Compresses the JSON that the store keeps."""

import zlib

_LEAST_WINDOW = 12  # bits
_HEADERS = (b"H", b"X", b"h", b"x")  # how zlib begins, by the size of its window, and no JSON does
# What most events, runs and writes say, which makes a short one a third smaller.
# Stored bodies refer to these very bytes, so they can never change.
_COMMON_TEXT = (
    b'"measurements":{"warehouse":{"source":"warehouse","at":"20'
    b'"findings":[{"check":"volume","status":"ok","fault":"rows","value":,"baseline":,'
    b'"warn":0.15,"critical":0.35,"off":-0.0,"source":"events","promised":false},'
    b'{"check":"null_rate","status":"ok","fault":"nulls","column":"'
    b'"band":[null,"the usual is the median of the last 7 good writes; both edges are as the'
    b' contract states; the upper edge is at the default",false,false]},'
    b'{"check":"schema","status":"ok","fault":"schema",'
    b'{"id":,"dataset":["","started":"20","reads":[["","window":["20","nominal":"20'
    b'"touched":"20"writes":[[0,["'
    b'"schema":{"id":"bigint","integer","numeric","double precision","boolean","timestamp",'
    b'"varchar","text"},"lineage":{"uses":{},"rows":,"columns":{"nulls":'
    b'"events":[{"entry":"event","time":"20","type":"START","type":"COMPLETE","job":["",'
    b'"run_id":"","producer":"","parent_id":"","nominal_start":"20T00:00:00Z",'
    b'"nominal_end":"20T00:00:00Z","inputs":[{"name":["postgres://"]}],"outputs":[{"name":["'
)


def is_packed(body: bytes) -> bool:
    return body.startswith(_HEADERS)


def pack(body: bytes) -> bytes:
    """To set up for a full window takes several times as long as to compress a short body."""
    window = min(max(len(body).bit_length(), _LEAST_WINDOW), zlib.MAX_WBITS)
    level = 3 if window == _LEAST_WINDOW else 6
    packer = zlib.compressobj(level, wbits=window, memLevel=window - 8, zdict=_COMMON_TEXT)
    return packer.compress(body) + packer.flush()


def unpack(body: bytes) -> bytes:
    """Also of what an earlier release packed, without the common text."""
    return zlib.decompressobj(zdict=_COMMON_TEXT).decompress(body)
