"""A scriptable HTTP receiver on loopback, for webhooks, Apprise's json:// and the dead-man ping.

with Receiver() as receiver:
    receiver.script(502, Answer(429, {"Retry-After": "30"}), HOLD)   # then 200 for ever
    configure(f'[channels.ops]\\nwebhook = "{receiver.url}"')
    ...
    first, second = receiver.wait_for(2)
"""

import json
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PATIENCE = 20

HOLD = "hold"
"""Take the request, and answer 200 only after `release()`."""
HANG_UP = "hang up"
"""Take the request, and close the connection without an answer."""
TRICKLE = "trickle"
"""Send the headers a byte at a time, and never finish them."""
FLOOD = "flood"
"""Answer 200 with a body that never ends."""


@dataclass(frozen=True)
class Answer:
    status: int
    headers: dict = field(default_factory=dict)
    body: bytes = b""


@dataclass(frozen=True)
class Received:
    method: str
    path: str
    headers: dict
    """With the names in lower case."""
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Receiver:
    def __init__(self, *, down=False):
        """A receiver that is `down` owns its port, and refuses connections until `start()`."""
        self.requests = []
        self._answers = deque()
        self._arrived = threading.Condition()
        self._released = threading.Event()
        self._down = down
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._server.receiver = self
        self._server.server_bind()
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.address}/hook"
        self.apprise_url = f"json://{self.address}/hook"

    def __enter__(self):
        if not self._down:
            self.start()
        return self

    def __exit__(self, *_):
        self.release()
        if not self._down:
            self._server.shutdown()
        self._server.server_close()

    def start(self):
        self._down = False
        self._server.server_activate()
        threading.Thread(target=self._server.serve_forever, args=[0.005], daemon=True).start()

    def script(self, *answers):
        """Queue answers for the next requests: a status, an `Answer`, or a behaviour above."""
        self._answers.extend(Answer(one) if isinstance(one, int) else one for one in answers)

    def release(self):
        self._released.set()

    def wait_for(self, count):
        """The requests so far, once there are at least `count`."""
        with self._arrived:
            enough = self._arrived.wait_for(lambda: len(self.requests) >= count, PATIENCE)
            assert enough, f"Expected {count} requests, and got {len(self.requests)}."
            return list(self.requests)

    def _take(self, request):
        with self._arrived:
            self.requests.append(request)
            self._arrived.notify_all()
            return self._answers.popleft() if self._answers else Answer(200)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server.receiver
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = receiver._take(Received(self.command, self.path, headers, body))
        with suppress(ConnectionError):  # The sender may have given up, or been killed.
            self._act(answer, receiver._released)

    def do_GET(self):
        self.do_POST()

    do_PUT = do_PATCH = do_POST  # noqa: N815

    def log_message(self, *_):
        pass

    def _act(self, answer, released):
        if answer == HOLD:
            released.wait()
            self._answer(Answer(200))
        elif answer == TRICKLE:
            self.wfile.write(b"HTTP/1.0 200 OK\r\nX-Slow: ")
            while not released.wait(0.01):
                self.wfile.write(b"z")
        elif answer == FLOOD:
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
            while not released.is_set():
                self.wfile.write(b"z" * 65536)
        elif answer != HANG_UP:
            self._answer(answer)

    def _answer(self, answer):
        self.send_response(answer.status)
        for name, value in {"Content-Length": len(answer.body), **answer.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body)
