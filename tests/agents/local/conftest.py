import asyncio
import threading

import pytest

from tests.agents.local.hub import Hub, tiny_llama
from watchbill.agents.local import LocalModels
from watchbill.agents.local.convert import Source, convert


@pytest.fixture
def models(home):
    models = LocalModels(home)
    yield models
    asyncio.run(models.close())


@pytest.fixture
def model_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WATCHBILL_MODEL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def hub(tmp_path, model_cache, monkeypatch):
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.delenv("HF_TOKEN", raising=False)
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        yield hub
        hub.flowing.set()
        hub.shutdown()


@pytest.fixture
def make_gguf(tmp_path):
    def make(files):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content)
        target = tmp_path / "小 model.gguf"
        convert(Source.read(tmp_path), [tmp_path / "model.safetensors"], target, lambda *_: None)
        return str(target)

    return make


@pytest.fixture
def tiny(make_gguf):
    return make_gguf(tiny_llama())
