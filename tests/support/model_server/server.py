"""The server, which takes one step of its script for each request."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.model_server.replies import PROTOCOLS, protocol_of
from tests.support.model_server.requests import Request
from tests.support.model_server.steps import Hold, Raw, Trickle, drop, fail, raw, say
from tests.support.model_server.streams import content_type, stream


class ModelServer:
    def __init__(self):
        self.requests = []
        self.loaded = []
        """As Ollama lists its models."""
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
        while callable(step) or isinstance(step, Hold):
            if callable(step):
                step = step(request)
            else:
                released.wait()
                step = step.then
        if self._closed:
            return drop()
        if isinstance(step, Raw):
            return step
        answer = step.step if isinstance(step, Trickle) else step
        protocol = protocol_of(request.path)
        body = PROTOCOLS[protocol](answer, request, number)
        if answer.amend:
            answer.amend(body)
        if not (request.get("stream") or "stream" in request.path.lower()):
            return raw(json.dumps(body))
        events, headers = stream(protocol, body), {"Content-Type": content_type(protocol)}
        if isinstance(step, Trickle):
            return Raw(200, self._trickled(events[: step.events], step.then, released), headers)
        return Raw(200, b"".join(events), headers)

    def _trickled(self, events, then, released):
        yield from events
        while then == "repeat":
            yield events[-1]
        if then == "stall":
            released.wait()
        if then == "end":
            yield b""


class _HttpServer(ThreadingHTTPServer):
    request_queue_size = 512


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # Tests kill and cancel clients on purpose.
            super().handle()

    def do_GET(self):
        if self.path != "/api/ps":
            return self.send_error(501)
        return self._send(raw(json.dumps({"models": self.server.model.loaded})))

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        path = self.path.partition("?")[0]
        if len(body) < length:
            reply = drop()
        elif protocol_of(path):
            request = Request(json.loads(body), path, self.headers, self.client_address[1])
            reply = self.server.model._respond(request)
        else:
            reply = fail(404, f"Nothing is served at {path}.")
        self._send(reply)

    def _send(self, reply):
        if reply.status is None:
            self.close_connection = True
            return
        self.send_response(reply.status)
        is_whole = isinstance(reply.body, bytes)
        size = {"Content-Length": len(reply.body)} if is_whole else {"Transfer-Encoding": "chunked"}
        for name, value in {**reply.headers, **size}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if is_whole:
            self.wfile.write(reply.body)
            return
        self.close_connection = True
        for chunk in reply.body:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def log_message(self, *arguments):
        pass
