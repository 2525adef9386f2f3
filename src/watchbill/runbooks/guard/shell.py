"""Reading a shell command well enough to see that it calls Watchbill, or names a path.

This stops a mistaken or injected agent that says what it means. It is no sandbox: a command that
builds its words at run time gets past it.
"""

import os

_GROUPS = ("runbook", "forge")
"""Commands of which some subcommands are for agents."""

_FOR_AGENTS = frozenset(
    {
        *("next", "list", "show", "why", "history", "result", "pending", "audit"),
        *("scorecard", "promotions", "doctor", "health"),
        *("forge", "runbook", "runbook status", "runbook list"),
        *(f"forge {verb}" for verb in ("new", "validate", "package", "inspect", "schema", "skill")),
    }
)
_LIFE_CYCLE = frozenset(
    f"runbook {verb}" for verb in ("new", "prepare", "begin", "checkpoint", "pause", "finish")
)
_FOR_THE_OWNER = frozenset(
    {
        *("apply", "pause", "resume", "delete", "run", "probe", "cancel", "inbox", "approve"),
        *("reject", "owner", "halt", "unhalt", "deliveries", "channel", "brief", "briefs"),
        *("serve", "mcp", "install", "init", "open", "worker", "backup", "restore", "prune"),
        *("verdict", "recovery", "guidance", "preferences", "promote", "goal", "token"),
        *("move-ledger", "memory", "undo", "uninstall", "new", "import"),
    }
)
"""Recognised anywhere in a command. At its start, so is any other word that is not for agents."""

_PUNCTUATION = str.maketrans(
    dict.fromkeys("\"'\\") | dict.fromkeys(";&|()`\n", " ; ") | dict.fromkeys("<>=,[]", " ")
)
_MAX_PATHS = 2000


class Command:
    def __init__(self, text: str) -> None:
        self._text = text.replace("\\\n", "")
        self._words = self._text.translate(_PUNCTUATION).split()

    def owner_act(self) -> str | None:
        """The first thing that it asks of Watchbill which only the owner may."""
        for act, is_run in self._acts():
            is_known = act in _FOR_THE_OWNER or act.startswith((*_GROUPS, "watchbill-hook"))
            if (is_run or is_known) and act not in _FOR_AGENTS and act not in _LIFE_CYCLE:
                return act
        return None

    def moves_a_runbook(self) -> bool:
        return any(act in _LIFE_CYCLE for act, _ in self._acts())

    def spells_out(self, home: str) -> bool:
        """Whether the home's path is in the text, where spaces in it would split the words."""
        text = os.path.expandvars(self._text.translate(dict.fromkeys(b"\"'\\")))
        text = text.replace("~/", os.path.expanduser("~/")) + " "
        is_named = "$WATCHBILL_HOME" in self._text or "${WATCHBILL_HOME" in self._text
        return is_named or any(home + end in text for end in "/ \n;&|)")

    def paths(self, folder: str) -> list[str]:
        """The real paths that its words may name, following each `cd`."""
        found: dict[str, None] = {}
        previous = ""
        for word in self._words:
            is_entered = previous in ("cd", "pushd") and word != ";"
            if is_entered or "/" in word or word.startswith((".", "~", "$", "watchbill")):
                path = os.path.join(folder, os.path.expanduser(os.path.expandvars(word)))
                found[path] = None
                folder = os.path.normpath(path) if is_entered else folder
            previous = word
        # Following links costs a system call for each part, so past a limit it is left out.
        resolve = os.path.realpath if len(found) <= _MAX_PATHS else os.path.normpath
        return [resolve(path) for path in found if "\0" not in path]

    def _acts(self) -> list[tuple[str, bool]]:
        """What follows each mention of the program, and whether that starts a command."""
        acts = []
        for place, word in enumerate(self._words):
            program = word.rpartition("/")[2]
            if program not in ("watchbill", "watchbill-hook"):
                continue
            is_run = place == 0 or self._words[place - 1] == ";"
            rest = [each for each in self._words[place + 1 : place + 6] if each != "--"]
            verb, second, third, *_ = *rest, ";", ";", ";"
            if program == "watchbill-hook":
                acts += [(program, True)] if verb != ";" else []
            elif verb in _GROUPS and second != ";" and "--help" not in (second, third):
                acts.append((f"{verb} {second}", is_run))
            elif verb not in (";", "--help", "--version") and second != "--help":
                acts.append((verb, is_run))
        return acts


def reaches(path: str, home: str) -> bool:
    """Whether a path is in the home, or is a pattern that leads there."""
    steps, to_home = path.split(os.sep), home.split(os.sep)
    if len(steps) < len(to_home):
        return False
    if not any(sign in path for sign in "*?"):
        return steps[: len(to_home)] == to_home
    from fnmatch import fnmatchcase

    return all(fnmatchcase(name, step) for name, step in zip(to_home, steps, strict=False))
