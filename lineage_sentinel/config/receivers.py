"""Each receiver's settings. To add one, write its class and add it to `ReceiverSettings`."""

import re
from datetime import timedelta
from typing import Annotated, Literal, Self, get_args
from urllib.parse import parse_qs, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from lineage_sentinel.config.values import (
    ANY_CASE,
    Duration,
    Names,
    Secret,
    SecretUrl,
    Settings,
    Url,
    one_or_many,
)


def _credential(secret: SecretStr) -> SecretStr:
    # A client that cannot send it would quote it in its error.
    if not re.fullmatch(r"[ -~]+", secret.get_secret_value()):
        raise ValueError("must be one line of ASCII")
    return secret


def _address(text: str) -> str:
    if not re.fullmatch(r"[\w.!#$%&'*+/=^`{|}~-]+@[\w.-]+", text, re.ASCII):
        raise ValueError(f"{text!r} is not one plain address, such as on-call@example.com")
    return text


def _slack_users(users: tuple[str, ...]) -> tuple[str, ...]:
    if not users:
        raise ValueError("names nobody: leave it out to let everyone in the channel act")
    for user in users:
        if not re.fullmatch(r"[UW][A-Z0-9]{2,}", user):
            raise ValueError(f"{user!r} is not a member ID, such as U012AB3CD: names can change")
    return users


def _labels(labels: dict[str, str]) -> dict[str, str]:
    for name in labels:
        if not re.fullmatch(r"[a-zA-Z_]\w*", name, re.ASCII):
            raise ValueError(f"{name!r} is not a label's name: use letters, digits and _")
        if name in ("alertname", "severity", "kind", "team", "incident", "key"):
            raise ValueError(f"the label {name!r} is set for each alert, and cannot be given")
    return labels


def _one_or_more_urls(value: object) -> object:
    if value in ([], ()):
        raise ValueError("needs at least one address")
    return one_or_many(value)


Credential = Annotated[Secret, AfterValidator(_credential)]
Address = Annotated[str, AfterValidator(_address)]


class AnyReceiver(Settings):
    fallback: str | None = None
    """The receiver that gets a P1 which this one cannot deliver."""


class ConsoleSettings(AnyReceiver):
    type: Literal["console"] = "console"
    """Prints each notification."""


class PagerDutySettings(AnyReceiver):
    type: Literal["pagerduty"] = "pagerduty"
    """Sends to PagerDuty's Events API v2."""
    routing_key: Secret
    """The integration key."""
    url: Url = "https://events.pagerduty.com/v2/enqueue"
    """The address of the Events API."""
    webhook_secret: Secret | None = None
    """Signs the webhook by which PagerDuty tells of acknowledgements."""
    api_token: Credential | None = None
    """A REST API key, to look up the incident that such a webhook names."""


class SlackSettings(AnyReceiver):
    type: Literal["slack"] = "slack"
    """Posts to Slack, through a webhook or as a bot."""
    url: SecretUrl | None = None
    """Alone: an incoming webhook. With `token`: the API's base."""
    token: Credential | None = None
    """A bot token with `chat:write`."""
    channel: str | None = None
    """A channel that the bot has joined."""
    signing_secret: Secret | None = None
    """The Slack app's. With it, pages and tickets have [buttons](receivers.md#buttons)."""
    users: Annotated[Names, AfterValidator(_slack_users)] | None = None
    """The member IDs of those who may press them, if not everyone in the channel."""
    silence_for: Annotated[Duration, Field(gt=timedelta(0), le=timedelta(days=7))] = timedelta(
        hours=1
    )
    """How long the Silence button silences for."""

    @model_validator(mode="after")
    def _webhook_or_bot(self) -> Self:
        if bool(self.token) != bool(self.channel) or not (self.url or self.token):
            raise ValueError("Slack needs a webhook's url, or else a bot's token and channel")
        if self.users and not self.signing_secret:
            raise ValueError("`users` is about buttons, which need a signing_secret")
        return self


class TeamsSettings(AnyReceiver):
    type: Literal["teams"] = "teams"
    """Posts to Microsoft Teams, through a flow in Workflows."""
    url: SecretUrl
    """The address of the flow's webhook."""
    connection: str | None = None
    """Any name for the account that the flow posts as. Receivers with one share its rate limit."""

    @model_validator(mode="after")
    def _is_a_flow(self) -> Self:
        host = urlsplit(self.url.get_secret_value()).hostname or ""
        if host.endswith("webhook.office.com"):
            raise ValueError("Microsoft has retired connectors: make a webhook in Workflows")
        return self


class IncidentIoSettings(AnyReceiver):
    type: Literal["incident_io"] = "incident_io"
    """Sends to an HTTP alert source of incident.io."""
    url: SecretUrl
    """The source's address."""
    token: Credential | None = None
    """The source's token, unless `url` has it."""

    @model_validator(mode="after")
    def _has_a_token(self) -> Self:
        if not self.token and "token" not in parse_qs(urlsplit(self.url.get_secret_value()).query):
            raise ValueError("incident.io needs the alert source's token")
        return self


class AlertmanagerSettings(AnyReceiver):
    type: Literal["alertmanager"] = "alertmanager"
    """Sends to Prometheus Alertmanager."""
    url: Annotated[tuple[SecretUrl, ...], BeforeValidator(_one_or_more_urls)]
    """Its address, or a list of every instance of its cluster."""
    token: Credential | None = None
    """A bearer token, for a proxy in front of it."""
    labels: Annotated[dict[str, str], AfterValidator(_labels)] = Field(default_factory=dict)
    """More labels for each alert, to route by."""


class JiraSettings(AnyReceiver):
    type: Literal["jira"] = "jira"
    """Opens issues in Jira Cloud."""
    url: Url
    """The site, such as `https://example.atlassian.net`."""
    user: str
    """The account's e-mail address."""
    token: Credential
    """The account's API token."""
    project: str
    """The project's key."""
    issue_type: str = "Task"
    """The type of the issues that it opens."""
    transition: str | None = None
    """The name of the one that closes an issue, if not one that leads to Done."""


class EmailSettings(AnyReceiver):
    type: Literal["email"] = "email"
    """Sends mail over SMTP."""
    host: str
    """The SMTP server."""
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    """Its port, if not the usual one for `security`."""
    security: Annotated[Literal["starttls", "tls", "none"], ANY_CASE] = "starttls"
    """How the connection is encrypted."""
    user: str | None = None
    """Who to sign in as."""
    password: Credential | None = None
    """That user's password."""
    sender: Address
    """One plain address."""
    to: Annotated[tuple[Address, ...], BeforeValidator(one_or_many)]
    """One plain address, or a list."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if not self.to:
            raise ValueError("`to` needs at least one address")
        if bool(self.user) != bool(self.password):
            raise ValueError("give both user and password, or neither")
        if self.password and self.security == "none":
            raise ValueError("a password is never sent in the clear: use starttls or tls")
        return self


class WebhookSettings(AnyReceiver):
    type: Literal["webhook"] = "webhook"
    """Posts signed JSON."""
    url: SecretUrl
    """Gets a `POST` for each delivery."""
    secret: Secret
    """The key of the signature."""


ReceiverSettings = (
    ConsoleSettings
    | PagerDutySettings
    | SlackSettings
    | TeamsSettings
    | IncidentIoSettings
    | AlertmanagerSettings
    | JiraSettings
    | EmailSettings
    | WebhookSettings
)

RECEIVER_TYPES: dict[str, type[ReceiverSettings]] = {
    kind.model_fields["type"].default: kind for kind in get_args(ReceiverSettings)
}
