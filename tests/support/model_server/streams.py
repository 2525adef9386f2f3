"""A whole reply as its protocol's stream of events. Text and arguments come in two pieces."""

import json
import struct
import zlib


def stream(protocol, body):
    return [each.encode() if isinstance(each, str) else each for each in _STREAMS[protocol](body)]


def content_type(protocol):
    return "application/vnd.amazon.eventstream" if protocol == "converse" else "text/event-stream"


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
    for detail in choice["message"].get("reasoning_details", []):
        first, second = _halves(detail["text"])
        yield delta(reasoning_details=[{**detail, "text": first, "signature": None}])
        yield delta(reasoning_details=[{**detail, "text": second}])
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
        empty = {key: type(item[key])() for key in ("arguments", "content") if key in item}
        yield _event("response.output_item.added", output_index=index, item=item | empty)
        where = {"item_id": item.get("id"), "output_index": index}
        for piece in _halves(item["arguments"]) if "arguments" in item else ():
            yield _event("response.function_call_arguments.delta", delta=piece, **where)
        for piece in _halves(item["content"][0]["text"]) if "content" in item else ():
            yield _event("response.output_text.delta", delta=piece, content_index=0, **where)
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


def _gemini_content(body):
    (candidate,) = body["candidates"]
    parts = []
    for part in candidate["content"]["parts"]:
        parts += [{"text": piece} for piece in _halves(part["text"])] if "text" in part else [part]
    for part in parts[:-1]:
        chunk = {"candidates": [{"content": {"role": "model", "parts": [part]}}]}
        yield f"data: {json.dumps(chunk)}\r\n\r\n"
    last = {**candidate, "content": {"role": "model", "parts": parts[-1:]}}
    yield f"data: {json.dumps({**body, 'candidates': [last]})}\r\n\r\n"


def _frame(kind, **fields):
    """One message of Amazon's binary event stream."""
    headers = b""
    for name, value in ((":message-type", "event"), (":event-type", kind)):
        headers += struct.pack("B", len(name)) + name.encode()
        headers += struct.pack("!BH", 7, len(value)) + value.encode()
    payload = json.dumps(fields).encode()
    prelude = struct.pack("!II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack("!I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack("!I", zlib.crc32(message))


def _converse(body):
    yield _frame("messageStart", role="assistant")
    for index, block in enumerate(body["output"]["message"]["content"]):
        if use := block.get("toolUse"):
            start = {"toolUse": {key: use[key] for key in ("toolUseId", "name")}}
            yield _frame("contentBlockStart", contentBlockIndex=index, start=start)
            deltas = [{"toolUse": {"input": piece}} for piece in _halves(json.dumps(use["input"]))]
        else:
            deltas = [{"text": piece} for piece in _halves(block["text"])]
        for delta in deltas:
            yield _frame("contentBlockDelta", contentBlockIndex=index, delta=delta)
        yield _frame("contentBlockStop", contentBlockIndex=index)
    yield _frame("messageStop", stopReason=body["stopReason"])
    yield _frame("metadata", usage=body["usage"], metrics={"latencyMs": 1})


_STREAMS = {
    "gemini": _gemini_content,
    "converse": _converse,
    "/v1/chat/completions": _chat_completion,
    "/v1/responses": _response,
    "/v1/messages": _anthropic_message,
}
