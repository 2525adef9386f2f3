import asyncio
import os
import pty
import socket
from pathlib import Path
from subprocess import Popen

import psutil
import pytest

from tests.agents.local.client import another_watchbill, chat, eventually, failure_of, start
from tests.agents.local.hub import tiny_llama
from watchbill.agents.local import Endpoint


def kept(model_cache):
    return [file.suffix for file in model_cache.iterdir() if file.suffix != ".lock"]


def give_up_halfway(models, hub):
    async def give_up():
        waiting = asyncio.create_task(models.endpoint("acme/tiny"))
        assert await asyncio.to_thread(hub.halfway.wait, 30)
        waiting.cancel()
        with pytest.raises(asyncio.CancelledError):
            await waiting

    hub.flowing.clear()
    asyncio.run(give_up())


@pytest.mark.slow
def test_callers_share_one_download_with_progress_on_standard_error(
    models, hub, model_cache, capfd
):
    async def ask_twice():
        return await asyncio.gather(models.endpoint("acme/tiny"), models.endpoint("Acme/Tiny"))

    first, second = asyncio.run(ask_twice())
    assert first == second
    assert chat(first, "x").status_code == 200
    assert hub.downloads("model.safetensors") == 1
    assert kept(model_cache) == [".gguf"]
    printed = capfd.readouterr()
    assert printed.out == ""
    assert "Downloading acme/tiny: 100%" in printed.err


@pytest.mark.slow
def test_a_gguf_file_is_kept_as_it_is_and_then_needs_no_network(models, hub, model_cache, tiny):
    hub.files = {"q8/tiny.gguf": Path(tiny).read_bytes()}
    start(models, "acme/tiny:q8/tiny.gguf")
    assert [file.read_bytes() for file in model_cache.glob("*.gguf")] == [*hub.files.values()]
    asyncio.run(models.close())
    hub.requests.clear()
    assert chat(start(models, "acme/tiny:q8/tiny.gguf"), "x").status_code == 200
    assert hub.requests == []


@pytest.mark.slow
def test_a_terminal_gets_a_bar(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    with another_watchbill(tmp_path / "home", "acme/tiny", stderr=terminal) as watchbill:
        os.close(terminal)
        shown = b""
        while b"Converting" not in shown:
            shown += os.read(screen, 65536)
        assert watchbill.stdout.readline().startswith("http://127.0.0.1:")
    os.close(screen)
    assert "━" in shown.decode(errors="replace")


@pytest.mark.slow
def test_two_processes_download_once(models, hub, tmp_path):
    give_up_halfway(models, hub)
    with another_watchbill(tmp_path / "other", "acme/tiny") as other:
        assert "Waiting for another Watchbill" in other.stderr.readline()
        hub.flowing.set()
        assert chat(Endpoint(*other.stdout.readline().split()), "x").status_code == 200
    assert chat(start(models, "acme/tiny"), "x").status_code == 200
    assert hub.downloads("model.safetensors") == 1


@pytest.mark.slow
def test_closing_ends_a_download_and_leaves_nothing(models, hub, model_cache):
    give_up_halfway(models, hub)
    asyncio.run(models.close())
    assert kept(model_cache) == []


@pytest.mark.slow
def test_a_download_that_misses_a_signal_still_cleans_up(models, hub, model_cache, monkeypatch):
    first, terminate = iter([lambda _: None]), Popen.terminate
    monkeypatch.setattr(Popen, "terminate", lambda child: next(first, terminate)(child))
    give_up_halfway(models, hub)
    asyncio.run(models.close())
    assert kept(model_cache) == []


@pytest.mark.slow
def test_a_download_ends_with_watchbill(hub, model_cache, tmp_path):
    hub.flowing.clear()
    with another_watchbill(tmp_path / "home", "acme/tiny"):
        assert hub.halfway.wait(30)
    eventually(lambda: kept(model_cache) == [])


@pytest.mark.slow
def test_what_a_killed_download_left_is_cleared(models, hub, model_cache, tmp_path):
    hub.flowing.clear()
    with another_watchbill(tmp_path / "other", "acme/tiny") as other:
        assert hub.halfway.wait(30)
        psutil.Process(other.pid).children()[0].kill()
        assert "ended with status -9" in other.stderr.read()
    assert kept(model_cache) == [".partial"]
    hub.flowing.set()
    assert chat(start(models, "acme/tiny"), "x").status_code == 200
    assert kept(model_cache) == [".gguf"]


@pytest.mark.slow
def test_running_out_of_room_leaves_nothing(models, hub, model_cache, tmp_path, monkeypatch):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))"
    (tmp_path / "sitecustomize.py").write_text(limit)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    failure = failure_of(models, "acme/tiny")
    assert (failure.failure_class, failure.code) == ("infrastructure", "model-not-stored")
    assert kept(model_cache) == []


@pytest.mark.slow
def test_no_network_may_be_tried_again(models, hub, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
    failure = failure_of(models, "acme/tiny")
    assert (failure.failure_class, failure.retryable) == ("provider", True)
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    assert chat(start(models, "acme/tiny"), "x").status_code == 200


@pytest.mark.slow
def test_an_outage_of_the_hub_may_be_tried_again(models, hub):
    hub.status = 503
    failure = failure_of(models, "acme/tiny")
    assert (failure.failure_class, failure.retryable) == ("provider", True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "files", "cause"),
    [
        ("acme/missing", {}, "no model acme/missing"),
        ("acme/tiny", {"a.gguf": b"GGUF", "b.gguf": b"GGUF"}, "has: a.gguf, b.gguf"),
        ("acme/tiny:c.gguf", {"a.gguf": b"GGUF"}, "has: a.gguf"),
        ("acme/tiny:a-00001-of-00002.gguf", {"a-00001-of-00002.gguf": b"GGUF"}, "split model"),
        ("acme/tiny", tiny_llama(model_type="gpt2"), "architecture is 'gpt2'"),
        ("acme/tiny", tiny_llama() | {"config.json": b"[]"}, "not as expected"),
    ],
)
def test_an_unusable_repository_is_refused_before_its_weights_come(models, hub, name, files, cause):
    hub.files = files
    failure = failure_of(models, name)
    assert (failure.failure_class, failure.retryable) == ("configuration", False)
    assert cause in failure.message
    assert hub.downloads("model.safetensors") == 0
