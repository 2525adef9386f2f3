"""The real model, from the developer's own cache. It is downloaded if it is not there."""

import asyncio
import json
import re
import subprocess
import tomllib
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest

from tests.agents.local.client import chat, eventually, server_process, start
from watchbill.agents.local import DEFAULT_MODEL, LocalModels

pytestmark = pytest.mark.embedded

FIRST_RUN = Path(__file__).parents[3] / "examples/first-run/job.toml"


def test_the_first_run_example_reports_this_disk_truthfully(models):
    job = tomllib.loads(FIRST_RUN.read_text())
    facts = subprocess.check_output(job["context"], shell=True, text=True)
    wanted = {"type": "json_schema", "json_schema": {"name": "x", "schema": job["output_schema"]}}
    endpoint = start(models, DEFAULT_MODEL)
    reply = chat(endpoint, f"{job['prompt']}\n\n{facts}", max_tokens=128, response_format=wanted)
    report = json.loads(reply.json()["choices"][0]["message"]["content"])["report"]
    figures = re.compile(r"\d+%|[\d.]+ GiB")
    assert len(figures.findall(facts)) == 2
    assert figures.findall(report) == figures.findall(facts)


def test_a_short_request_overtakes_a_long_one_and_each_has_the_full_context(models):
    endpoint = start(models, DEFAULT_MODEL)
    assert chat(endpoint, "word " * 9000).json()["error"]["n_ctx"] == 8192
    process = server_process(endpoint)
    idle_cpu = process.cpu_times().user
    with ThreadPoolExecutor() as pool:
        long = pool.submit(chat, endpoint, "Tell a story.", max_tokens=150, ignore_eos=True)
        eventually(lambda: process.cpu_times().user > idle_cpu + 0.2)
        assert chat(endpoint, "Hello").status_code == 200
        assert not long.done()
        assert long.result().status_code == 200


def test_an_idle_server_frees_its_memory_but_never_in_mid_request(home):
    models = LocalModels(home, idle=timedelta(seconds=1))
    try:
        endpoint = start(models, DEFAULT_MODEL)
        reply = chat(endpoint, "Tell a story.", max_tokens=100, ignore_eos=True)
        assert reply.json()["usage"]["completion_tokens"] == 100
        process = server_process(endpoint)
        eventually(lambda: process.memory_info().rss < 250e6)
        assert chat(endpoint, "Hello").status_code == 200
    finally:
        asyncio.run(models.close())
