"""Making a text fit an Apprise service, and stay text there.

Apprise escapes text for Slack, and for services that read only HTML or Markdown. The chat services
below would still act on a mention or a link in what it sends them.
"""

import json
import re
from bisect import bisect_right
from collections.abc import Callable

from apprise import NotifyBase, NotifyFormat, OverflowMode
from apprise.conversion import convert_between

from watchbill.delivery.messages import Letter, cut_note

_RENDER_MARKDOWN = {"discord", "guilded", "mattermost", "rocketchat", "zulip"}
_HAVE_MENTIONS = _RENDER_MARKDOWN | {"feishu", "lark", "google_chat", "workflows", "matrix"}

# Just inside `<at ...>`, `<@id>`, `@everyone` and `[label](address)`.
_MARKUP_JOINTS = re.compile(
    r"(?<=<)(?=[!@#/a-zA-Z])|(?<=(?<![a-zA-Z0-9])@)(?=[\w*&])|(?<=\])(?=\()"
)
_ZERO_WIDTH_SPACE = "\u200b"

_TITLE_MARKUP = 32
"""Characters left for what Apprise puts round a title that it joins to the text."""


_ENVELOPE = 512
"""Bytes left for the rest of the request, where the limit is on all of it."""
_LIMIT_THE_REQUEST = {"dingtalk", "feishu", "lark"}

# Apprise counts characters for every service, these too.
_BYTES_OF: dict[str, Callable[[str], str]] = {
    **dict.fromkeys(("wecombot", "wechat", "instagram", "gorush", "pinglet", "viber"), str),
    **dict.fromkeys(("feishu", "lark"), lambda text: json.dumps(text, ensure_ascii=False)[1:-1]),
    "dingtalk": lambda text: json.dumps(text)[1:-1],
}
"""For each service that counts bytes, the form of a text that it counts."""


def title_for(service: NotifyBase, letter: Letter) -> str:
    """One line, since it may become a header."""
    return _disarm(service, " ".join(letter.title.split()))


def text_for(service: NotifyBase, letter: Letter) -> str:
    """The text, cut with a pointer to the rest if the service would cut or refuse it."""
    link = f"\n\n{letter.link}" if letter.link else ""
    whole = _disarm(service, letter.text + link)
    room = _limit(service) - _size(service, title_for(service, letter)) - _TITLE_MARKUP
    if service.overflow_mode is not OverflowMode.TRUNCATE or _size(service, whole) <= room:
        return whole
    note = cut_note("to fit", letter.kind, letter.about) + link

    def cut(length: int) -> str:
        return _disarm(service, letter.text[:length] + note)

    lengths = range(min(len(letter.text), service.body_maxlen))
    fitting = bisect_right(lengths, room, key=lambda length: _size(service, cut(length)))
    return cut(fitting - 1) if fitting else whole


def size_parts(service: NotifyBase, text: str) -> None:
    """Where Apprise is to split a text, have each part fit even if all its characters are wide."""
    if service.overflow_mode is OverflowMode.SPLIT and _plugin(service) in _BYTES_OF:
        widest = max((_length(service, character) for character in set(text)), default=1)
        service.body_maxlen = _limit(service) // widest


def _limit(service: NotifyBase) -> int:
    return service.body_maxlen - (_ENVELOPE if _plugin(service) in _LIMIT_THE_REQUEST else 0)


def _length(service: NotifyBase, text: str) -> int:
    """In the unit of the service's limit."""
    counted = _BYTES_OF.get(_plugin(service))
    return len(counted(text).encode(errors="replace")) if counted else len(text)


def _disarm(service: NotifyBase, text: str) -> str:
    plugin = _plugin(service)
    unescaped = service.resolve_format(NotifyFormat.TEXT) is NotifyFormat.TEXT
    if plugin in _HAVE_MENTIONS:
        text = _MARKUP_JOINTS.sub(_ZERO_WIDTH_SPACE, text)
    if plugin in _RENDER_MARKDOWN and unescaped:
        return _convert(text, NotifyFormat.MARKDOWN)
    return text


def _size(service: NotifyBase, text: str) -> int:
    """Apprise applies the limit both before and after its conversion to the service's dialect."""
    target = service.resolve_format(NotifyFormat.TEXT)
    converted = _convert(text, target)
    in_dialect = service.dialect_convert(converted, target)
    return max(_length(service, converted), _length(service, in_dialect))


def _convert(text: str, target: NotifyFormat) -> str:
    converted: str = convert_between(NotifyFormat.TEXT, target, text)  # type: ignore[no-untyped-call]
    return converted


def _plugin(service: NotifyBase) -> str:
    return type(service).__module__.removeprefix("apprise.plugins.").partition(".")[0]
