"""What may follow `local:`, and where the model of that name is kept."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from watchbill.base.digests import derive_id
from watchbill.base.errors import BadInput

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
CACHE_VARIABLE = "WATCHBILL_MODEL_CACHE"

_REPO = r"(?P<repo>\w[\w.-]{0,95}/\w[\w.-]{0,95})"
_FILE = r"(?P<file>(?:\w[\w.+-]{0,199}/){0,8}\w[\w.+-]{0,199}\.gguf)"
_SHORT_FORM = re.compile(rf"{_REPO}(?::{_FILE})?", re.ASCII | re.IGNORECASE)
_ADDRESS = re.compile(
    rf"(?:https://)?(?:huggingface|hf)\.co/{_REPO}"
    rf"(?:/(?:blob|resolve)/main/{_FILE}(?:\?download=true)?|/tree/main|/)?",
    re.ASCII | re.IGNORECASE,
)
_FORMS = (
    "After local:, give the path of a .gguf file, or OWNER/REPO or OWNER/REPO:FILE.gguf "
    f"for a model on huggingface.co, such as local:{DEFAULT_MODEL}."
)


@dataclass(frozen=True)
class HubModel:
    """A model on huggingface.co: one GGUF file in a repository, or else its safetensors."""

    repo: str
    file: str | None

    def __str__(self) -> str:
        return f"{self.repo}:{self.file}" if self.file else self.repo

    def cached_file(self) -> Path:
        """Where the model is kept. The file exists only once it is whole."""
        folder = os.environ.get(CACHE_VARIABLE) or user_cache_path("watchbill") / "models"
        repo = self.repo.lower()  # The hub ignores case here, but not in file names.
        label = repo.partition("/")[2]
        return (
            Path(folder).expanduser().resolve() / f"{label}-{derive_id(repo, self.file or '')}.gguf"
        )


def check_name(name: str) -> str:
    """The one spelling of a model's name. A relative path starts at the current folder."""
    return str(parse_name(name))


def parse_name(typed: str) -> HubModel | Path:
    name = typed.strip()
    found = _ADDRESS.fullmatch(name) or _SHORT_FORM.fullmatch(name)
    if found and not found["repo"].lower().endswith(".gguf"):
        return HubModel(found["repo"], found["file"])
    looks_like_path = name.startswith(("/", "./", "../", "~")) or name.lower().endswith(".gguf")
    if looks_like_path and name.isprintable() and "://" not in name:
        return _gguf_file(name)
    raise BadInput("bad-model-name", f"{name[:200]!r} does not name a local model.", _FORMS)


def _gguf_file(name: str) -> Path:
    # Links stay unresolved: llama.cpp finds the parts of a split model by the first one's name.
    path = Path(os.path.abspath(os.path.expanduser(name)))  # noqa: PTH100, PTH111
    try:
        if not path.is_file():
            raise BadInput("no-model-file", f"There is no file at {path}.", _FORMS)
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise BadInput(
            "no-model-file",
            f"Cannot read {path}: {error.strerror}.",
            "Check the path and who may read it.",
        ) from error
    if magic != b"GGUF":
        raise BadInput(
            "bad-model-file",
            f"{path} is not a GGUF file.",
            "Download it again: it may be a web page or a Git LFS pointer.",
        )
    return path
