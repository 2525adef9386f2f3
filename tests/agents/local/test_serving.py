import asyncio
import json
import os
import signal
from dataclasses import replace
from pathlib import Path

import pytest

from tests.agents.local.client import (
    another_watchbill,
    chat,
    eventually,
    failure_of,
    has_ended,
    server_process,
    start,
)
from tests.agents.local.hub import tiny_llama
from watchbill.agents.local import Endpoint


def test_a_file_is_served_quietly_until_closed(models, tiny, capfd):
    endpoint = start(models, tiny)
    process = server_process(endpoint)
    assert start(models, tiny) == endpoint
    assert chat(endpoint, "x" * 500).json()["usage"]["prompt_tokens"] == 500
    assert chat(endpoint, "x" * 513).json()["error"]["type"] == "exceed_context_size_error"
    assert chat(replace(endpoint, api_key="wrong"), "x").status_code == 401
    assert endpoint.api_key not in repr(endpoint) + " ".join(process.cmdline())

    asyncio.run(models.close())
    assert has_ended(process)
    assert capfd.readouterr() == ("", "")


def test_a_file_that_has_gone_is_a_configuration_failure(models, tmp_path):
    failure = failure_of(models, str(tmp_path / "gone.gguf"))
    assert (failure.failure_class, failure.code) == ("configuration", "no-model-file")


@pytest.mark.slow
def test_output_follows_a_schema_even_from_random_weights(models, tiny):
    schema = {"enum": ["port", "starboard"]}
    wanted = {"type": "json_schema", "json_schema": {"name": "side", "schema": schema}}
    reply = chat(start(models, tiny), "Which?", max_tokens=200, response_format=wanted)
    assert json.loads(reply.json()["choices"][0]["message"]["content"]) in schema["enum"]


@pytest.mark.slow
def test_a_very_long_context_is_capped(models, make_gguf):
    endpoint = start(models, make_gguf(tiny_llama(max_position_embeddings=2**20)))
    assert chat(endpoint, "x " * 20_000).json()["error"]["n_ctx"] == 32_768


@pytest.mark.slow
def test_a_server_that_died_is_started_again(models, tiny):
    first = start(models, tiny)
    process = server_process(first)
    process.kill()
    eventually(lambda: has_ended(process))
    second = start(models, tiny)
    assert second.api_key != first.api_key
    assert chat(second, "x").status_code == 200


@pytest.mark.slow
def test_the_server_survives_ctrl_c_and_dies_with_watchbill(tiny, tmp_path):
    with another_watchbill(tmp_path / "home", tiny) as watchbill:
        endpoint = Endpoint(*watchbill.stdout.readline().split())
        process = server_process(endpoint)
        os.killpg(watchbill.pid, signal.SIGINT)
        assert chat(endpoint, "x").status_code == 200
        watchbill.kill()
        eventually(lambda: has_ended(process))


@pytest.mark.slow
@pytest.mark.parametrize("kept", [4, -1000])
def test_a_file_cut_short_is_a_configuration_failure(models, tiny, kept):
    Path(tiny).write_bytes(Path(tiny).read_bytes()[:kept])
    failure = failure_of(models, tiny)
    assert (failure.failure_class, failure.code) == ("configuration", "model-not-loaded")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("error", "command"),
    [
        ("No module named 'xllamacpp'", 'pip install ".[local]"'),
        ("libgomp.so.1: cannot open shared object file", "apt-get install libgomp1"),
    ],
)
def test_what_is_not_installed_is_named_before_any_download(
    models, hub, tiny, tmp_path, monkeypatch, error, command
):
    (tmp_path / "xllamacpp.py").write_text(f"raise ImportError({error!r})")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    for name in (tiny, "acme/tiny"):
        failure = failure_of(models, name)
        assert failure.failure_class == "configuration"
        assert command in failure.remedy
    assert hub.requests == []
