"""What a call must be like to be held, and what the model is told of calls that are not made.

A held call is made later from the journal, with nobody there to correct it. So the journal must
have it exactly, which it cannot if a secret is in it, and its arguments are checked now.
"""

import json
from contextlib import suppress

from pydantic import JsonValue

from watchbill.agents.tools.tool import Tool, ToolError
from watchbill.base.digests import digest_bytes
from watchbill.base.secrets import Secrets

MAX_ARGUMENT_BYTES = 1024 * 1024

HELD = (
    "Held. This call was recorded and not made, so it has no result. It is made if the owner"
    " approves it after this run. Do not ask for it again. Go on, and report it as proposed."
)
REPEATED = (
    "The run that this one continues made or began this very call to {tool}, and it is not made"
    " twice. Its record is above. If you need a fresh result, ask in another way."
)


def check(tool: Tool, arguments: dict[str, JsonValue], secrets: Secrets) -> None:
    """Raises `ToolError` for a call that could not be made later as it was asked for."""
    text = json.dumps(arguments, ensure_ascii=False)
    if len(text.encode()) > MAX_ARGUMENT_BYTES:
        raise ToolError(f"A call that is held has at most {MAX_ARGUMENT_BYTES:,} bytes.")
    if secrets.redact([text, arguments]) != [text, arguments]:
        raise ToolError("A call that is held must not contain a secret. Leave it out.")
    if problem := _mismatch(arguments, tool):
        raise ToolError(f"Bad arguments: {problem}.")


def fingerprint(tool: str, arguments: JsonValue) -> str:
    """Equal for the same call, in whatever order its arguments come."""
    return digest_bytes(json.dumps([tool, arguments], sort_keys=True).encode())[:32]


def _mismatch(arguments: dict[str, JsonValue], tool: Tool) -> str | None:
    """Where a server's schema is broken or could take long, the server is left to judge."""
    from watchbill.agents.schemas import schema_check

    schema = tool.parameters
    if schema_check.may_be_slow(schema):
        schema = {"required": schema.get("required", [])}
    with suppress(Exception):
        return schema_check.mismatch(arguments, schema)
    return None
