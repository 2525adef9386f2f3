"""What a provider means by an error: why it refused, and when it will take the request."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from email.utils import parsedate_to_datetime
from typing import Any
from zoneinfo import ZoneInfo

LONGEST_WAIT_SECONDS = 32 * 24 * 3600
"""No usage window is longer than a month, so a longer wait is a mistake."""

_SPENT = (
    *("billing_error", "enforced_spend_limit_reached"),  # Anthropic's. The rest are OpenAI's.
    *("billing_hard_limit_reached", "credit_balance_exhausted", "insufficient_quota"),
    *("organization_spend_limit_exceeded", "organization_usage_limit_exceeded"),
    *("project_spend_limit_exceeded", "usage_limit_reached"),
)
_EXACT_CODES = {
    **dict.fromkeys(_SPENT, "no-credit"),
    "content_filter": "content-filter",  # Azure's.
    "context_length_exceeded": "prompt-too-long",
    "exceed_context_size_error": "prompt-too-long",  # llama.cpp's.
    "invalid_prompt": "rejected-request",
    "rate_limit_error": "rate-limited",
    "rate_limit_exceeded": "rate-limited",
}
_STATUSES = {
    401: "rejected-key",
    402: "no-credit",
    403: "rejected-key",
    404: "unknown-model",
    408: "provider-error",
    413: "prompt-too-long",
    429: "rate-limited",
}
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, OverflowError)
_REASON_KEYS = ("error", "Error", "message", "Message", "detail")
_PAGE_TITLE = re.compile(r"<title>([^<]+)</title>", re.IGNORECASE)


@dataclass(frozen=True)
class Rejection:
    status: int
    """Under 300 for an error that came in the middle of a reply."""
    headers: Mapping[str, str]
    """With names in lower case."""
    error: Mapping[str, Any]
    """The error object of the body. Empty if there is none."""
    at: datetime

    @property
    def exact_code(self) -> str | None:
        """What the body says, where that is more than a status can."""
        if self._window_reopens_in() is not None:
            return "rate-limited"
        if _part(self.error, "metadata").keys() & {"flagged_input", "reasons"}:
            return "content-filter"  # OpenRouter's moderation, which has the status of a bad key.
        inner = _part(self.error, "details").get("error_code")
        named = (inner, self.error.get("code"), self.error.get("type"))
        return next(filter(None, (_EXACT_CODES.get(str(each)) for each in named)), None)

    @property
    def code(self) -> str:
        if exact := self.exact_code:
            return exact
        status = self.status
        if status < 300:
            inner = self.error.get("code")  # Where a gateway puts the status that it was given.
            if not (isinstance(inner, int) and 400 <= inner < 500):
                return "broken-off"
            status = inner
        if status < 400:
            return "provider-moved"
        return "provider-error" if status >= 500 else _STATUSES.get(status, "rejected-request")

    @property
    def retry_after(self) -> float | None:
        """Seconds to wait: zero if it does not say, and None if it says that nothing will help."""
        named = (each for each in self._waits() if each is not None and each >= 0)
        if (wait := next(named, None)) is not None:
            return min(wait, LONGEST_WAIT_SECONDS)
        # OpenAI's and Anthropic's own clients obey this header.
        return None if self.headers.get("x-should-retry") == "false" else 0

    def _waits(self) -> Iterator[float | None]:
        headers = self.headers
        yield self._window_reopens_in()
        with suppress(*_UNREADABLE):
            yield float(headers["retry-after-ms"]) / 1000
        with suppress(*_UNREADABLE):
            yield float(headers["retry-after"])
        with suppress(*_UNREADABLE):
            moment = parsedate_to_datetime(headers["retry-after"])
            yield (moment.replace(tzinfo=moment.tzinfo or UTC) - self.at).total_seconds()
        for detail in self._google_details():
            with suppress(*_UNREADABLE):
                yield float(detail["retryDelay"].removesuffix("s"))

    def _window_reopens_in(self) -> float | None:
        """For the usage window of a ChatGPT plan, of a Claude plan, or of Gemini's daily quota."""
        now = self.at.timestamp()
        with suppress(*_UNREADABLE):
            return float(self.error["resets_in_seconds"])
        with suppress(*_UNREADABLE):
            return float(self.error["resets_at"]) - now
        with suppress(*_UNREADABLE):
            is_used_up = self.headers["anthropic-ratelimit-unified-status"] == "rejected"
            if is_used_up and self.status == 429:
                return float(self.headers["anthropic-ratelimit-unified-reset"]) - now
        if any("PerDay" in str(each.get("violations")) for each in self._google_details()):
            pacific = ZoneInfo("America/Los_Angeles")
            tomorrow = self.at.astimezone(pacific).date() + timedelta(days=1)
            return datetime.combine(tomorrow, time(), pacific).timestamp() - now
        return None

    def _google_details(self) -> list[dict[str, Any]]:
        details = self.error.get("details")
        listed = details if isinstance(details, list) else []
        return [each for each in listed if isinstance(each, dict)]


def error_in(body: object) -> dict[str, Any]:
    """The error object of a body. Gemini's chat completions put the body in a list."""
    if isinstance(body, list) and body:
        body = body[0]
    return _part(body, "error") if isinstance(body, dict) else {}


def reason_in(body: object) -> str:
    """The sentence in an error's body, or the title of a proxy's page. Failing that, all of it."""
    with suppress(RecursionError):
        return _reason_in(body)
    return ""


def _reason_in(body: object) -> str:
    if isinstance(body, str):
        if body.lstrip().startswith(("{", "[")):
            with suppress(ValueError):
                return _reason_in(json.loads(body))
        title = _PAGE_TITLE.search(body)
        return (title[1] if title else body).strip()
    if isinstance(body, list) and len(body) == 1:
        return _reason_in(body[0])
    if isinstance(body, dict):
        # OpenRouter's own message says only that the provider behind it failed.
        places = (_part(body, "metadata").get("raw"), *map(body.get, _REASON_KEYS))
        if inner := next(filter(None, places), None):
            return _reason_in(inner)
    return json.dumps(body, ensure_ascii=False, default=str) if body else ""


def _part(holder: Mapping[str, Any], key: str) -> dict[str, Any]:
    part = holder.get(key)
    return part if isinstance(part, dict) else {}
