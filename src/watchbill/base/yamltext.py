"""YAML as people write it: text is not taken for something else, and a repeated key is refused."""

import re
from collections import Counter
from typing import Any

import yaml

from watchbill.base.errors import BadInput
from watchbill.base.userfiles import MAX_DEPTH, is_too_deep, remedy_for_line

MAX_NODES = 200_000

_REMEDY = (
    'Fix that. YAML needs plain spaces, never tabs, and quotes round text with ": ", or that'
    " begins with a sign such as * or [."
)
_ONLY_TEXT = re.compile(r"yes|no|on|off|[-+]?0[0-9]|.*:", re.IGNORECASE)
"""PyYAML would read no as false, 0123 as 83, and 12:30 as 750."""


def parse_yaml(text: str, name: str) -> Any:
    too_deep = BadInput("invalid-file", f"{name} is nested too deeply.", "Flatten it.")
    try:
        data = yaml.load(text, _Loader)
    except RecursionError:
        raise too_deep from None
    except (ValueError, TypeError, yaml.YAMLError) as error:
        problem, line = _problem_and_line(error)
        message = f"{f'{name}:{line}' if line else name} is not valid YAML: {problem}."
        raise BadInput("invalid-file", message, remedy_for_line(text, line) or _REMEDY) from None
    if is_too_deep(data):
        raise too_deep
    return data


def _problem_and_line(error: Exception) -> tuple[str, int]:
    """The line is 0 where the parser names none."""
    if isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
        problem = ", ".join(filter(None, (error.context, error.problem)))
        return f"{problem} at column {mark.column + 1}", mark.line + 1
    return str(error).partition("\n")[0], 0


class _Loader(yaml.SafeLoader):
    """Aliases cannot multiply a file without limit."""

    def fetch_flow_collection_start(self, TokenClass: type[yaml.Token]) -> None:  # noqa: N803
        if self.flow_level >= MAX_DEPTH:  # The scanner's time grows with the square of this.
            raise RecursionError
        super().fetch_flow_collection_start(TokenClass)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        kind = node.tag.removeprefix("tag:yaml.org,2002:")
        guessed = kind in ("bool", "int", "float") and _ONLY_TEXT.match(str(node.value))
        if isinstance(node, yaml.ScalarNode) and (kind == "timestamp" or guessed):
            return node.value
        return super().construct_object(node, deep)

    def construct_document(self, node: yaml.Node) -> Any:
        pending = [node]
        for _ in range(MAX_NODES + 1):
            if not pending:
                return super().construct_document(node)
            each = pending.pop()
            if isinstance(each, yaml.MappingNode):
                for key, times in Counter(key.value for key, _ in each.value).items():
                    if times > 1:
                        raise ValueError(f"the key {key!r:.100} is given twice in one object")
                pending += [value for _, value in each.value]
            elif isinstance(each, yaml.SequenceNode):
                pending += each.value
            if len(pending) > MAX_NODES:
                break
        raise ValueError(f"with its aliases written out it has over {MAX_NODES:,} values")
