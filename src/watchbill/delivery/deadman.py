"""The dead-man ping, by whose absence an outside monitor learns that this machine has died."""

import logging
import threading
from datetime import timedelta

from watchbill.delivery.reasons import Reason
from watchbill.instance import Instance

logger = logging.getLogger(__name__)

INTERVAL = timedelta(minutes=1)
TIMEOUT = timedelta(seconds=10)


class DeadMan:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._next_at = float("-inf")
        self._last_failure: Reason | None = None

    def ping(self) -> None:
        """Call after each good tick. It never waits, and makes at most one request a minute."""
        url = self._instance.config.latest().dead_man_url
        now = self._instance.clock.monotonic()
        if url and now >= self._next_at:
            self._next_at = now + INTERVAL.total_seconds()
            threading.Thread(target=self._request, args=[url], name="dead-man", daemon=True).start()

    def _request(self, url: str) -> None:
        from watchbill.delivery.channels import http

        try:
            failure = http.request("GET", url, timeout=TIMEOUT, now=self._instance.clock.now())
            reason = failure.reason if failure else None
        except Exception:  # A traceback could quote the address, which is itself the secret.
            reason = Reason.INTERNAL_ERROR
        if reason and reason != self._last_failure:
            logger.warning("The dead-man ping failed: %s. Check dead_man_url.", reason)
        self._last_failure = reason
