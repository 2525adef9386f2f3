"""Making a text fit an Apprise service, and stay text there.

Apprise escapes text for Slack, and for services that read only HTML or Markdown. The chat services
below would still act on a mention or a link in what it sends them.
"""

import re
from bisect import bisect_right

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


def title_for(service: NotifyBase, letter: Letter) -> str:
    """One line, since it may become a header."""
    return _disarm(service, " ".join(letter.title.split()))


def text_for(service: NotifyBase, letter: Letter) -> str:
    """The text, cut with a pointer to the rest if the service would cut or refuse it."""
    link = f"\n\n{letter.link}" if letter.link else ""
    whole = _disarm(service, letter.text + link)
    room = service.body_maxlen - _size(service, title_for(service, letter)) - _TITLE_MARKUP
    if service.overflow_mode is not OverflowMode.TRUNCATE or _size(service, whole) <= room:
        return whole
    note = cut_note("to fit", letter.kind, letter.about) + link

    def cut(length: int) -> str:
        return _disarm(service, letter.text[:length] + note)

    lengths = range(min(len(letter.text), service.body_maxlen))
    fitting = bisect_right(lengths, room, key=lambda length: _size(service, cut(length)))
    return cut(fitting - 1) if fitting else whole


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
    return max(len(converted), len(service.dialect_convert(converted, target)))


def _convert(text: str, target: NotifyFormat) -> str:
    converted: str = convert_between(NotifyFormat.TEXT, target, text)  # type: ignore[no-untyped-call]
    return converted


def _plugin(service: NotifyBase) -> str:
    return type(service).__module__.removeprefix("apprise.plugins.").partition(".")[0]
