"""An answer as each protocol's whole reply."""

import json
import re

_STOP_REASONS = {
    "stop": "end_turn",
    "length": "max_tokens",
    "tool_calls": "tool_use",
    "content_filter": "refusal",
}


def _function(name, arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"name": name, "arguments": text}


def _chat_completion(answer, request, number):
    message = {"role": "assistant", "content": answer.text}
    for index, (name, arguments) in enumerate(answer.calls):
        function = _function(name, arguments)
        entry = {"id": f"call_{number}_{index}", "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(entry)
    body = {
        "id": f"chatcmpl-{number}",
        "object": "chat.completion",
        "created": 1_800_000_000,
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": answer.finish}],
    }
    if answer.usage is not None:
        body["usage"] = {
            "prompt_tokens": answer.usage[0],
            "completion_tokens": answer.usage[1],
            "total_tokens": sum(answer.usage),
        }
    return body


def _response_call(request, call_id, name, arguments):
    """A call in the form that the request declared the tool in."""
    declared = request.tools.get(name, {"name": name})
    item = {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id}
    item |= _function(declared["name"], arguments)
    if "namespace" in declared:
        item["namespace"] = declared["namespace"]
    if declared.get("type") == "custom":
        item.update(type="custom_tool_call", input=item.pop("arguments"))
    return item


def _response(answer, request, number):
    output = [
        _response_call(request, f"call_{number}_{index}", *each)
        for index, each in enumerate(answer.calls)
    ]
    if answer.text:
        content = [{"type": "output_text", "text": answer.text, "annotations": []}]
        message = {"id": f"msg_{number}", "role": "assistant", "status": "completed"}
        output.append({"type": "message", "content": content, **message})
    reason = {"length": "max_output_tokens", "content_filter": "content_filter"}.get(answer.finish)
    body = {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 1_800_000_000,
        "model": request["model"],
        "output": output,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
    }
    if answer.usage is not None:
        body["usage"] = {
            "input_tokens": answer.usage[0],
            "output_tokens": answer.usage[1],
            "total_tokens": sum(answer.usage),
        }
    return body


def _anthropic_message(answer, request, number):
    content = [{"type": "text", "text": answer.text}] if answer.text else []
    for index, (name, arguments) in enumerate(answer.calls):
        call_id = f"toolu_{number}_{index}"
        content.append({"type": "tool_use", "id": call_id, "name": name, "input": arguments})
    input_tokens, output_tokens = answer.usage or (0, 0)
    return {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": content,
        "stop_reason": _STOP_REASONS[answer.finish],
        "stop_sequence": None,
        "usage": {"input_tokens": input_tokens, "output_tokens": output_tokens},
    }


def _gemini_content(answer, request, number):
    parts = [{"text": answer.text}] if answer.text else []
    parts += [{"functionCall": {"name": name, "args": args}} for name, args in answer.calls]
    reason = {"length": "MAX_TOKENS", "content_filter": "SAFETY"}.get(answer.finish, "STOP")
    body = {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}]}
    if answer.usage is not None:
        read, written = answer.usage
        body["usageMetadata"] = {"promptTokenCount": read, "candidatesTokenCount": written}
    return body


def _converse(answer, request, number):
    content = [{"text": answer.text}] if answer.text else []
    for index, (name, arguments) in enumerate(answer.calls):
        use = {"toolUseId": f"tooluse_{number}_{index}", "name": name, "input": arguments}
        content.append({"toolUse": use})
    read, written = answer.usage or (0, 0)
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": (_STOP_REASONS | {"content_filter": "content_filtered"})[answer.finish],
        "usage": {"inputTokens": read, "outputTokens": written, "totalTokens": read + written},
    }


PROTOCOLS = {
    "/v1/chat/completions": _chat_completion,
    "/v1/responses": _response,
    "/v1/messages": _anthropic_message,
    "gemini": _gemini_content,
    "converse": _converse,
}
_PATHS = {
    r"/(v1|openai/v1|v1beta/openai)/chat/completions": "/v1/chat/completions",
    r"/(v1|openai/v1)/responses": "/v1/responses",
    r"/v1/messages": "/v1/messages",
    r"/v1beta.*/models/[^/]+:(streamG|g)enerateContent": "gemini",
    r"/model/[^/]+/converse(-stream)?": "converse",
}


def protocol_of(path):
    return next((name for form, name in _PATHS.items() if re.fullmatch(form, path)), None)
