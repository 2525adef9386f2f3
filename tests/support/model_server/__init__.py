"""A scripted model on loopback that speaks the protocols of OpenAI, Anthropic, Google and Bedrock.

    with ModelServer() as server:
        server.script(call(("read_file", {"path": "a.txt"})), say("Done."))
        ...  # Give a provider server.url as its base_url.
        assert server.requests[0].tool_names == ["read_file"]

Steps are used in order, one for each request, and the last one repeats. A reply is streamed when
the request asks for that.
"""

from tests.support.model_server.requests import Request, asked_in
from tests.support.model_server.server import ModelServer
from tests.support.model_server.steps import (
    USAGE,
    amended,
    busy,
    call,
    drop,
    fail,
    hold,
    raw,
    say,
    trickle,
)

__all__ = [
    "USAGE",
    "ModelServer",
    "Request",
    "amended",
    "asked_in",
    "busy",
    "call",
    "drop",
    "fail",
    "hold",
    "raw",
    "say",
    "trickle",
]
