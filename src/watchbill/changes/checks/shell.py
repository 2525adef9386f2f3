"""Reading shell text as commands, roughly and without running it."""

import re
import shlex
from collections.abc import Iterator

_WRAPPER = re.compile(
    r"!|\{|if|then|elif|else|while|until|do|exec|env|time|timeout|nice|command|xargs|xvfb-run|npx"
    r"|cross-env|uv|poetry|pdm|pipenv|hatch|bundle|coverage|run|\w+=.*|-.*|[\d.]+[smh]?"
)
_PASS_ON = ("tee", "cat", "tail", "head")


def unwrapped(words: list[str]) -> list[str]:
    """From the program on, without what only starts it, such as `env` or `uv run`."""
    return next((words[n:] for n, word in enumerate(words) if not _WRAPPER.fullmatch(word)), [""])


def with_variables(text: str) -> str:
    """With the value put in for each variable that is set to plain words, or loops over them."""
    assigned = re.findall(r"""(?m)(?:^|[\s;])(\w+)=("[^"\n]*"|'[^'\n]*'|[^\s;]*)""", text)
    looping = re.findall(r"\bfor\s+(\w+)\s+in\s+([^\s;]+)", text)
    values = {name: value.strip("\"'") for name, value in (*assigned, *looping)}
    return re.sub(r"\$\{?(\w+)\}?", lambda found: values.get(found[1], found[0]), text)


def commands(text: str) -> Iterator[tuple[list[str], bool]]:
    """The words of each simple command, and whether its output is taken to be looked at."""
    for line in text.splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split, lexer.commenters = True, ""
        try:
            tokens = list(lexer)
        except ValueError:  # The quote ends on another line.
            tokens = re.sub(r"""["']""", " ", line).split()
        words: list[str] = []
        captured = False
        for token, following in zip([*tokens, ";"], [*tokens[1:], "", ""], strict=False):
            if token in (">", ">>") and words[-1:] != ["2"]:
                captured |= following != "/dev/null" and not following.endswith(".log")
            if not re.fullmatch(r"[;&|()]+", token):
                words.append(token)
                continue
            if words:
                yield words, captured or (token == "|" and following not in _PASS_ON)
            words, captured = [], False
