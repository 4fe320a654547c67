"""A category's values are row values. Unless they may be shown, only digests leave the worker."""

import hashlib
import hmac
from functools import cache

from lineage_sentinel.config.connections import WarehouseSettings
from lineage_sentinel.model.measurements import Measurement, MeasureRequest

_DIGEST_LENGTH = 8


class Labels:
    """The key comes from the warehouse's settings, which the store never holds."""

    def __init__(self, settings: WarehouseSettings, request: MeasureRequest) -> None:
        self._shows_values = request.show_values
        if settings.digest_key:
            self._secret = settings.digest_key.get_secret_value()
        else:
            arguments = sorted(settings.connect_args.get_secret_value().items())
            self._secret = f"{settings.url.get_secret_value()} {arguments}"

    def put_on(self, measurement: Measurement) -> None:
        measurement.labels = self._digest("")
        for column, stats in measurement.columns.items():
            if counts := stats.values:
                names = dict(sorted((self._digest(f"{column}={value}"), value) for value in counts))
                stats.values = {digest: counts[value] for digest, value in names.items()}
                stats.names = names if self._shows_values else None

    def _digest(self, text: str) -> str:
        digest = hmac.digest(_key(self._secret), text.encode(errors="replace"), "sha256")
        return digest.hex()[:_DIGEST_LENGTH]


@cache
def _key(secret: str) -> bytes:
    """Slow on purpose, so that a digest of a known value does not give a password away."""
    return hashlib.scrypt(secret.encode(), salt=b"lineage-sentinel", n=2**14, r=8, p=1)
