"""The lines that an owner types in a chat. One counts only as the whole message."""

import re
import unicodedata

_MENTION = r"RUNBOOK\s+(?:(?:APPROVE|RESUME|REVISE)\s+(?:[ADR]-|sha256=|option=)|RELEASE\b)"
_WHOLE = r"RUNBOOK\s+(?:(APPROVE|RESUME|REVISE)\s+([\w.:=-]{1,100})|RELEASE)"


class Line:
    def __init__(self, verb: str, argument: str, idea: str) -> None:
        self.verb = verb
        self.argument = argument
        self.idea = idea


def is_mentioned(message: str) -> bool:
    return "runbook" in message.lower() and re.search(_MENTION, message, re.I) is not None


def parse(message: str) -> Line | None:
    """Letter case, spacing and full-width punctuation are forgiven, and other words are not."""
    first, _, rest = message.removeprefix("\ufeff").strip().partition("\n")
    found = re.fullmatch(_WHOLE, unicodedata.normalize("NFKC", first).strip(), re.I)
    if found is None:
        return None
    verb, idea = (found[1] or "RELEASE").upper(), rest.strip().replace("\r\n", "\n")
    return Line(verb, found[2] or "", idea) if bool(idea) == (verb == "REVISE") else None
