"""Comparing paths as the file system does. That of macOS ignores case and the form of accents.

The hook compares with this too, so it imports little, and not pathlib.
"""

import os
import sys

MAY_IGNORE_CASE = sys.platform == "darwin"


def is_within(path: str | os.PathLike[str], folder: str | os.PathLike[str]) -> bool:
    """Whether a path is a folder or lies below it. Both are absolute, with links resolved."""
    outer = os.fspath(folder).rstrip(os.sep)
    start = os.sep.join(os.fspath(path).split(os.sep)[: outer.count(os.sep) + 1])
    if start == outer:
        return True
    if folded(start) != folded(outer):
        return False
    try:
        return os.path.samefile(start, outer)  # A volume may be one that minds case.
    except OSError:
        return not (os.path.exists(start) or os.path.exists(outer))


def folded(path: str) -> str:
    """Equal for all the spellings that this system may take for one path."""
    if not MAY_IGNORE_CASE:
        return path
    import unicodedata

    return unicodedata.normalize("NFD", path).casefold()
