"""The steps of a script."""

import json
from dataclasses import dataclass, replace

USAGE = (10, 5)
"""The input and output tokens that a reply reports unless told otherwise."""


@dataclass(frozen=True)
class Answer:
    text: str | None
    calls: tuple
    usage: tuple | None
    finish: str
    amend: object = None
    """Changes the whole reply in place, before it is streamed."""


@dataclass(frozen=True)
class Raw:
    status: int | None
    body: bytes
    headers: dict


@dataclass(frozen=True)
class Trickle:
    step: object
    events: int
    then: str


@dataclass(frozen=True)
class Hold:
    then: object


def say(text, usage=USAGE, finish="stop"):
    """Answer in text. `usage` is (input, output) tokens, or None; "length" marks a cut-off."""
    return Answer(text, (), usage, finish)


def call(*calls, usage=USAGE, finish="tool_calls", text=None):
    """Call tools, each given as (name, arguments). Arguments in a string are sent as they are."""
    return Answer(text, calls, usage, finish)


def amended(answer, amend):
    """An answer with what only some vendors send."""
    return replace(answer, amend=amend)


def fail(status, message="Scripted failure.", code=None):
    """An error that says that trying again will not help, whatever its status."""
    error = {"type": code or "api_error", "code": code, "message": message}
    return raw(json.dumps({"type": "error", "error": error}), status, {"X-Should-Retry": "false"})


def busy(status=503, headers=None, **error):
    """An error that may pass, so that the request is repeated."""
    error = {"type": "api_error", "message": "Busy.", **error}
    return raw(json.dumps({"type": "error", "error": error}), status, headers)


def raw(body, status=200, headers=None):
    """Send exactly this body."""
    return Raw(status, body.encode(), {"Content-Type": "application/json", **(headers or {})})


def drop():
    """Read the request, and hang up without a reply."""
    return Raw(None, b"", {})


def trickle(step, events, then):
    """Stream an answer's first events, and then "drop", "end", "stall" or "repeat" the last."""
    return Trickle(step, events, then)


def hold(then=None):
    """Keep the client waiting until `release()`, and then take that step."""
    return Hold(then or say("ok"))
