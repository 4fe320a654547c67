"""E-mail over SMTP. Whatever follows a trigger is a reply to it."""

import logging
import smtplib
import socket
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from email.message import EmailMessage

from lineage_sentinel.config.receivers import EmailSettings
from lineage_sentinel.model.notifications import Delivery
from lineage_sentinel.notify import receiver
from lineage_sentinel.notify.deadline import watch, within
from lineage_sentinel.notify.text import cut, one_line, plain_text, title
from lineage_sentinel.store.outbox import Memo

logger = logging.getLogger(__name__)

TIMEOUT = 20.0  # seconds, for each answer: some servers delay their greeting on purpose
_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_BODY = 1_000_000


class _Plain(smtplib.SMTP):
    def _get_socket(self, host: str, port: int, timeout: float) -> socket.socket:
        connected = socket.create_connection((host, port), timeout)
        watch(connected)
        return connected


class _Tls(smtplib.SMTP_SSL, _Plain):
    """It wraps the socket that `_Plain` makes."""


class Email(receiver.Receiver):
    longest_delivery = 45.0

    def __init__(self, settings: EmailSettings) -> None:
        self._settings = settings
        self._password = settings.password.get_secret_value() if settings.password else ""
        self.secrets = [self._password]

    def send(self, delivery: Delivery, memo: Memo | None) -> Memo:
        # The same on every try, so that a mailbox can drop a repeat.
        message_id = f"<{receiver.delivery_id(delivery)}@{self._settings.sender.partition('@')[2]}>"
        first = memo.notes.get("message_id") if memo else None
        message = self._message(delivery, message_id, first)
        with self._session() as server:
            refused = server.send_message(message, self._settings.sender, self._settings.to)
        if refused:
            logger.error("NOT DELIVERED to %s: %s", _listed(refused), title(delivery.notification))
        return Memo(notes={"message_id": first or message_id})

    def probe(self) -> str:
        with self._session() as server:
            server.ehlo_or_helo_if_needed()
        proved = "its login is accepted" if self._settings.user else "its server answers"
        return f"{proved}; the addresses are untried"

    def _message(self, delivery: Delivery, message_id: str, first: str | None) -> EmailMessage:
        notification = delivery.notification
        message = EmailMessage()
        # "=?" starts an encoded word, which would be decoded, line breaks and all.
        message["Subject"] = cut(title(notification), 250).replace("=?", "= ?")
        message["From"] = f"Lineage Sentinel <{self._settings.sender}>"
        message["To"] = ", ".join(self._settings.to)
        message["Date"] = notification.at
        message["Message-ID"] = message_id
        message["Auto-Submitted"] = "auto-generated"  # no out-of-office replies
        if first:
            message["In-Reply-To"] = message["References"] = first
        message.set_content(cut(plain_text(notification), _BODY), cte="quoted-printable")
        return message

    @contextmanager
    def _session(self) -> Iterator[smtplib.SMTP]:
        with within(self.longest_delivery) as deadline:
            try:
                with closing(self._connect()) as server:
                    if self._settings.security == "starttls":
                        server.starttls(context=ssl.create_default_context())
                    if self._settings.user:
                        server.login(self._settings.user, self._password)
                    yield server
                    with suppress(OSError):  # the server has the message by now
                        server.quit()
            except OSError as error:  # smtplib's and ssl's errors too
                raise _delivery_error(TimeoutError() if deadline.has_passed else error) from None

    def _connect(self) -> smtplib.SMTP:
        host, security = self._settings.host, self._settings.security
        port = self._settings.port or _PORTS[security]
        if security == "tls":
            return _Tls(host, port, timeout=TIMEOUT, context=ssl.create_default_context())
        return _Plain(host, port, timeout=TIMEOUT)


def _delivery_error(error: OSError) -> Exception:
    if isinstance(error, TimeoutError) or isinstance(error.__context__, TimeoutError):
        return receiver.NoAnswerError("no answer in time")
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        is_final = all(code >= 500 for code, _ in error.recipients.values())
        cause = _listed(error.recipients)
    elif isinstance(error, smtplib.SMTPResponseException):
        is_final, cause = error.smtp_code >= 500, _reply(error.smtp_code, error.smtp_error)
    else:
        is_final = isinstance(error, smtplib.SMTPNotSupportedError)
        cause = f"{type(error).__name__}: {error}"
    return receiver.CallRefusedError(cause) if is_final else receiver.RetryError(cause)


def _listed(refused: dict[str, tuple[int, bytes]]) -> str:
    return ", ".join(f"{address} ({_reply(*reply)})" for address, reply in refused.items())


def _reply(code: int, text: bytes | str) -> str:
    return one_line(
        f"SMTP {code} {text if isinstance(text, str) else text.decode(errors='replace')}"
    )


RECEIVER = Email
