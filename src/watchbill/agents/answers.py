"""Reading a model's last words: what is the answer, and what only looks like one."""

import json
import re
from collections.abc import Container, Iterator
from itertools import islice

_REASONING = re.compile(r"\A\s*<think>.*?(?:</think>\s*|\Z)", re.DOTALL)
_END_OF_REASONING = re.compile(r"""(?<![`"'])</think>\s*""")
_BLOCKED = re.compile(r"[\s#>*_`]*BLOCKED[*_`]* ?(?:[:\uff1a]|$)[*_`]*", re.MULTILINE)
_BOLD = re.compile(r"(?<!\S)\*\*(\w[^*\n]*)\*\*")
_ONLY_A_FENCE = re.compile(r"```\w*\n(.*)```", re.DOTALL)
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_CALL_MARKUP = re.compile(
    r"<tool_calls?>\s*(?:[{\[<]|[\w.-]+\s*[({<])|<function=[\w.-]+>|<(?:\w+:)?invoke name="
    r"|\[TOOL_CALLS\]|<\|python_tag\|>|<\|tool_calls?[_a-z]*\|>|<\uff5c(?:tool\u2581call|DSML)"
)
"""How the chat templates of open models write a call, which their server is meant to parse."""


def without_reasoning(text: str) -> str:
    """Some servers do not set reasoning apart, and some templates open it in the prompt."""
    if opened := _REASONING.match(text):
        return text[opened.end() :]
    closed = _END_OF_REASONING.search(text)
    if closed is None or "<think>" in text[: closed.start()] or json_or_none(text) is not None:
        return text
    return text[closed.end() :]


def reason_for_block(text: str) -> str | None:
    """What follows `BLOCKED:`, if the answer begins with that."""
    if not (marker := _BLOCKED.match(text)):
        return None
    return _BOLD.sub(r"\1", text[marker.end() :].strip()) or "It gave no reason."


def reason_for_block_in_json(text: str) -> str | None:
    """The same for a field at the top, or the only text. One among many deeper down is data."""
    value = json_or_none(_unfenced(text))
    fields = value.values() if isinstance(value, dict) else ()
    texts = [each for each in fields if isinstance(each, str)]
    if len(everywhere := list(islice(_texts_in(value), 2))) == 1:
        texts = everywhere
    # The word alone may be one of a field's choices.
    reasons = (reason_for_block(each) for each in texts if each.strip() != "BLOCKED")
    return next(filter(None, reasons), None)


def is_call_as_text(text: str, tools: Container[str]) -> bool:
    """A report may quote a call as code. An answer that is nothing else quotes nothing."""
    text = _unfenced(text)
    value = json_or_none(text)
    call = value[0] if isinstance(value, list) and value else value
    if isinstance(call, dict):
        return str(call.get("name")) in tools and bool(call.keys() & {"arguments", "parameters"})
    return _CALL_MARKUP.search(_CODE.sub("", text)) is not None


def _unfenced(text: str) -> str:
    fenced = _ONLY_A_FENCE.fullmatch(text.strip())
    return fenced[1] if fenced else text


def _texts_in(value: object) -> Iterator[str]:
    left = [value]
    while left:
        match part := left.pop():
            case str() if part:
                yield part
            case dict():
                left += part.values()
            case list():
                left += part


def json_or_none(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
