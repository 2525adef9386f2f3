"""Ollama cuts a prompt to its context and answers as if it had read all, so its size is asked."""

import json
from contextlib import suppress

import httpx2

from watchbill.agents.providers.network import download
from watchbill.agents.turn import Model
from watchbill.base.failures import Failed, FailureClass, Phase

_LONGEST_LIST_BYTES = 1024 * 1024


async def context_in_use(model: Model) -> int | None:
    """Known once the model is loaded, and never for one that is forwarded to Ollama's cloud."""
    names = {model.name.casefold(), f"{model.name}:latest".casefold()}
    url = httpx2.URL(f"{(model.base_url or '').rstrip('/').removesuffix('/v1')}/api/ps")
    with suppress(httpx2.HTTPError, ValueError, LookupError, TypeError, AttributeError):
        _, body = await download(url, _LONGEST_LIST_BYTES, check=lambda _: None)
        for loaded in json.loads(body)["models"]:
            if loaded["name"].casefold() in names:
                return int(loaded["context_length"]) or None
    return None


def prompt_was_cut(model: Model, sent: int, context: int) -> Failed:
    message = (
        f"Ollama gives {model} a context of {context:,} tokens, and cut about {sent:,} to fit."
    )
    remedy = "Start Ollama with a longer one, such as OLLAMA_CONTEXT_LENGTH=64000."
    return Failed(FailureClass.EXECUTION, Phase.MODEL, "prompt-too-long", message, remedy)
