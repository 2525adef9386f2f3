"""Warm clients for model servers.

A request goes to the resolved address with the resolved key, whatever the environment says. The
providers' SDKs read keys, account ids and extra headers from it, so they are given a placeholder
for a key, and each request's headers are rebuilt on the way out. Redirects are not followed.
"""

import logging
import warnings
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from typing import Protocol, cast

import httpx2
from pydantic_ai import DeprecatedModelWarning, ModelMessage, ModelResponse, ModelSettings
from pydantic_ai.direct import model_request
from pydantic_ai.models import Model as LibraryModel
from pydantic_ai.models import ModelRequestParameters

from watchbill.agents.providers.network import MODEL_TIMEOUT, may_use_proxy, unusable_proxy
from watchbill.agents.providers.provider_failures import read_key, unusable_address
from watchbill.agents.turn import Model
from watchbill.base.failures import Phase
from watchbill.base.network import tls_context
from watchbill.base.secrets import Secrets

logger = logging.getLogger(__name__)
warnings.filterwarnings("ignore", category=DeprecatedModelWarning)  # It is logged in plain words.

MAX_WARM_MODELS = 64
PLACEHOLDER_KEY = "unused"

# Idle connections are dropped before servers commonly drop them (5 s): a request that meets a
# closing connection fails, and nothing here retries.
_POOL = httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=3)
_PROTOCOL_HEADERS = frozenset(
    {
        "accept",
        "accept-encoding",
        "anthropic-beta",
        "anthropic-version",
        "content-length",
        "content-type",
        "host",
        "user-agent",
    }
)
_key_headers: ContextVar[dict[str, str]] = ContextVar("key_headers")


class _Api(Protocol):
    """What `openai_api` and `anthropic_api` each provide."""

    def build(self, model: Model, base_url: str, http: httpx2.AsyncClient) -> LibraryModel: ...

    def key_headers(self, key: str) -> dict[str, str]: ...


@dataclass(frozen=True)
class Connection:
    """One model, and one turn's key for it."""

    model: LibraryModel
    key_headers: dict[str, str] = field(repr=False)

    async def ask(
        self,
        messages: Sequence[ModelMessage],
        settings: ModelSettings,
        parameters: ModelRequestParameters,
    ) -> ModelResponse:
        token = _key_headers.set(self.key_headers)
        try:
            return await model_request(
                self.model,
                messages,
                model_settings=settings,
                model_request_parameters=parameters,
                instrument=False,
            )
        finally:
            _key_headers.reset(token)


class Connections:
    def __init__(self) -> None:
        self._tls = tls_context()
        self._clients: dict[bool, httpx2.AsyncClient] = {}
        self._warm_model = lru_cache(MAX_WARM_MODELS)(self._build_model)

    def configured(self, model: Model, secrets: Secrets) -> Connection:
        assert model.base_url is not None
        return self.to(model, model.base_url, read_key(model, secrets))

    def to(self, model: Model, base_url: str, key: str | None) -> Connection:
        headers = _api_of(model).key_headers(key) if key else {}
        return Connection(self._warm_model(model, base_url), headers)

    async def close(self) -> None:
        for client in self._clients.values():
            await client.aclose()

    def _build_model(self, model: Model, base_url: str) -> LibraryModel:
        try:
            built = _api_of(model).build(model, base_url, self._client(may_use_proxy(base_url)))
        except (httpx2.InvalidURL, UnicodeError) as error:
            raise unusable_address(model, error) from error
        if deprecation := built.profile.get("deprecation"):
            when = deprecation.retirement_date or "not announced"
            logger.warning("%s is deprecated. Its provider's retirement date: %s.", model, when)
        return built

    def _client(self, proxied: bool) -> httpx2.AsyncClient:
        if proxied not in self._clients:
            try:
                self._clients[proxied] = httpx2.AsyncClient(
                    verify=self._tls,
                    trust_env=proxied,
                    timeout=MODEL_TIMEOUT,
                    limits=_POOL,
                    event_hooks={"request": [_rebuild_headers]},
                )
            except (ImportError, ValueError, httpx2.InvalidURL) as error:
                raise unusable_proxy(Phase.SETUP) from error
        return self._clients[proxied]


def _api_of(model: Model) -> _Api:
    return cast(_Api, import_module(f"watchbill.agents.builtin.{model.api}_api"))


async def _rebuild_headers(request: httpx2.Request) -> None:
    for name in request.headers.keys() - _PROTOCOL_HEADERS:
        del request.headers[name]
    request.headers.update(_key_headers.get())
