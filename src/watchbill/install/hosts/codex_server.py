"""A short talk with Codex's app server, which alone can say whether a hook would run."""

import itertools
import json
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from watchbill.install.hosts import contents, programs
from watchbill.install.hosts.installation import Installation

Ask = Callable[[str, object], Any]


@contextmanager
def app_server(installation: Installation) -> Iterator[Ask]:
    numbers = itertools.count()

    def ask(method: str, params: object) -> Any:
        assert server.stdin is not None
        assert server.stdout is not None
        number = next(numbers)
        request = {"id": number, "method": method, "params": params}
        problem = "It gave no answer."
        with suppress(OSError, ValueError):
            os.write(server.stdin.fileno(), f"{json.dumps(request)}\n".encode())
            for message in map(json.loads, server.stdout):
                if message.get("id") == number and "result" in message:
                    return message["result"]
                if message.get("id") == number and "error" in message:
                    problem = message["error"]["message"]
                    break
        raise programs.failed(installation, f"Codex's app server refused {method}. {problem}")

    def kill() -> None:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)  # Its npm launcher has a child.

    server = subprocess.Popen(
        [programs.find(installation), "app-server"],
        env=programs.environment(installation),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    deadline = threading.Timer(programs.PATIENCE_SECONDS, kill)
    deadline.start()
    try:
        with server:  # It exits when its input closes.
            about = contents.about()
            ask("initialize", {"clientInfo": {key: about[key] for key in ("name", "version")}})
            yield ask
    finally:
        deadline.cancel()
