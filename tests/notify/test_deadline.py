"""A receiver that answers a byte at a time, or without end."""

import socket
import threading
import time
from contextlib import contextmanager, suppress

import pytest

from lineage_sentinel.config.receivers import EmailSettings, WebhookSettings
from lineage_sentinel.notify.receiver import Receiver
from lineage_sentinel.notify.receivers.email import Email

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 999999999999\r\n\r\n"


@contextmanager
def answering(first, again, pause):
    def answer():
        with suppress(OSError), listener.accept()[0] as line:
            line.sendall(first)
            while True:
                line.sendall(again)
                time.sleep(pause)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        yield listener.getsockname()[1]


def webhook(port):
    return WebhookSettings(type="webhook", url=f"http://127.0.0.1:{port}/", secret="s" * 32)


def delivered(rig, settings):
    rig.add("slow", settings)
    rig.queue("slow", "trigger", "a")
    rig.deliver()
    return rig.outbox.states(["a"])[0]


@pytest.mark.parametrize(
    ("first", "state"),
    [(b"HTTP/1.1 200 OK\r\nX: ", "pending"), (OK.replace(b"200", b"500"), "pending"), (OK, "sent")],
    ids=["its headers", "an error's body", "the body after a success"],
)
def test_an_answer_that_drips_is_cut_off(rig, monkeypatch, first, state):
    monkeypatch.setattr(Receiver, "longest_delivery", 1.5)
    with answering(first, b"x", 0.05) as port:
        result = delivered(rig, webhook(port))
    assert (result.state, result.attempts) == (state, 1)


def test_an_answer_without_end_is_read_only_so_far(rig, monkeypatch):
    monkeypatch.setattr(Receiver, "longest_delivery", 3600)
    with answering(OK, b"x" * 2**16, 0.001) as port:
        result = delivered(rig, webhook(port))
    assert result.state == "sent"


def test_so_is_a_mail_servers_greeting(rig, monkeypatch):
    monkeypatch.setattr(Email, "longest_delivery", 0.3)
    mail = {"host": "127.0.0.1", "sender": "a@example.com", "to": "b@example.com"}
    with answering(b"", b"220-wait\r\n", 0.05) as port:
        result = delivered(rig, EmailSettings(type="email", port=port, security="none", **mail))
    assert (result.state, result.error) == ("pending", "no answer in time")
