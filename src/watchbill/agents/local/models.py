"""Getting from a model's name to a running server.

Each model has at most one start in progress, which all callers share. It runs in a thread, so it
belongs to no event loop and outlives a caller that gives up: a run that times out during the first
download leaves that download going for the next run. Only `close` ends it.
"""

import asyncio
import math
import secrets
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from watchbill.agents.local.child import Child, unusable
from watchbill.agents.local.names import HubModel, parse_name
from watchbill.agents.local.progress import show_progress
from watchbill.base.digests import derive_id
from watchbill.base.errors import BadInput
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.home import Home


@dataclass(frozen=True)
class Endpoint:
    """An OpenAI-compatible server. `base_url` ends in `/v1`."""

    base_url: str
    api_key: str = field(repr=False)


class LocalModels:
    """The servers of one Watchbill process, one for each model in use."""

    def __init__(self, home: Home, *, idle: timedelta = timedelta(minutes=5)) -> None:
        self._home = home
        self._idle = idle
        self._lock = threading.Lock()
        self._servers: dict[Path, _Server] = {}

    async def endpoint(self, name: str) -> Endpoint:
        """Where the model answers, after downloading and starting it if need be."""
        try:
            model = parse_name(name)
        except BadInput as error:
            raise unusable(error.code, error.message, error.remedy) from error
        file = model.cached_file() if isinstance(model, HubModel) else model
        with self._lock:
            server = self._servers.get(file)
            if server is None or server.ended:
                server = self._servers[file] = _Server(model, file, self._home, self._idle)
        return await asyncio.wrap_future(server.ready)

    async def close(self) -> None:
        """Stop every server and download. A later `endpoint` starts afresh."""
        with self._lock:
            servers, self._servers = self._servers, {}
        await asyncio.gather(*(asyncio.to_thread(server.stop) for server in servers.values()))


class _Server:
    """One life of one model's server, from the download to its end."""

    def __init__(self, model: HubModel | Path, file: Path, home: Home, idle: timedelta) -> None:
        self._model = model
        self._file = file
        self._home = home
        self._idle = idle
        self._lock = threading.Lock()
        self._child: Child | None = None
        self._stopped = False
        self.ready: Future[Endpoint] = Future()
        self.ready.set_running_or_notify_cancel()  # From here on, no one waiter can cancel it.
        self._thread = threading.Thread(target=self._start, name="local-model", daemon=True)
        self._thread.start()

    @property
    def ended(self) -> bool:
        return self.ready.done() and not (self._child and self._child.alive)

    def stop(self) -> None:
        self._stopped = True
        self._stop_child()
        self._thread.join()

    def _start(self) -> None:
        try:
            if isinstance(self._model, HubModel) and not self._file.exists():
                self._fetch(self._model)
            self.ready.set_result(self._serve())
        except Exception as error:
            self._stop_child()
            self.ready.set_exception(self._explain(error))

    def _fetch(self, model: HubModel) -> None:
        request = {"repo": model.repo, "file": model.file, "target": str(self._file)}
        with show_progress() as on_progress:
            self._spawn("fetch").ask(request, on_progress)
        self._stop_child()

    def _serve(self) -> Endpoint:
        key = secrets.token_urlsafe(32)
        request = {
            "file": str(self._file),
            "key": key,
            "idle": math.ceil(self._idle.total_seconds()),
        }
        address = self._spawn("serve").ask(request, on_progress=lambda *_: None)
        return Endpoint(f"{address}/v1", key)

    def _spawn(self, module: str) -> Child:
        log = self._home.folder("logs") / f"local-{derive_id(str(self._file))}.log"
        with self._lock:
            if self._stopped:
                raise InterruptedError
            self._child = Child(module, log)
            return self._child

    def _stop_child(self) -> None:
        with self._lock:
            if self._child:
                self._child.stop()

    def _explain(self, error: Exception) -> Exception:
        if self._stopped:
            return Failed(
                FailureClass.CANCELLED,
                Phase.SETUP,
                "local-model-closed",
                "Watchbill stopped before the local model was ready.",
                "Run it again.",
            )
        if isinstance(error, OSError | BadInput):
            return Failed(
                FailureClass.INFRASTRUCTURE,
                Phase.SETUP,
                "local-model-not-started",
                f"Cannot start the local model: {error}",
                "Check that Watchbill's home and model cache can be written and have room.",
            )
        return error
