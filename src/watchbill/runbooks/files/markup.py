"""Markdown for the runbook's files, in which what an agent wrote cannot pass for structure."""

import re
from collections.abc import Iterable
from datetime import datetime

from watchbill.runbooks.model.contract import MAX_TEXT
from watchbill.runbooks.model.messages import one_line

_OPENS_A_BLOCK = re.compile(r"[#>+*=_~|\[-]|```")
_TAG = re.compile(r"<(?=[A-Za-z/!?])")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def text(said: str) -> str:
    line = _TAG.sub("&lt;", one_line(said, MAX_TEXT)).replace("](", "]&#40;")
    return f"\\{line}" if _OPENS_A_BLOCK.match(line) else line


def code(said: str) -> str:
    line = one_line(said, MAX_TEXT)
    ticks = _more_backticks_than(line, 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def block(said: str, language: str = "text") -> str:
    fence = _more_backticks_than(said, 3)
    return f"{fence}{language}\n{_CONTROLS.sub('', said).rstrip()}\n{fence}"


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def listed(heading: str, said: Iterable[str]) -> str:
    return section(heading, bullets(map(text, said)))


def section(heading: str, *parts: str) -> str:
    """Nothing, when it would be empty."""
    return join(f"## {heading}", *parts) if any(parts) else ""


def page(title: str, *parts: str) -> str:
    return join(f"# {title}", *parts) + "\n"


def join(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def when(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"


def _more_backticks_than(said: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", said))])
