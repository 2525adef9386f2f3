"""How much a model can write in one reply, by its vendor's documentation."""

from watchbill.agents.providers.vendors import vendor_of
from watchbill.agents.turn import Model

USUAL_REPLY_TOKENS = 8192

_REPLY_TOKENS: dict[str, dict[tuple[str, ...], int]] = {
    "anthropic": {
        ("claude-3-haiku", "claude-3-opus", "claude-3-sonnet"): 4096,
        ("claude-opus-4",): 32_000,
        ("claude-3-7", "claude-haiku-4", "claude-opus-4-5", "claude-sonnet-4"): 64_000,
        ("claude-opus-4-6", "claude-opus-4-7", "claude-opus-4-8", "claude-sonnet-4-6"): 128_000,
        ("claude-fable-5", "claude-haiku-5", "claude-opus-5", "claude-sonnet-5"): 128_000,
        ("claude-mythos-5",): 128_000,
    },
    "deepseek": {("deepseek-flash", "deepseek-v4"): 384_000},
    "google": {("gemini-2.5", "gemini-3", "gemini-4"): 65_536},
    "openai": {
        ("gpt-3.5", "gpt-4", "gpt-4o-2024-05"): 4096,
        ("gpt-4o", "gpt-5-chat", "gpt-5.1-chat", "gpt-5.2-chat", "gpt-5.3-chat"): 16_384,
        ("gpt-4.1",): 32_768,
        ("o1-mini",): 65_536,
        ("o1", "o3", "o4"): 100_000,
        ("gpt-5", "gpt-6"): 128_000,
    },
}
"""By the start of a model's name, of which the longest decides. Another server that offers the
same model may allow less, so only the vendor's own is trusted to allow this much."""


def reply_tokens(model: Model) -> int:
    matches = [
        (len(start), tokens)
        for starts, tokens in _REPLY_TOKENS.get(vendor_of(model), {}).items()
        for start in starts
        if model.name.startswith(start)
    ]
    return max(matches)[1] if matches else USUAL_REPLY_TOKENS
