"""Credentials that nobody named, known by their shape, in text that others will read.

This guesses, so it is for messages and reports, and never for what a program reads back. The
vendors' patterns are those of detect-secrets. RE2 runs them: in `re`, some take quadratic time.
"""

import re
from functools import cache
from typing import Any

PLACEHOLDER = "[redacted credential]"

_VENDORS = (
    *("AWSKeyDetector", "AzureStorageKeyDetector", "DiscordBotTokenDetector"),
    *("GitHubTokenDetector", "JwtTokenDetector", "MailchimpDetector", "OpenAIDetector"),
    *("PypiTokenDetector", "SendGridDetector", "SlackDetector", "SquareOAuthDetector"),
    *("StripeDetector", "TelegramBotTokenDetector", "TwilioKeyDetector"),
)
_REST_OF_A_TOKEN = r"(?:[\w+/=.-]*[\w=])?"
"""A detector needs to match only the start of one."""

_OTHER_TOKENS = (
    r"\b(?:sk-|github_pat_|gl(?:pat|dt|rt|ptt|oas)-|AIza)[\w-]{20,}",
    r"\b(?:hf|npm)_[A-Za-z0-9]{30,}",
    r"(?s:-----BEGIN [A-Z0-9 ]*PRIVATE KEY.*?(?:-----END [A-Z0-9 ]*-----|$))",
)
_VALUE = r"[\w!#%*+@^~-][\w!#$%*+./=@^~-]{5,}"
"""Not a path, a variable or a placeholder."""
_PLAIN_WORDS = re.compile(rb"(?:--)?[A-Za-z][a-z]{0,14}(?:[-_./][a-z]{1,15})*\.?")


def scrub(text: str) -> str:
    data = text.encode(errors="surrogatepass")
    for pattern in _patterns():
        data = pattern.sub(_hide, data)
    return data.decode(errors="surrogatepass")


def _hide(found: Any) -> bytes:
    """A label stays. So does prose that only looks labelled, as in "password: required"."""
    parts = found.groupdict()
    if _PLAIN_WORDS.fullmatch(parts.get(b"maybe", b"")):
        return bytes(found.group())
    return bytes(parts.get(b"label", b"") + PLACEHOLDER.encode() + parts.get(b"after", b""))


@cache
def _patterns() -> list[Any]:
    import re2  # type: ignore[import-untyped]
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
    from detect_secrets.plugins.keyword import DENYLIST

    detectors: dict[str, Any] = get_mapping_from_secret_type_to_class()
    vendors = "|".join(
        f"(?{'i' if pattern.flags & re.IGNORECASE else ''}:{pattern.pattern})"
        for detector in detectors.values()
        if detector.__name__ in _VENDORS
        for pattern in detector.denylist
    )
    words = "|".join([*DENYLIST, "token", "(?:api|access|secret)[ _-]?key"])
    name = rf"(?i:{words})[\"']?"
    # A model writes Markdown, where the label may be bold and the value in backticks.
    labelled = rf"{name}(?:\*\*|`)? *(?:[:=]|\x{{ff1a}})(?:\*\*)? *"
    in_prose = rf"{labelled}|(?i:\bbearer +(?:token +)?|--(?:password|token|api-key) +)"
    sources = (
        "|".join([f"(?:{vendors}){_REST_OF_A_TOKEN}", *_OTHER_TOKENS]),
        r"(?P<label>://[^\s:/@]*:)[^\s/\[]+(?P<after>@)",
        rf"(?P<label>(?i:authorization[\"']?[:=] *[\"'`]?(?:bearer|basic|token) +`?)){_VALUE}",
        rf"(?P<label>{name}(?:=| *[:=] *[\"'])){_VALUE}",
        rf"(?P<label>(?:{in_prose})[\"'`]?)(?P<maybe>{_VALUE})",
    )
    return [re2.compile(source.encode()) for source in sources]
