"""What a request cost: by the configured price, or else by the list that genai-prices ships."""

from functools import lru_cache
from typing import TYPE_CHECKING

from watchbill.agents.turn import Model

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

_LISTED_PROVIDERS = {
    **{name: name for name in ("anthropic", "azure", "deepseek", "google", "openai", "openrouter")},
    "bedrock": "aws",
    "vertex": "google",
}
"""What the list calls each built-in provider."""


def is_priced(model: Model) -> bool:
    return cost_of(model, input_tokens=1, output_tokens=1) is not None


def is_free(model: Model) -> bool:
    return cost_of(model, input_tokens=1, output_tokens=1) == 0


@lru_cache(maxsize=64)
def context_tokens(model: Model) -> int | None:
    """How much a model can hold, if the price list says so for its server."""
    try:
        return _listed(model, input_tokens=1, output_tokens=1).model.context_window
    except (LookupError, ValueError):
        return None


def cost_of(
    model: Model,
    *,
    input_tokens: int,
    output_tokens: int,
    cache_read_tokens: int = 0,
    cache_write_tokens: int = 0,
    cache_write_1h_tokens: int = 0,
) -> float | None:
    """US dollars, or None for a model with no known price. Cached tokens are part of the input."""
    if own := model.price:
        cached = ((cache_read_tokens, own.cached_input), (cache_write_tokens, own.cache_write))
        difference = sum(n * (rate - own.input) for n, rate in cached if rate is not None)
        return (input_tokens * own.input + difference + output_tokens * own.output) / 1_000_000

    try:
        price = _listed(
            model,
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cache_read_tokens=cache_read_tokens,
            cache_write_tokens=cache_write_tokens,
            cache_write_1h_tokens=cache_write_1h_tokens,
        )
    except (LookupError, ValueError):  # Not listed, or counts that do not add up.
        return None
    return float(price.total_price)


def _listed(model: Model, **tokens: int) -> "PriceCalculation":
    from genai_prices import Usage, calc_price

    if model.provider in _LISTED_PROVIDERS:
        return calc_price(
            Usage(**tokens), model.name, provider_id=_LISTED_PROVIDERS[model.provider]
        )
    # Never by the name alone: one model has another price on each server.
    return calc_price(Usage(**tokens), model.name, provider_api_url=model.base_url or "embedded")
