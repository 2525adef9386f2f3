"""A whole reply as its protocol's server-sent events. Text and arguments come in two pieces."""

import json


def stream(path, body):
    return "".join(_STREAMS[path](body))


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"


def _chat_completion(body):
    def chunk(**fields):
        head = {key: body[key] for key in ("id", "created", "model")}
        return f"data: {json.dumps({**head, 'object': 'chat.completion.chunk', **fields})}\n\n"

    def delta(finish_reason=None, **fields):
        return chunk(choices=[{"index": 0, "delta": fields, "finish_reason": finish_reason}])

    (choice,) = body["choices"]
    yield delta(role="assistant")
    for piece in filter(None, _halves(choice["message"]["content"] or "")):
        yield delta(content=piece)
    for index, each in enumerate(choice["message"].get("tool_calls", [])):
        first, second = _halves(each["function"]["arguments"])
        opening = {**each, "function": {**each["function"], "arguments": first}}
        yield delta(tool_calls=[{"index": index, **opening}])
        yield delta(tool_calls=[{"index": index, "function": {"arguments": second}}])
    yield delta(choice["finish_reason"])
    if "usage" in body:
        yield chunk(choices=[], usage=body["usage"])
    yield "data: [DONE]\n\n"


def _response(body):
    opening = {**body, "status": "in_progress", "output": [], "usage": None}
    yield _event("response.created", response=opening)
    for index, item in enumerate(body["output"]):
        yield _event("response.output_item.added", output_index=index, item=item)
        yield _event("response.output_item.done", output_index=index, item=item)
    yield _event(f"response.{body['status']}", response=body)


def _anthropic_message(body):
    usage = body["usage"]
    opening = {"content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 0}}
    yield _event("message_start", message={**body, **opening})
    for index, block in enumerate(body["content"]):
        if block["type"] == "text":
            empty, kind, key, whole = {"text": ""}, "text_delta", "text", block["text"]
        else:
            given = block["input"]
            whole = given if isinstance(given, str) else json.dumps(given)
            empty, kind, key = {"input": {}}, "input_json_delta", "partial_json"
        yield _event("content_block_start", index=index, content_block={**block, **empty})
        for piece in _halves(whole):
            yield _event("content_block_delta", index=index, delta={"type": kind, key: piece})
        yield _event("content_block_stop", index=index)
    ending = {"stop_reason": body["stop_reason"], "stop_sequence": None}
    yield _event("message_delta", delta=ending, usage={"output_tokens": usage["output_tokens"]})
    yield _event("message_stop")


_STREAMS = {
    "/v1/chat/completions": _chat_completion,
    "/v1/responses": _response,
    "/v1/messages": _anthropic_message,
}
