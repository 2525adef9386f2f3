"""The share of a run's input that repeats the start of the request before, on each runner.

A provider can cache that much. A request is read as it does: tools, instructions, then messages.
The hosts are the pinned ones that .ci/install-hosts installs, run under an empty account.
"""

import json
import os
import shutil
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.contestants.with_watchbill import SETTINGS
from benchmarks.trials import BIN, Row, output_of
from tests.support.automations import provider, write_toml
from tests.support.hosts import FOLDER, HOSTS, Runner
from tests.support.model_server import ModelServer, call, say

_FILE = "A line of a source file, of about the usual length.\n" * 40


def caching(size):
    calls = size(50)
    for name in ("built-in", *(name for name in HOSTS if (FOLDER / name).exists())):
        share = repeated_share(_requests_of(Runner(HOSTS.get(name)), calls))
        yield Row(f"Cacheable input of {calls} calls, {name}", share, "{:.1%}", {})


def repeated_share(requests):
    texts = [_as_read(request) for request in requests]
    repeated = sum(len(os.path.commonprefix(pair)) for pair in pairwise(texts))  # noqa: RUF071
    return repeated / sum(map(len, texts))


def _as_read(request):
    parts = [request.get("tools"), request.get("system") or request.get("instructions")]
    return json.dumps(_without_marks([*parts, *request.history]))


def _without_marks(value):
    """The mark that asks Claude to cache moves with each request, and is no part of the text."""
    if isinstance(value, dict):
        return {key: _without_marks(each) for key, each in value.items() if key != "cache_control"}
    return list(map(_without_marks, value)) if isinstance(value, list) else value


def _requests_of(runner, calls):
    with ModelServer() as model, TemporaryDirectory() as scratch:
        home, workspace, account = (Path(scratch, name) for name in ("home", "work", "account"))
        for folder in (home, workspace, account):
            folder.mkdir()
        for number in range(calls):
            (workspace / f"{number}.txt").write_text(f"{number}\n{_FILE}")
        builtin = f'default_model = "lab:m"\n{provider(model)}'
        settings = runner.host.config(model.url) if runner.host else builtin
        (home / "config.toml").write_text(f"{settings}\n{SETTINGS.format(1)}")
        model.script(*(call(runner.command(f"cat {n}.txt")) for n in range(calls)), say("Done."))
        job = {"id": "job", "prompt": "Read them.", "tools": [runner.shell], "budget": "shared"}
        node = Path(shutil.which("node") or "/usr/bin/node").parent
        private = {"HOME": str(account), "SHELL": "/bin/bash", "PATH": f"{os.defpath}:{node}"}
        with patch.dict(os.environ, private, clear=True):
            output_of([BIN / "watchbill", "run", write_toml(workspace / "job.toml", job)], home)
    assert len(model.requests) == calls + 1
    assert _FILE.strip() in model.requests[-1].tool_results[-1]
    if runner.host and runner.host.api == "anthropic":  # Claude caches only up to a mark.
        assert "cache_control" in json.dumps(model.requests[-1].history[-2:])
    return model.requests
