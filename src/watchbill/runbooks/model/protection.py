"""`protect`: the files that make a check mean something, held to what the owner approved."""

from collections.abc import Iterable, Mapping, Sequence

from pathspec import GitIgnoreSpec

from watchbill.runbooks.model.contract import Verification

Files = Mapping[str, str]
"""The digest of each file, by its path in the workspace."""


def covered(patterns: Sequence[str], files: Files) -> dict[str, str]:
    """The files that match any of the patterns, which are read as in `.gitignore`."""
    if not patterns:
        return {}
    return {path: files[path] for path in GitIgnoreSpec.from_lines(patterns).match_files(files)}


def freeze(checks: Iterable[Verification], present: Files, approved: Files) -> dict[str, str]:
    """The files to protect from now on. One that was approved before keeps that digest."""
    return covered(_patterns(checks), {**present, **approved})


def altered(checks: Iterable[Verification], approved: Files, present: Files) -> list[str]:
    """The protected files of these checks that were changed or deleted, which voids them."""
    protected = covered(_patterns(checks), approved)
    return sorted(path for path, digest in protected.items() if present.get(path) != digest)


def _patterns(checks: Iterable[Verification]) -> list[str]:
    return [pattern for check in checks for pattern in check.protect]
