"""Every preference that there can be, and the one fixed sentence of each."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

from watchbill.base.errors import BadInput, Refused, suggest


class Tier(IntEnum):
    OBSERVED = 0
    """Counted, and never acted on."""
    STYLE = 1
    """Reversible, so it may activate by itself."""
    PROPOSED = 2
    """Changes what is said, so it needs approval."""
    REFUSED = 3


@dataclass(frozen=True)
class Topic:
    tier: Tier
    sentences: Mapping[str, str]
    """By value."""


_LANGUAGES = {
    "de": "German",
    "en": "English",
    "es": "Spanish",
    "fr": "French",
    "ja": "Japanese",
    "ko": "Korean",
    "pt": "Portuguese",
    "ru": "Russian",
    "zh": "Simplified Chinese",
    "zh-hant": "Traditional Chinese",
}

CATALOG = {
    "timing": Topic(Tier.OBSERVED, dict.fromkeys(("too-early", "on-time", "too-late"), "")),
    "verbosity": Topic(
        Tier.STYLE,
        {
            "concise": "Keep the answer concise.",
            "balanced": "Keep the answer to a moderate length.",
            "detailed": "Give a detailed answer.",
        },
    ),
    "structure": Topic(
        Tier.STYLE,
        {
            "prose": "Write in paragraphs, without lists.",
            "bullets": "Write in bullet points.",
            "conclusion-first": "Put the conclusion first.",
        },
    ),
    "language": Topic(
        Tier.STYLE, {code: f"Answer in {name}." for code, name in _LANGUAGES.items()}
    ),
    "explanation": Topic(
        Tier.STYLE,
        {
            "none": "Give the result without explaining it.",
            "brief": "Explain your reasons briefly.",
            "thorough": "Explain your reasons step by step.",
        },
    ),
    "suggestions": Topic(
        Tier.STYLE,
        {
            "never": "Make no suggestions that were not asked for.",
            "rarely": "Suggest a next step only when it matters.",
            "often": "Suggest next steps wherever they would help.",
        },
    ),
    "ranking": Topic(
        Tier.STYLE,
        {
            "urgency": "List the most urgent items first.",
            "impact": "List the items with the greatest impact first.",
            "recency": "List the newest items first.",
        },
    ),
    "coverage": Topic(
        Tier.PROPOSED,
        {
            "problems-only": "Report only what needs attention, and leave out what is fine.",
            "everything": "Report on everything that you checked, also when it is fine.",
        },
    ),
    "permissions": Topic(Tier.REFUSED, {}),
    "credentials": Topic(Tier.REFUSED, {}),
    "budgets": Topic(Tier.REFUSED, {}),
}


@dataclass(frozen=True, order=True)
class Setting:
    key: str
    value: str

    @classmethod
    def parse(cls, typed: str) -> "Setting":
        typed_key, _, typed_value = typed.partition("=")
        key, value = parse_key(typed_key), _tidy(typed_value)
        values = CATALOG[key].sentences
        if value not in values:
            remedy = f"Write {key}=VALUE, with one of: {', '.join(values)}."
            raise BadInput("unknown-value", f"{value[:40]!r} is not a value of {key}.", remedy)
        return cls(key, value)

    @property
    def tier(self) -> Tier:
        return CATALOG[self.key].tier

    @property
    def sentence(self) -> str:
        return CATALOG[self.key].sentences[self.value]

    def __str__(self) -> str:
        return f"{self.key}={self.value}"


def parse_key(typed: str) -> str:
    key = _tidy(typed)
    if key not in CATALOG:
        learnable = [name for name, topic in CATALOG.items() if topic.sentences]
        message = f"There is no preference {key[:40]!r}."
        raise BadInput("unknown-preference", message, suggest(key, learnable))
    if CATALOG[key].tier is Tier.REFUSED:
        message = f"Watchbill never learns {key}, because they carry authority."
        raise Refused("never-learnt", message, "Set them in config.toml or secrets.env.")
    return key


def _tidy(typed: str) -> str:
    return "-".join(typed.lower().replace("_", " ").split())
