"""Anthropic's messages."""

import json
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence

from watchbill.agents.hosts.wires import Answer, Call, Json, Result, Used
from watchbill.agents.hosts.wires.events import set_tools, write_typed
from watchbill.agents.turn_state import Ending

PATH = "/messages"

_NO_CALLS = ("text", "thinking", "redacted_thinking")
_ENDINGS = {
    "max_tokens": Ending.CUT_OFF,
    "model_context_window_exceeded": Ending.CUT_OFF,
    "refusal": Ending.FILTERED,
    "pause_turn": Ending.BROKEN_OFF,
}

write = write_typed


def key_headers(key: str) -> dict[str, str]:
    return {"x-api-key": key}


def restrict(request: Json, allowed: Container[str]) -> set[str]:
    tools = [tool for tool in request.get("tools", []) if tool.get("name") in allowed]
    set_tools(request, tools)
    return {tool["name"] for tool in tools}


def instruct(request: Json, instructions: str) -> None:
    system = request.get("system") or []
    blocks = [{"type": "text", "text": system}] if isinstance(system, str) else system
    request["system"] = [*blocks, {"type": "text", "text": instructions}]


def limit(request: Json, output_tokens: int) -> None:
    request["max_tokens"] = output_tokens


def restore(request: Json, answers: Sequence[Answer]) -> None:
    """Hosts keep all that this protocol needs."""


def results(request: Json) -> list[Result]:
    return [
        Result(block["tool_use_id"], block, "content")
        for message in request["messages"]
        if isinstance(message["content"], list)
        for block in message["content"]
        if block["type"] == "tool_result"
    ]


def read(events: Sequence[Json]) -> Answer:
    answer = Answer()
    usage: Json = {}
    reason = ""
    blocks: list[tuple[int, Json]] = []
    pieces: defaultdict[int, list[str]] = defaultdict(list)
    for event in events:
        match event["type"]:
            case "message_start":
                usage = dict(event["message"].get("usage") or {})
                blocks += enumerate(event["message"].get("content") or ())
            case "content_block_start":
                blocks.append((event["index"], event["content_block"]))
            case "content_block_delta":
                delta = event["delta"]
                pieces[event["index"]].append(delta.get("text") or delta.get("partial_json") or "")
            case "message_delta":
                reason = event["delta"].get("stop_reason") or reason
                usage |= {key: n for key, n in (event.get("usage") or {}).items() if n}
            case "message_stop":
                answer.ending = _ENDINGS.get(reason, Ending.COMPLETE)
            case "error":
                answer.error = event["error"]
    answer.used = _used(usage)
    for index, block in blocks:
        streamed = "".join(pieces[index])
        if block["type"] == "text":
            answer.text += block["text"] + streamed
        elif block["type"] not in _NO_CALLS:
            name = block["name"] if block["type"] == "tool_use" else block["type"]
            arguments = streamed or json.dumps(block.get("input", {}), ensure_ascii=False)
            answer.calls.append(Call(block.get("id", ""), name, arguments))
    return answer


def rename(events: Sequence[Json], names: Mapping[str, str]) -> None:
    for event in events:
        whole = event.get("message", {}).get("content") or ()
        for block in (event.get("content_block", {}), *whole):
            if block.get("type") == "tool_use" and block["name"] in names:
                block["name"] = names[block["name"]]


def _used(usage: Json) -> Used:
    fresh, cache_read, cache_write, output = (
        int(usage.get(f"{kind}_tokens") or 0)
        for kind in ("input", "cache_read_input", "cache_creation_input", "output")
    )
    for_an_hour = int((usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0)
    return Used(fresh + cache_read + cache_write, output, cache_read, cache_write, for_an_hour)
