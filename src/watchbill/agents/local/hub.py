"""Reading one repository on huggingface.co, with its errors turned into failures."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, model_info
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils.tqdm import tqdm

from watchbill.agents.local.child import OnProgress, unusable
from watchbill.base.failures import Failed, FailureClass, Phase


class Repository:
    """The newest commit of a repository. Its files are downloaded into `folder`."""

    def __init__(self, name: str, folder: Path) -> None:
        self._name = name
        self._folder = folder
        with self._explained():
            info = model_info(name, timeout=30)
        self._commit = info.sha
        self.files = sorted(file.rfilename for file in info.siblings or [])

    def download(self, file: str, on_progress: OnProgress) -> Path:
        step = f"Downloading {self._name}" if file == "model.safetensors" else f"Downloading {file}"

        class Relay(tqdm):
            def __init__(self, **options: Any) -> None:
                super().__init__(**options | {"disable": True})  # type: ignore[no-untyped-call]
                self.update(0)

            def update(self, n: float | None = 1) -> None:
                self.n += n or 0
                on_progress(step, int(self.n), int(self.total or 0))

        with self._explained():
            path = hf_hub_download(
                self._name, file, revision=self._commit, local_dir=self._folder, tqdm_class=Relay
            )
        return Path(path)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # The library's transports share no error type. Whatever is not the disk's error or
            # the hub's refusal is taken for a fault of the network.
            if _is_disk_error(error):
                raise
            if _is_refusal(error):
                raise unusable(
                    "unknown-model",
                    f"huggingface.co has no model {self._name} that you may read.",
                    "Check the name. For a private or gated model, set HF_TOKEN.",
                ) from error
            raise Failed(
                FailureClass.PROVIDER,
                Phase.SETUP,
                "model-download-failed",
                f"Cannot download {self._name} from huggingface.co: {error}",
                "Check the network and try again. Only the model's first use needs it.",
                retryable=True,
            ) from error


def _is_disk_error(error: Exception) -> bool:
    """The library raises OSErrors of its own too, but with no error number."""
    return isinstance(error, OSError) and error.errno is not None


def _is_refusal(error: Exception) -> bool:
    for cause in (error, error.__cause__):  # A download wraps some refusals in a cache miss.
        if isinstance(cause, HfHubHTTPError):
            return cause.response.status_code in (401, 403, 404)
    return isinstance(error, HFValidationError)
