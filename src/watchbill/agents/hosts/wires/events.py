"""What the protocols have in common."""

import json
from collections.abc import Sequence

from watchbill.agents.hosts.wires import Json


def write_typed(events: Sequence[Json]) -> str:
    """A stream in which each event is named by its `type`."""
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def set_tools(request: Json, tools: list[Json]) -> None:
    """Providers refuse an empty list of tools, and settings for tools where there are none."""
    request["tools"] = tools
    if not tools:
        for key in ("tools", "tool_choice", "parallel_tool_calls"):
            request.pop(key, None)


def cached_tokens(details: Json | None) -> tuple[int, int]:
    """Those read and those written, as both of OpenAI's protocols report them."""
    given = details or {}
    return int(given.get("cached_tokens") or 0), int(given.get("cache_write_tokens") or 0)


def bearer(key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"}
