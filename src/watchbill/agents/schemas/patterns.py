"""Regular expressions by RE2, whose time is linear in the text whatever the pattern."""

import re
from typing import cast

import re2  # type: ignore[import-untyped]

_ESCAPE = re.compile(r"\\(?:u([0-9A-Fa-f]{4})|.)")


def compile_linear(pattern: str, *, ignore_case: bool = False) -> re.Pattern[str]:
    """Raises ValueError for a wrong pattern, and for lookaround and backreferences."""
    options = re2.Options()
    options.case_sensitive = not ignore_case
    options.log_errors = False
    options.never_capture = True
    try:
        return cast(re.Pattern[str], re2.compile(_ESCAPE.sub(_respell, pattern), options))
    except re2.error as error:
        raise ValueError(error.args[0].decode(errors="replace")) from None


def _respell(escape: re.Match[str]) -> str:
    """RE2 has its own spelling of `\\u4e00`, the usual way to write a range of Chinese."""
    return rf"\x{{{escape[1]}}}" if escape[1] else escape[0]
