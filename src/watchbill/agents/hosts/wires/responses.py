"""OpenAI's responses. A tool in a namespace is named `NAMESPACE__TOOL` here."""

from collections.abc import Container, Mapping, Sequence

from watchbill.agents.hosts.wires import Answer, Call, Json, Result, Used
from watchbill.agents.hosts.wires.events import bearer, cached_tokens, write_typed
from watchbill.agents.turn_state import Ending

PATH = "/responses"

_DEFAULT_NAMESPACE = "functions"
_CALLS = {"function_call": "arguments", "custom_tool_call": "input"}
_RESULTS = ("function_call_output", "custom_tool_call_output")
_ENDINGS = {"max_output_tokens": Ending.CUT_OFF, "content_filter": Ending.FILTERED}

key_headers = bearer
write = write_typed


def restrict(request: Json, allowed: Container[str]) -> set[str]:
    # Codex declares the tools of its newer models among the input.
    kept: set[str] = set()
    for holder in (request, *request["input"]):
        if "tools" in holder:
            holder["tools"] = _allowed_of(holder["tools"], None, allowed, kept)
    request["input"] = [item for item in request["input"] if item.get("tools") != []]
    return kept


def instruct(request: Json, instructions: str) -> None:
    first_of_user = [item.get("role") for item in request["input"]].index("user")
    content = [{"type": "input_text", "text": instructions}]
    message = {"type": "message", "role": "developer", "content": content}
    request["input"].insert(first_of_user, message)


def limit(request: Json, output_tokens: int) -> None:
    request["max_output_tokens"] = output_tokens


def restore(request: Json, answers: Sequence[Answer]) -> None:
    """Hosts keep all that this protocol needs."""


def results(request: Json) -> list[Result]:
    items = [item for item in request["input"] if item.get("type") in _RESULTS]
    return [Result(item["call_id"], item, "output") for item in items]


def read(events: Sequence[Json]) -> Answer:
    answer = Answer()
    items: list[Json] = []
    unfinished = 0
    for event in events:
        response = event.get("response") or {}
        match event["type"]:
            case "response.output_item.added":
                unfinished += event["item"]["type"] in _CALLS
            case "response.output_item.done":
                unfinished -= event["item"]["type"] in _CALLS
                items.append(event["item"])
            case "response.completed" if unfinished <= 0:
                answer.ending = Ending.COMPLETE
            case "response.incomplete":
                reason = (response.get("incomplete_details") or {}).get("reason", "")
                answer.ending = _ENDINGS.get(reason, Ending.BROKEN_OFF)
            case "response.failed":
                answer.error = response.get("error")
            case "error":
                answer.error = event.get("error") or event
        if usage := response.get("usage"):
            answer.used = _used(usage)
    for item in items:
        if item["type"] == "message":
            # Earlier messages are commentary on the way to the last.
            answer.text = "".join(part.get("text", "") for part in item["content"])
            if any(part["type"] == "refusal" for part in item["content"]):
                answer.ending = Ending.FILTERED
        elif item["type"] in _CALLS:
            name = _full_name(item.get("namespace"), item["name"])
            answer.calls.append(Call(item["call_id"], name, item[_CALLS[item["type"]]]))
        elif item["type"] != "reasoning":
            answer.calls.append(Call(name=item["type"]))
    return answer


def rename(events: Sequence[Json], names: Mapping[str, str]) -> None:
    for event in events:
        whole = (event.get("response") or {}).get("output") or ()
        for item in (event, event.get("item") or {}, *whole):
            if name := names.get(_full_name(item.get("namespace"), item.get("name", ""))):
                item["name"] = name
                item.pop("namespace", None)


def _allowed_of(
    tools: list[Json], namespace: str | None, allowed: Container[str], kept: set[str]
) -> list[Json]:
    chosen = []
    for tool in tools:
        if tool["type"] == "namespace":
            if members := _allowed_of(tool["tools"], tool["name"], allowed, kept):
                chosen.append({**tool, "tools": members})
        elif (name := _full_name(namespace, tool.get("name", ""))) in allowed:
            chosen.append(tool)
            kept.add(name)
    return chosen


def _full_name(namespace: str | None, name: str) -> str:
    return f"{namespace}__{name}" if namespace and namespace != _DEFAULT_NAMESPACE else name


def _used(usage: Json) -> Used:
    cached = cached_tokens(usage.get("input_tokens_details"))
    return Used(int(usage["input_tokens"]), int(usage["output_tokens"]), *cached)
