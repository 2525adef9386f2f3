"""OpenAI's chat completions."""

import json
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from itertools import groupby

from watchbill.agents.hosts.wires import Answer, Call, Json, Result, Used
from watchbill.agents.hosts.wires.events import bearer, cached_tokens, set_tools
from watchbill.agents.providers.provider_failures import BROKEN_OFF_REASONS
from watchbill.agents.turn_state import Ending

PATH = "/chat/completions"

_ENDINGS = {
    "length": Ending.CUT_OFF,
    "content_filter": Ending.FILTERED,
    **dict.fromkeys(BROKEN_OFF_REASONS, Ending.BROKEN_OFF),
}
_REASONING_TEXT: dict[object, str] = {"reasoning.text": "text", "reasoning.summary": "summary"}

key_headers = bearer


def restrict(request: Json, allowed: Container[str]) -> set[str]:
    tools = [tool for tool in request.get("tools", []) if _name_of(tool) in allowed]
    set_tools(request, tools)
    return set(map(_name_of, tools))


def instruct(request: Json, instructions: str) -> None:
    # Many chat templates take one system message only.
    first = request["messages"][0]
    if first["role"] in ("system", "developer") and isinstance(first["content"], str):
        first["content"] += f"\n\n{instructions}"
    else:
        request["messages"].insert(0, {"role": "system", "content": instructions})


def limit(request: Json, output_tokens: int) -> None:
    key = "max_completion_tokens" if "max_completion_tokens" in request else "max_tokens"
    request[key] = output_tokens


def restore(request: Json, answers: Sequence[Answer]) -> None:
    calling = [message for message in request["messages"] if message.get("tool_calls")]
    for message, answer in zip(calling, answers, strict=False):
        if answer.reasoning_details:
            message["reasoning_details"] = answer.reasoning_details
        for sent, call in zip(message["tool_calls"], answer.calls, strict=False):
            if call.extra_content:
                sent["extra_content"] = call.extra_content


def results(request: Json) -> list[Result]:
    messages = [message for message in request["messages"] if message["role"] == "tool"]
    return [Result(message["tool_call_id"], message, "content") for message in messages]


def read(events: Sequence[Json]) -> Answer:
    answer = Answer()
    pieces: list[str] = []
    fragments: list[Json] = []
    reasoning: list[Json] = []
    for event in events:
        answer.error = event.get("error") or answer.error
        if usage := event.get("usage"):
            answer.used = _used(usage)
        for choice in event.get("choices") or ():
            delta = choice.get("delta") or {}
            pieces.append(delta.get("content") or "")
            fragments += delta.get("tool_calls") or ()
            reasoning += delta.get("reasoning_details") or ()
            if reason := choice.get("finish_reason"):
                answer.ending = _ENDINGS.get(reason, Ending.COMPLETE)
    answer.text = "".join(pieces)
    answer.calls = _assemble(fragments)
    answer.reasoning_details = _join_reasoning(reasoning)
    return answer


def rename(events: Sequence[Json], names: Mapping[str, str]) -> None:
    for event in events:
        for choice in event.get("choices") or ():
            for fragment in (choice.get("delta") or {}).get("tool_calls") or ():
                function = fragment.get("function") or {}
                if name := names.get(function.get("name", "")):
                    function["name"] = name


def write(events: Sequence[Json]) -> str:
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"


def _name_of(tool: Json) -> str:
    return str(tool.get("function", {}).get("name"))


def _used(usage: Json) -> Used:
    prompt = int(usage["prompt_tokens"])
    # Gemini counts its thinking only in the total.
    written = max(int(usage["completion_tokens"]), int(usage.get("total_tokens") or 0) - prompt)
    used = Used(prompt, written, *cached_tokens(usage.get("prompt_tokens_details")))
    if isinstance(cost := usage.get("cost"), int | float):
        # With the owner's own key at OpenRouter, `cost` is only its fee.
        details = (usage.get("is_byok") and usage.get("cost_details")) or {}
        used.billed = cost + (details.get("upstream_inference_cost") or 0)
    return used


def _join_reasoning(fragments: list[Json]) -> list[Json]:
    """A block of text comes in pieces, and its signature with the last of them."""
    blocks = []
    for (kind, _), pieces in groupby(fragments, lambda each: (each.get("type"), each.get("index"))):
        group = list(pieces)
        if key := _REASONING_TEXT.get(kind):
            fields = {name: value for each in group for name, value in each.items() if value}
            text = "".join(each.get(key) or "" for each in group)
            group = [{**group[0], **fields, key: text}]
        blocks += group
    return blocks


def _assemble(fragments: list[Json]) -> list[Call]:
    """Join the fragments of each call, and renumber them so that the host joins them alike.

    Some servers leave out the index or give every call the same one. A new id begins a new call.
    """
    calls: list[Call] = []
    places: dict[object, int] = {}
    arguments: defaultdict[int, list[str]] = defaultdict(list)
    for fragment in fragments:
        index, given_id = fragment.get("index"), fragment.pop("id", None)
        if index not in places or (given_id and given_id != calls[places[index]].id):
            places[index] = len(calls)
            calls.append(Call(id=given_id or f"call_{len(calls)}"))
            fragment["id"] = calls[-1].id
        place = fragment["index"] = places[index]
        calls[place].extra_content = fragment.get("extra_content") or calls[place].extra_content
        function = fragment.get("function") or {}
        name = function.pop("name", None)
        if name and not calls[place].name:
            calls[place].name = function["name"] = str(name)
        arguments[place].append(function.get("arguments") or "")
    for place, call in enumerate(calls):
        call.arguments = "".join(arguments[place])
    return calls
