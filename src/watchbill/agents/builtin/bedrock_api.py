"""Models on Amazon Bedrock, through its Converse API.

botocore has an HTTP client of its own, so its hooks do here what `exchange` does for the others.
"""

from collections.abc import Iterator
from typing import Any

import boto3
import httpx2
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError, NoCredentialsError
from pydantic_ai import ModelProfile
from pydantic_ai.models import Model as LibraryModel
from pydantic_ai.models.bedrock import BedrockConverseModel
from pydantic_ai.providers.bedrock import BedrockProvider

from watchbill.agents.builtin import exchange
from watchbill.agents.providers.network import CONNECT_SECONDS, may_use_proxy
from watchbill.agents.providers.provider_failures import no_cloud_login
from watchbill.agents.providers.reply_limits import Room, longest_silence
from watchbill.agents.turn import Model


def key_headers(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"}


def build(model: Model, base_url: str, http: httpx2.AsyncClient) -> LibraryModel:
    config = Config(
        signature_version="v4" if model.cloud_login else UNSIGNED,
        connect_timeout=CONNECT_SECONDS,
        read_timeout=longest_silence(model),
        retries={"total_max_attempts": 1},
        proxies=None if may_use_proxy(base_url) else {},
    )
    try:
        session = boto3.Session(region_name=model.region)
        if model.cloud_login and session.get_credentials() is None:
            raise NoCredentialsError
        client = session.client("bedrock-runtime", endpoint_url=base_url, config=config)
    except BotoCoreError as error:
        raise no_cloud_login(model, "aws configure", error) from error
    client.meta.events.register("before-send", _add_key)
    client.meta.events.register("before-parse.*.ConverseStream", _bound_stream)
    profile = ModelProfile()
    if model.json_schema is not None:
        profile["supports_json_schema_output"] = model.json_schema
    provider = BedrockProvider(bedrock_client=client)
    return BedrockConverseModel(model.name, provider=provider, profile=profile)


def _add_key(request: Any, **_: object) -> None:
    request.headers.update(exchange.current.get().key_headers)


def _bound_stream(response_dict: dict[str, Any], **_: object) -> None:
    if response_dict["status_code"] < 300:
        response_dict["body"] = _Bounded(response_dict["body"], exchange.current.get().room)


class _Bounded:
    """As much of urllib3's response as an event stream uses."""

    def __init__(self, raw: Any, room: Room) -> None:
        self._raw = raw
        self._room = room

    def stream(self) -> Iterator[bytes]:
        return map(self._room.take, self._raw.stream())

    def close(self) -> None:
        if not self._raw.closed:
            self._raw.shutdown()  # Or closing would wait for the thread that is reading.
        self._raw.close()
