"""The ways in which an event is packed into a message."""

import gzip
import json
import pickle
import uuid
import zlib

import kombu
import pytest
from kombu.compression import compress

from lineage_sentinel.events.limits import MOST_BYTES
from lineage_sentinel.events.parse import parse_event
from lineage_sentinel.intake.messages import read_message
from tests.intake.feeding import document, raw
from tests.support.world import at


def enveloped(body, **options):
    """As kombu writes it to a broker that has no properties of its own, such as Redis."""
    with kombu.Connection("memory://") as connection:
        queue = kombu.Queue(uuid.uuid4().hex)
        connection.Producer().publish(body, routing_key=queue.name, declare=[queue], **options)
        return json.dumps(connection.default_channel._get(queue.name)).encode()


@pytest.mark.parametrize(
    "pack",
    [
        bytes,
        gzip.compress,
        lambda body: json.dumps(body.decode()).encode(),
        enveloped,
        lambda body: enveloped(body.decode(), serializer="json", compression="gzip"),
        lambda body: enveloped(body, serializer="json", compression="lzma"),
        lambda body: gzip.compress(enveloped(body)),
    ],
)
def test_every_packing_gives_the_same_event(pack):
    body = raw("load")
    assert read_message(pack(body), "here", "anything/else") == parse_event(body)


@pytest.mark.parametrize("method", ["gzip", "bzip2", "lzma"])
def test_kombus_compressions_are_told_by_its_header(method):
    body = raw("load")
    packed, kind = compress(body, method)
    assert read_message(packed, "here", headers={"compression": kind}) == parse_event(body)
    assert "may be compressed" in read_message(packed, "here").reason


def test_kombus_own_spelling_of_times_and_ids_is_read():
    plain = document("load")
    typed = plain | {"eventTime": at(0), "run": {"runId": uuid.UUID(plain["run"]["runId"])}}
    assert read_message(enveloped(typed), "here") == parse_event(json.dumps(plain).encode())


def test_a_pickle_is_refused_by_name_and_never_loaded(tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "loaded").touch, ()

    refused = read_message(pickle.dumps(Touch()), "here", "application/x-python-serialize")
    assert refused.reason == "it is serialized as pickle, and only JSON is read"
    assert not (tmp_path / "loaded").exists()


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: enveloped(bytes(MOST_BYTES + 1), compression="gzip"), "over 64 MiB unpacked"),
        (lambda: b'{"run": {"__type__": "uuid", "__value__": 7}}', "no eventTime"),
        (lambda: b"\x1f\x8b, not really", "not valid gzip"),
        (lambda: enveloped({"job": {}}), "no eventTime"),
        (lambda: b'{"body": "?", "properties": {"body_encoding": "base64"}}', "no eventTime"),
        (lambda: b'"\\ud800"', "not an OpenLineage event"),
    ],
)
def test_what_cannot_be_unpacked_says_why(make, reason):
    assert reason in read_message(make(), "here").reason


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: zlib.compress(bytes(MOST_BYTES + 1), 1), "over 64 MiB unpacked"),
        (lambda: zlib.compress(raw("load"))[:-9], "cut short"),
        (lambda: b"not really", "cannot be decompressed"),
    ],
)
def test_what_cannot_be_decompressed_says_why(make, reason):
    refused = read_message(make(), "here", headers={"compression": "application/x-gzip"})
    assert reason in refused.reason
