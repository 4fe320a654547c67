"""Slack: an incoming webhook, one message per delivery; or, given a token, a bot."""

from lineage_sentinel.config.receivers import SlackSettings
from lineage_sentinel.model.notifications import Delivery
from lineage_sentinel.model.time import SECOND
from lineage_sentinel.notify.http import post, reach, url_secrets
from lineage_sentinel.notify.rate_limit import Limit
from lineage_sentinel.notify.receiver import Receiver
from lineage_sentinel.notify.receivers.slack_bot import SlackBot
from lineage_sentinel.notify.slack_message import message
from lineage_sentinel.store.outbox import Memo


class SlackWebhook(Receiver):
    def __init__(self, url: str) -> None:
        self._url = url
        self.secrets = url_secrets(url)
        self.limit = Limit(url, interval=SECOND, burst=3)

    def send(self, delivery: Delivery, memo: Memo | None) -> None:
        post(self._url, message(delivery.notification))

    def probe(self) -> str:
        reach(self._url)
        return "its host answers; the webhook's path is untried"


def _webhook_or_bot(settings: SlackSettings) -> Receiver:
    url = settings.url.get_secret_value() if settings.url else "https://slack.com/api"
    if settings.token and settings.channel:
        return SlackBot(url, settings.token.get_secret_value(), settings.channel)
    return SlackWebhook(url)


RECEIVER = _webhook_or_bot
