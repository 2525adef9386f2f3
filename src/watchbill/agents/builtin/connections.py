"""Warm clients for model servers."""

import logging
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from typing import Protocol, cast

import httpx2
from pydantic_ai import DeprecatedModelWarning, ModelMessage, ModelResponse, ModelSettings
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.models import Model as LibraryModel
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.usage import RequestUsage

from watchbill.agents.builtin import API_MODULES, exchange
from watchbill.agents.builtin.exchange import Exchange, ModelClient
from watchbill.agents.providers.network import may_use_proxy, unusable_proxy
from watchbill.agents.providers.provider_failures import unusable_address
from watchbill.agents.providers.reply_limits import Room
from watchbill.agents.turn import Model
from watchbill.base.failures import Phase
from watchbill.base.network import tls_context

logger = logging.getLogger(__name__)
warnings.filterwarnings("ignore", category=DeprecatedModelWarning)  # It is logged in plain words.

MAX_WARM_MODELS = 64

# Idle connections are dropped before servers commonly drop them (5 s), since a request that meets
# a closing connection fails.
_POOL = httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=3)


class _Api(Protocol):
    """What each of `API_MODULES` provides."""

    def build(self, model: Model, base_url: str, http: httpx2.AsyncClient) -> LibraryModel: ...

    def key_headers(self, key: str) -> dict[str, str]: ...


@dataclass(frozen=True)
class Connection:
    """One model, and one turn's key for it."""

    model: LibraryModel
    resolved: Model
    key_headers: dict[str, str] = field(repr=False)

    async def ask(
        self,
        messages: Sequence[ModelMessage],
        settings: ModelSettings,
        parameters: ModelRequestParameters,
        room: Room,
        on_break: Callable[[RequestUsage], None],
    ) -> ModelResponse:
        """If a stream fails on the way, `on_break` is told what it had reported using."""
        under_way = Exchange(self.resolved, self.key_headers, room)
        token = exchange.current.set(under_way)
        try:
            if self.resolved.stream is not False:
                try:
                    return await self._stream(messages, settings, parameters, on_break)
                except Exception:
                    if under_way.unstreamed is None:
                        raise
            return await model_request(
                self.model,
                messages,
                model_settings=settings,
                model_request_parameters=parameters,
                instrument=False,
            )
        finally:
            exchange.current.reset(token)

    async def _stream(
        self,
        messages: Sequence[ModelMessage],
        settings: ModelSettings,
        parameters: ModelRequestParameters,
        on_break: Callable[[RequestUsage], None],
    ) -> ModelResponse:
        async with model_request_stream(
            self.model,
            messages,
            model_settings=settings,
            model_request_parameters=parameters,
            instrument=False,
        ) as stream:
            try:
                async for _ in stream:
                    pass
            except Exception:
                on_break(stream.get().usage)
                raise
            return stream.get()


class Connections:
    def __init__(self) -> None:
        self._tls = tls_context()
        self._clients: dict[bool, httpx2.AsyncClient] = {}
        self._warm_model = lru_cache(MAX_WARM_MODELS)(self._build_model)

    def to(self, model: Model, base_url: str, key: str | None) -> Connection:
        """It may block, while a cloud's library looks for its login."""
        headers = _api_of(model).key_headers(key) if key else {}
        return Connection(self._warm_model(model, base_url), model, headers)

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
                client = ModelClient(verify=self._tls, trust_env=proxied, limits=_POOL)
            except (ImportError, ValueError, httpx2.InvalidURL) as error:
                raise unusable_proxy(Phase.SETUP) from error
            self._clients.setdefault(proxied, client)
        return self._clients[proxied]


def _api_of(model: Model) -> _Api:
    return cast(_Api, import_module(f"watchbill.agents.{API_MODULES[model.api]}"))
