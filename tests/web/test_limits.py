import gzip
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from http.client import HTTPResponse

import pytest

from lineage_sentinel.events.limits import MOST_BYTES
from lineage_sentinel.server import appender
from lineage_sentinel.web import connections, intake, limits
from tests.support.waiting import wait_until
from tests.support.world import MONDAY, World, event
from tests.web.guarded import serving

ONE, BATCH = "/api/v1/lineage", "/api/v1/lineage/batch"
SMALL = json.dumps(event("START", "load", "r", MONDAY)).encode()
LARGE = SMALL + b" " * 2**20


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with serving(World(tmp_path_factory.mktemp("project"))) as running:
        yield running


@pytest.fixture
def begin(site):
    """Sends a request's head, and none of its body."""
    with ExitStack() as stack:

        def begin(path, *headers):
            line = stack.enter_context(socket.create_connection(site.address, timeout=60))
            line.sendall(
                "\r\n".join([f"POST {path} HTTP/1.1", "Host: x", *headers, "\r\n"]).encode()
            )
            return line

        yield begin


def answer(line):
    response = HTTPResponse(line)
    response.begin()
    return response.status, json.loads(response.read())["error"]


def room_left(site):
    layer = site.app.middleware_stack
    while not isinstance(layer, limits.BoundedBodies):
        layer = getattr(layer, "app", None) or layer._app
    return layer._budgets[ONE].free


def admitted(begin):
    line = begin(ONE, f"Content-Length: {MOST_BYTES}", "Expect: 100-continue")
    assert line.recv(100).startswith(b"HTTP/1.1 100 ")
    return line


@pytest.mark.parametrize(
    ("path", "most", "words"),
    [(BATCH, MOST_BYTES, "64 MiB"), ("/api/v1/silences", 2**16, "64 KiB")],
)
def test_a_length_past_the_limit_is_refused_before_any_of_the_body(begin, path, most, words):
    assert answer(begin(path, f"Content-Length: {most + 1}")) == (413, f"the body is over {words}")


def test_a_body_of_no_stated_length_is_cut_off_too(site):
    for path in ("/api/v1/silences", "/sign-in"):
        assert site.http.post(path, content=iter([b" " * 2**15] * 3)).status_code == 413


def test_events_that_were_too_large_are_listed_as_rejected(site, begin):
    answer(begin(ONE, f"Content-Length: {MOST_BYTES + 1}"))
    assert site.http.post(BATCH, json=[{}] * 10_001).status_code == 413
    reasons = [one.reason for _, one in site.service.log.rejections(2)]
    assert reasons == ["it has more than 10,000 events", "the body is over 64 MiB"]


def test_uploads_that_declare_much_and_trickle_take_no_room_and_are_soon_refused(
    site, begin, monkeypatch
):
    monkeypatch.setattr(limits, "LONGEST_PAUSE", 60)
    trickling = [admitted(begin) for _ in range(3)]
    assert site.http.post(ONE, content=LARGE).status_code == 200

    monkeypatch.setattr(limits, "LONGEST_PAUSE", 0.05)
    for line in trickling:
        line.sendall(b"{")
        assert answer(line) == (408, "the body came too slowly")


def test_with_no_room_left_a_slow_upload_gives_way_and_a_quick_one_does_not(
    site, begin, monkeypatch
):
    monkeypatch.setattr(limits, "LONGEST_PAUSE", 60)
    monkeypatch.setattr(limits, "GIVES_WAY_AFTER", 600)
    stalled = [admitted(begin), admitted(begin)]
    for line in stalled:
        line.sendall(b" " * (MOST_BYTES - 1))
    wait_until(lambda: room_left(site) == 2)
    refusal = site.http.post(ONE, content=LARGE)
    assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "1")
    assert site.http.post(ONE, content=SMALL).status_code == 200

    monkeypatch.setattr(limits, "GIVES_WAY_AFTER", 0)
    assert site.http.post(ONE, content=LARGE).status_code == 200
    assert answer(stalled[0]) == (408, "the body came too slowly")


def test_an_upload_has_a_deadline_however_it_trickles(begin, monkeypatch):
    monkeypatch.setattr(limits, "LONGEST_PAUSE", 600)
    monkeypatch.setattr(limits, "LONGEST_UPLOAD", 0.05)
    assert answer(begin(ONE, "Content-Length: 100"))[0] == 408


def test_bodies_that_unpack_to_much_take_turns(site, monkeypatch):
    reading, go_on, parse = threading.Event(), threading.Event(), intake.parse_event

    def slowly(body, keep_sql):
        if len(body) == len(LARGE):
            reading.set()
            go_on.wait(60)
        return parse(body, keep_sql)

    def post(body):
        packed = gzip.compress(body)
        return site.http.post(ONE, content=packed, headers={"Content-Encoding": "gzip"}).status_code

    monkeypatch.setattr(intake, "parse_event", slowly)
    monkeypatch.setattr(intake, "LONGEST_WAIT", 0.05)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(post, LARGE)
        assert reading.wait(60)
        meanwhile = [post(LARGE + b" "), post(SMALL)]
        go_on.set()
        assert (first.result(), meanwhile, post(LARGE + b" ")) == (200, [503, 200], 200)


def test_headers_without_end_are_refused(site):
    with socket.create_connection(site.address, timeout=60) as line:
        line.sendall(b"GET / HTTP/1.1\r\nX: ".ljust(2**16 + 1, b"x"))
        assert b"over 64 KiB" in line.recv(1000)


@pytest.mark.parametrize("lines", [1, 120])
def test_whole_headers_past_the_limit_are_refused_though_they_come_in_one_piece(site, lines):
    filler = b"X: %s\r\n" % (b"x" * (120_000 // lines)) * lines
    with socket.create_connection(site.address, timeout=60) as line:
        line.sendall(b"GET /healthz HTTP/1.1\r\n%s\r\n" % filler)
        assert b"over 64 KiB" in line.recv(1000)


def test_past_the_limit_on_connections_the_oldest_idle_one_is_closed(site, monkeypatch):
    monkeypatch.setattr(connections, "_MOST_CONNECTIONS", 16)
    with ExitStack() as stack:
        connect = partial(socket.create_connection, site.address, timeout=60)
        oldest, *_, newest = (stack.enter_context(connect()) for _ in range(20))
        newest.sendall(b"GET /healthz HTTP/1.1\r\n\r\n")
        assert newest.recv(100).startswith(b"HTTP/1.1 200 ")
        with suppress(ConnectionResetError):
            assert oldest.recv(100) == b""


@pytest.mark.parametrize("sent", [b"", b"GET / HT", b"GET /icon.svg HTTP/1.1\r\n\r\n"])
def test_a_connection_whose_headers_never_end_is_closed(site, monkeypatch, sent):
    monkeypatch.setattr(connections, "LONGEST_HEADERS", 0.3)
    with socket.create_connection(site.address, timeout=60) as line:
        line.sendall(sent)
        if sent.endswith(b"\n"):
            first = HTTPResponse(line)
            first.begin()
            first.read()
            line.sendall(b"GET / HT")
        assert line.recv(1000) == b""


def test_more_than_the_store_can_take_is_told_to_come_back(site, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(appender, "_MOST_WAITING", -1)
        refusal = site.http.post(ONE, content=SMALL)
    assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "1")
    assert site.http.post(ONE, content=SMALL).status_code == 200


def test_a_full_disk_acknowledges_nothing_and_needs_no_restart(site):
    """SQLite gives the same error at its limit on pages as it does on a full disk."""

    def limit(most_pages):
        with site.service.database.writing() as connection:
            connection.exec_driver_sql(f"PRAGMA max_page_count = {most_pages}").all()

    def stored():
        entries = site.service.log.read(0, 10_000)
        return sum(getattr(one.payload, "run_id", "").startswith("full") for one in entries)

    batch = [event("START", "load", f"full-{number}", MONDAY) for number in range(500)]
    limit(1)  # which it raises to those that are in use

    refusal = site.http.post(BATCH, json=batch)
    assert (refusal.status_code, refusal.headers["Retry-After"], stored()) == (503, "1", 0)
    assert "disk is full" in refusal.json()["error"]

    limit(2**30)
    assert (site.http.post(BATCH, json=batch).status_code, stored()) == (200, 500)
    assert site.http.get("/api/v1/gate?name=any&wait=60s").json()["open"]  # the engine caught up
