"""A scripted model on loopback that speaks OpenAI's two protocols and Anthropic's, unstreamed.

    with ModelServer() as server:
        server.script(call(("read_file", {"path": "a.txt"})), say("Done."))
        ...  # Give a provider server.url as its base_url.
        assert server.requests[0].tool_names == ["read_file"]

Steps are used in order, one for each request, and the last one repeats.
"""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = (10, 5)
"""The input and output tokens that a reply reports unless told otherwise."""

_STOP_REASONS = {
    "stop": "end_turn",
    "length": "max_tokens",
    "tool_calls": "tool_use",
    "content_filter": "refusal",
}


class Request(dict):
    """A request's JSON body, with its path and its headers (whose names ignore case)."""

    def __init__(self, body, path, headers):
        super().__init__(body)
        self.path = path
        self.headers = headers

    @property
    def text(self):
        """All the text that the model was shown, instructions included."""
        contents = [self.get("system") or self.get("instructions")]
        contents += [each.get("content") or each.get("output") for each in self._history]
        return "\n".join(filter(None, map(_text_of, contents)))

    @property
    def prompt(self):
        """The first user message."""
        return next(_text_of(m["content"]) for m in self._history if m.get("role") == "user")

    @property
    def tool_names(self):
        return [tool.get("function", tool)["name"] for tool in self.get("tools", [])]

    @property
    def tool_results(self):
        results = []
        for message in self._history:
            content = message.get("content")
            if message.get("type") == "function_call_output":
                results.append(_text_of(message["output"]))
            elif message.get("role") == "tool":
                results.append(_text_of(content))
            elif isinstance(content, list):
                results += [_text_of([each]) for each in content if each["type"] == "tool_result"]
        return results

    @property
    def _history(self):
        return self.get("messages") or self["input"]


def _text_of(content):
    if isinstance(content, list):
        return "\n".join(each.get("text") or _text_of(each.get("content")) for each in content)
    return content or ""


@dataclass(frozen=True)
class _Answer:
    text: str | None
    calls: tuple
    usage: tuple | None
    finish: str


@dataclass(frozen=True)
class _Raw:
    status: int | None
    body: bytes
    headers: dict


@dataclass(frozen=True)
class _Hold:
    then: object


def say(text, usage=USAGE, finish="stop"):
    """Answer in text. `usage` is (input, output) tokens, or None; "length" marks a cut-off."""
    return _Answer(text, (), usage, finish)


def call(*calls, usage=USAGE, finish="tool_calls"):
    """Call tools, each given as (name, arguments). Arguments in a string are sent as they are."""
    return _Answer(None, calls, usage, finish)


def fail(status, message="Scripted failure.", code=None):
    error = {"type": code or "api_error", "code": code, "message": message}
    return raw(json.dumps({"type": "error", "error": error}), status)


def raw(body, status=200, headers=None):
    """Send exactly this body."""
    return _Raw(status, body.encode(), {"Content-Type": "application/json", **(headers or {})})


def drop():
    """Read the request, and hang up without a reply."""
    return _Raw(None, b"", {})


def hold(then=None):
    """Keep the client waiting until `release()`, and then take that step."""
    return _Hold(then or say("ok"))


class ModelServer:
    def __init__(self):
        self.requests = []
        self._steps = [say("ok")]
        self._changed = threading.Condition()
        self._released = threading.Event()
        self._closed = False
        self._http = _HttpServer(("127.0.0.1", 0), _Handler)
        self._http.model = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._closed = True
        self.release()
        self._http.shutdown()
        self._http.server_close()

    def script(self, *steps):
        """Replace the script. A step may also be a function from the request to a step."""
        with self._changed:
            self._steps = list(steps)
            if self._released.is_set():
                self._released = threading.Event()
        return self

    def wait_for_requests(self, count, timeout=30):
        with self._changed:
            arrived = self._changed.wait_for(lambda: len(self.requests) >= count, timeout)
        assert arrived, f"Only {len(self.requests)} of {count} requests arrived."

    def release(self):
        """Let held requests go on, and hold no more until the next `script()`."""
        self._released.set()

    def _respond(self, request):
        with self._changed:
            step = self._steps.pop(0) if len(self._steps) > 1 else self._steps[0]
            released = self._released
            self.requests.append(request)
            number = len(self.requests)
            self._changed.notify_all()
        while callable(step) or isinstance(step, _Hold):
            if callable(step):
                step = step(request)
            else:
                released.wait()
                step = step.then
        if self._closed:
            return drop()
        if isinstance(step, _Raw):
            return step
        return raw(json.dumps(_PROTOCOLS[request.path](step, request["model"], number)))


def _function(name, arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"name": name, "arguments": text}


def _chat_completion(answer, model, number):
    message = {"role": "assistant", "content": answer.text}
    for index, (name, arguments) in enumerate(answer.calls):
        function = _function(name, arguments)
        entry = {"id": f"call_{number}_{index}", "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(entry)
    body = {
        "id": f"chatcmpl-{number}",
        "object": "chat.completion",
        "created": 1_800_000_000,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": answer.finish}],
    }
    if answer.usage is not None:
        body["usage"] = {
            "prompt_tokens": answer.usage[0],
            "completion_tokens": answer.usage[1],
            "total_tokens": sum(answer.usage),
        }
    return body


def _response(answer, model, number):
    output = [
        {"type": "function_call", "call_id": f"call_{number}_{index}", **_function(*each)}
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
        "model": model,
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


def _anthropic_message(answer, model, number):
    content = [{"type": "text", "text": answer.text}] if answer.text else []
    for index, (name, arguments) in enumerate(answer.calls):
        call_id = f"toolu_{number}_{index}"
        content.append({"type": "tool_use", "id": call_id, "name": name, "input": arguments})
    input_tokens, output_tokens = answer.usage or (0, 0)
    return {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": _STOP_REASONS[answer.finish],
        "stop_sequence": None,
        "usage": {"input_tokens": input_tokens, "output_tokens": output_tokens},
    }


_PROTOCOLS = {
    "/v1/chat/completions": _chat_completion,
    "/v1/responses": _response,
    "/v1/messages": _anthropic_message,
}


class _HttpServer(ThreadingHTTPServer):
    request_queue_size = 512


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # Tests kill and cancel clients on purpose.
            super().handle()

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        path = self.path.partition("?")[0]
        if len(body) < length:
            reply = drop()
        elif path in _PROTOCOLS:
            reply = self.server.model._respond(Request(json.loads(body), path, self.headers))
        else:
            reply = fail(404, f"Nothing is served at {path}.")
        if reply.status is None:
            self.close_connection = True
            return
        self.send_response(reply.status)
        for name, value in {**reply.headers, "Content-Length": len(reply.body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(reply.body)

    def log_message(self, *arguments):
        pass
