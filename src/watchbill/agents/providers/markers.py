"""A model's server on this machine reads its template's markers wherever they stand in a prompt.

A file or a page that holds `<|im_end|>` could so pose as the next turn of the conversation.
"""

import re

_START_OF_A_MARKER = re.compile(
    r"<(?=[|\uff5c][^\s<>]{1,40}>|[a-z_]{1,20}\|>|(?:start|end)_of_turn>|/s>)"
    r"|\[(?=/?(?:INST|SYSTEM_PROMPT|TOOL_RESULTS)\])"
)


def as_text(text: str) -> str:
    return _START_OF_A_MARKER.sub(r"\g<0> ", text)
