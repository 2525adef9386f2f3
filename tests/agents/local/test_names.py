import subprocess
import sys

import pytest

from watchbill.agents.local import DEFAULT_MODEL, check_name
from watchbill.base.errors import BadInput


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        (f" {DEFAULT_MODEL}\r\n", DEFAULT_MODEL),
        ("acme/tiny-GGUF:q8/Tiny.GGUF", "acme/tiny-GGUF:q8/Tiny.GGUF"),
        ("https://huggingface.co/acme/tiny/", "acme/tiny"),
        ("hf.co/acme/tiny", "acme/tiny"),
        ("https://huggingface.co/acme/tiny/blob/main/t.gguf", "acme/tiny:t.gguf"),
        ("https://huggingface.co/acme/tiny/resolve/main/t.gguf?download=true", "acme/tiny:t.gguf"),
    ],
)
def test_a_hub_model_has_one_spelling(typed, name):
    assert check_name(typed) == name
    assert check_name(name) == name


@pytest.mark.parametrize("typed", ["models/m.gguf", "./models/../models/m.gguf", "~/models/m.gguf"])
def test_a_file_is_made_absolute(typed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    file = tmp_path / "models/m.gguf"
    file.parent.mkdir()
    file.write_bytes(b"GGUF")
    assert check_name(typed) == str(file)


@pytest.mark.parametrize(
    ("typed", "code"),
    [
        ("", "bad-model-name"),
        ("smollm", "bad-model-name"),
        ("a/b/c", "bad-model-name"),
        ("acme/tiny:Q8_0", "bad-model-name"),
        ("https://example.org/m.gguf", "bad-model-name"),
        ("m\0.gguf", "bad-model-name"),
        ("acme/tiny:../m.gguf", "no-model-file"),
        ("models/missing.gguf", "no-model-file"),
        ("./", "no-model-file"),
        pytest.param("m" * 5000 + ".gguf", "no-model-file", id="too long"),
        ("page.gguf", "bad-model-file"),
    ],
)
def test_a_wrong_name_is_refused(typed, code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.gguf").write_text("<html>")
    with pytest.raises(BadInput) as raised:
        check_name(typed)
    assert raised.value.code == code


def test_importing_loads_no_model_library():
    script = "import sys, watchbill.agents.local; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "gguf", "huggingface_hub", "xllamacpp"} & set(loaded)
