"""Limits on the rate of requests. Each kind of caller has its own, so none can starve the owner."""

from dataclasses import dataclass

from watchbill.base.clock import Clock
from watchbill.web.credentials import Role


@dataclass(frozen=True)
class Rate:
    per_second: int
    burst: int


WEBHOOKS = "webhooks"
"""Who sent one is known only once its body has been read."""
COOKIES = "cookies"
"""A cookie without its key: a browser that follows a link, or whoever else was sent the cookie."""

RATES: dict[str | None, Rate] = {
    Role.OWNER: Rate(50, 300),
    Role.TRIGGER: Rate(5, 60),
    Role.METRICS: Rate(2, 20),
    WEBHOOKS: Rate(100, 2000),
    COOKIES: Rate(200, 2000),
    None: Rate(10, 100),
}


class Allowances:
    """A token bucket for each role, and one for strangers. Only the event loop calls it."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._left = {role: (float(rate.burst), clock.monotonic()) for role, rate in RATES.items()}

    def take(self, role: str | None) -> bool:
        rate, now = RATES[role], self._clock.monotonic()
        left, then = self._left[role]
        left = min(rate.burst, left + (now - then) * rate.per_second)
        allowed = left >= 1
        self._left[role] = (left - allowed, now)
        return allowed
