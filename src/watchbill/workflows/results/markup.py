"""Keeping text as text in Markdown."""

import re

_SYNTAX = re.compile(r"[\\`*\[\]<>|~#$]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|^[-+]")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def as_markdown_text(value: object) -> str:
    """One line that shows as it is written."""
    line = " ".join(_CONTROLS.sub(" ", str(value)).split())
    return _LIST_NUMBER.sub(r"\1\\\2", _SYNTAX.sub(r"\\\g<0>", line))
