"""Using the local models as a runner would, in this process or in another."""

import asyncio
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx2
import psutil
import pytest

from watchbill.base.failures import Failed

_WATCHBILL = """
import asyncio, signal, sys
from watchbill.agents.local import LocalModels
from watchbill.base.home import Home
signal.signal(signal.SIGINT, lambda *_: None)
endpoint = asyncio.run(LocalModels(Home.find(sys.argv[1])).endpoint(sys.argv[2]))
print(endpoint.base_url, endpoint.api_key, flush=True)
sys.stdin.read()
"""


@contextmanager
def another_watchbill(home, name, stderr=subprocess.PIPE):
    """A process that prints the model's endpoint and then waits."""
    command = [sys.executable, "-c", _WATCHBILL, home, name]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def start(models, name):
    return asyncio.run(models.endpoint(name))


def failure_of(models, name):
    with pytest.raises(Failed) as raised:
        start(models, name)
    return raised.value.failure


def chat(endpoint, text, **options):
    message = {"role": "user", "content": text}
    return httpx2.post(
        f"{endpoint.base_url}/chat/completions",
        headers={"Authorization": f"Bearer {endpoint.api_key}"},
        json={"messages": [message], "temperature": 0, "max_tokens": 1, **options},
        timeout=120,
        trust_env=False,
    )


def server_process(endpoint):
    address = ("127.0.0.1", httpx2.URL(endpoint.base_url).port)
    children = psutil.Process().children(recursive=True)
    return next(
        child
        for child in children
        if not has_ended(child) and any(link.laddr == address for link in child.net_connections())
    )


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
    except psutil.NoSuchProcess:
        return True


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
