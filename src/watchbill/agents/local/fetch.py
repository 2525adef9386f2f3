"""The child process that brings a model from huggingface.co into the cache.

A file with the model's final name is always whole: the work is done in a folder beside it, flushed,
and renamed. A lock that the system releases when its holder dies makes other processes wait, and
whoever holds it may clear what an earlier holder left behind.
"""

import fcntl
import fnmatch
import os
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from watchbill.agents.local.child import OnProgress, Parent, unusable
from watchbill.agents.local.names import CACHE_VARIABLE, HubModel
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.files import put_in_place


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # Unwinding removes the partial files.
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    parent = Parent()
    model = HubModel(parent.request["repo"], parent.request["file"])
    parent.answer(lambda: _fetch(model, Path(parent.request["target"]), parent.progress))
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _fetch(model: HubModel, target: Path, on_progress: OnProgress) -> str:
    import_module("xllamacpp")  # If the model could not be served, say so before the download.
    try:
        with _workshop(target, on_progress) as folder:
            if not target.exists():
                put_in_place(_make(model, folder, on_progress), target)
    except OSError as error:
        raise Failed(
            FailureClass.INFRASTRUCTURE,
            Phase.SETUP,
            "model-not-stored",
            f"Cannot store {model} in {target.parent}: {error.strerror or error}.",
            f"Free some disk space, or set {CACHE_VARIABLE} to a folder of yours that has room.",
        ) from error
    return str(target)


@contextmanager
def _workshop(target: Path, on_progress: OnProgress) -> Iterator[Path]:
    """An empty folder beside the target, held by this process alone."""
    folder = target.with_suffix(".partial")
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.with_suffix(".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_progress("Waiting for another Watchbill to download the model", 0, 0)
            fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(folder, ignore_errors=True)
        try:
            folder.mkdir()
            yield folder
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)  # It would leave half of the folder.
            shutil.rmtree(folder, ignore_errors=True)


def _make(model: HubModel, folder: Path, on_progress: OnProgress) -> Path:
    from watchbill.agents.local.convert import DESCRIPTION_FILES, Source, convert, not_convertible
    from watchbill.agents.local.hub import Repository

    repository = Repository(model.repo, folder)
    ready_made = [name for name in repository.files if name.lower().endswith(".gguf")]
    weights = fnmatch.filter(repository.files, "model*.safetensors")
    if model.file in ready_made:
        if fnmatch.fnmatch(model.file, "*-?????-of-?????.gguf"):
            raise unusable(
                "split-model",
                f"{model} is one part of a split model.",
                "Download all the parts yourself, and give the path of the first after local:.",
            )
        return repository.download(model.file, on_progress)
    if model.file or (ready_made and not weights):
        choices = ", ".join(ready_made[:30]) or "none"
        raise unusable(
            "unknown-model-file",
            f"{model} names no GGUF file. The repository has: {choices}.",
            "Name one of the repository's GGUF files: local:OWNER/REPO:FILE.gguf.",
        )
    if not weights:
        raise not_convertible("this repository has no model.safetensors")

    for name in DESCRIPTION_FILES:
        if name not in repository.files:
            raise not_convertible(f"this repository has no {name}")
        repository.download(name, on_progress=lambda *_: None)
    converted = folder / "converted.gguf"
    try:
        source = Source.read(folder)
        files = [repository.download(name, on_progress) for name in weights]
        convert(source, files, converted, on_progress)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise not_convertible(f"this one's files are not as expected ({error!r})") from error
    return converted


if __name__ == "__main__":
    main()
