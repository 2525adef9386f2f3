"""Enough of a makefile's form to tell which commands a target may run. Nothing is executed.

Both arms of a conditional count, and a variable has every value that it is ever given.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

_ASSIGNMENT = re.compile(r"(?:export\s+|override\s+)*([\w.-]+)\s*[:?+!]{0,3}=\s*(.*)")
_RULE = re.compile(r"([^:=#]+?)\s*::?([^;#]*)(?:;(.*))?")
_INCLUDE = re.compile(r"[-s]?include\s+([^#]*)")
_DEFINITION = re.compile(r"(?ms)^define\s+([\w.-]+)[^\n]*\n(.*?)^endef")
_REFERENCE = re.compile(r"(?<!\$)\$[({](?:call\s+)?([\w.-]+)(?:,[^(){}]*)?[)}]")
_MAX_DEPTH = 5
_MAX_LENGTH = 100_000


class Makefile:
    def __init__(self) -> None:
        self._variables = defaultdict[str, list[str]](list, MAKE=["make"], CURDIR=["."])
        self._needs = defaultdict[str, list[str]](list)
        self._recipes = defaultdict[str, list[str]](list)

    def read(self, text: str) -> list[str]:
        """Take in one file. Returns the names, or patterns, of those that it includes."""
        for name, body in _DEFINITION.findall(text):
            self._variables[name].append(body)
        included: list[str] = []
        targets: list[str] = []
        for line in _DEFINITION.sub("", text).replace("\\\n", " ").splitlines():
            if line.startswith("\t"):
                for target in targets:
                    self._recipes[target].append(line.strip().lstrip("@+-"))
            elif found := _ASSIGNMENT.match(line.strip()):
                self._variables[found[1]].append(found[2])
            elif found := _INCLUDE.match(line.strip()):
                included += re.findall(r"[^\s$()]+", self._expanded(found[1]))
            elif found := _RULE.match(self._expanded(line)):
                targets = found[1].split()
                for target in targets:
                    self._needs[target] += found[2].split()
                    self._recipes[target].append(found[3] or "")
        return included

    def commands(self, goals: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Each line of a recipe, after the goal that it makes."""
        first = [target for target in self._needs if not target.startswith(".")][:1]
        wanted = list(goals) or list(self._variables.get(".DEFAULT_GOAL", first))
        for goal in wanted:  # It grows on the way.
            for target in filter(lambda target: _makes(target, goal), self._needs):
                needs = self._needs[target]
                wanted += [each for each in needs if each not in wanted]
                for line in self._recipes[target]:
                    line = line.replace("$<", " ".join(needs[:1])).replace("$^", " ".join(needs))
                    yield goal, self._expanded(line).replace("$$", "$")

    def _expanded(self, text: str) -> str:
        def value(found: re.Match[str]) -> str:
            return " ".join(self._variables.get(found[1], ()))

        for _ in range(_MAX_DEPTH):
            text = _REFERENCE.sub(value, text)[:_MAX_LENGTH]
        return text


def _makes(target: str, goal: str) -> bool:
    start, is_pattern, end = target.partition("%")
    return goal.startswith(start) and goal.endswith(end) if is_pattern else target == goal
