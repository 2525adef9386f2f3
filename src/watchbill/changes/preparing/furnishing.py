"""Putting into a worktree what its commit lacks, and working out the reach of commands there.

Nothing of the owner's checkout is within that reach but the folders that were lent, and whatever
the owner named. An agent may have made the commit, so nothing is written through a link.
"""

import os
import shutil
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path

from watchbill.base import git
from watchbill.changes.preparing import dependencies, redirects, submodules
from watchbill.changes.preparing.dependencies import Loan
from watchbill.changes.preparing.setups import Kept
from watchbill.changes.project import Project
from watchbill.changes.snapshots import Snapshots
from watchbill.changes.trees import folders_above
from watchbill.changes.worktrees import Worktree
from watchbill.config.sandbox import OFF
from watchbill.sandbox import toolchains
from watchbill.sandbox.planning import plan
from watchbill.sandbox.reach import Access, Reach, Rule

MAX_COPIED_BYTES = 1024**3

_WRITTEN_BY_EVERY_RUN = (".npm", ".cache/uv", ".cache/pip", ".cache/go-build")


def owners_dependencies(project: Project) -> list[str]:
    folders = {*folders_above(f"{project.folder}/"), *_holding(project, *dependencies.MANIFESTS)}
    # In place, the agent may have written one.
    packages = () if project.in_place else _holding(project, "__init__.py")
    found = dependencies.find(project.top, sorted(folders))
    return found + dependencies.version_files(project.top, sorted(packages))


def _holding(project: Project, *names: str) -> set[str]:
    """The folders with a tracked file of such a name."""
    if not git.is_inside(project.top):
        return set()
    listed = git.ask(project.top, "ls-files", "-z", "--", *(f"*{name}" for name in names))
    return {path.rpartition("/")[0] for path in listed.split("\0")[:-1]}


def furnish(
    project: Project, worktree: Worktree, base: str, kept: Kept | None, *, for_setup: bool = False
) -> Reach:
    """It can be done again, for a worktree that lasts. `for_setup` makes all of it writable."""
    root = worktree.root
    worktree.withdraw()
    for path in submodules.fill(root, worktree.base, base, project.top):
        project.note("submodule-missing", f"The submodule {path} is empty: its commit is not here.")
    source = kept.files if kept else project.top
    made_in = Path(kept.facts.made_in) if kept else project.top
    names = kept.facts.made if kept else owners_dependencies(project)
    names = [name for name in names if _is_free(root / name)]
    worktree.note_provided(names)
    by_copy = for_setup or (project.sandbox == OFF and not project.in_place)
    loans = []
    for name in names:
        if dependencies.is_dependency_folder(source / name) and not (kept and _leaves(kept, name)):
            real = (source / name).resolve()
            loans.append(Loan(real, root / name, source, made_in, root, by_copy))
        else:
            copy(source / name, root / name)
    if environment := _active_environment(project.top):
        elsewhere = worktree.beside / "environment"
        loans.append(Loan(environment.resolve(), elsewhere, project.top, project.top, root, False))
    for loan in loans:
        loan.make()
    variables = _variables(project, worktree, loans, for_setup)
    if not for_setup:
        environments = [loan.target for loan in loans if dependencies.is_environment(loan.target)]
        variables |= redirects.whatever_the_path(worktree, environments, project.sandbox == OFF)
    readable = [worktree.beside / name for name in ("python", "environment")]
    readable += [loan.real for loan in loans]
    rules = [rule for loan in loans for rule in toolchains.python_of(loan.real)]
    if project.sandbox != OFF and (for_setup or (kept and any(kept.home.iterdir()))):
        home = _home(worktree, kept, for_setup, is_online=bool(project.sandbox.network))
        variables["HOME"] = str(home)
        readable += [kept.home] if kept else []
        rules.append(Rule(home, Access.WRITE))
    reach = _apart_from_checkout(project, worktree)
    reach = reach.adding(*rules, *(Rule(path, Access.READ) for path in readable if path.exists()))
    return replace(reach, variables=variables)


def add_left_out(
    snapshots: Snapshots, without: Collection[str], worktree: Worktree, reach: Reach
) -> Reach:
    """Give a copy of work in place the ignored files too: to write if small, else to read."""
    room, omitted = MAX_COPIED_BYTES, {snapshots.folder / name for name in without}
    for name in sorted(set(snapshots.left_out()).difference(without)):
        source, target = snapshots.folder / name, worktree.root / name
        if target.parent.resolve() == target.parent and not target.parent.is_file():
            target.parent.mkdir(parents=True, exist_ok=True)
        if not _is_free(target):
            continue
        paths = _all_of(source)
        if (size := sum(path.lstat().st_size for path in paths)) <= room:
            room -= size
            copy(source, target, lambda path: path in omitted or snapshots.is_hidden(path))
            redirects.in_build(_all_of(target), snapshots.folder, worktree.root)
        elif omitted.isdisjoint(paths):
            target.symlink_to(source)
            hidden = (Rule(path, Access.HIDDEN) for path in paths if snapshots.is_hidden(path))
            reach = reach.adding(Rule(source, Access.READ), *hidden)
    return reach


def would_write_through(project: Project, snapshots: Snapshots | None) -> bool:
    """Whether a copy would get links to ignored files, which no sandbox keeps read-only."""
    if snapshots is None or project.sandbox != OFF:
        return False
    names = set(snapshots.left_out()).difference(owners_dependencies(project))
    paths = (path for name in names for path in _all_of(snapshots.folder / name))
    return sum(path.lstat().st_size for path in paths) > MAX_COPIED_BYTES


def _all_of(path: Path) -> list[Path]:
    return [path, *(path.rglob("*") if not path.is_symlink() else ())]


def _is_free(path: Path) -> bool:
    return (
        not os.path.lexists(path) and path.parent.is_dir() and path.parent.resolve() == path.parent
    )


def copy(source: Path, target: Path, skip: Callable[[Path], bool] = lambda _: False) -> None:
    if skip(source):
        return
    if source.is_symlink() or source.is_file():
        shutil.copy2(source, target, follow_symlinks=False)
    elif source.is_dir():
        target.mkdir()
        for each in source.iterdir():
            copy(each, target / each.name, skip)


def _active_environment(top: Path) -> Path | None:
    """One on `PATH` that lies outside the checkout, and has the project installed."""
    outside = (each.parent for each in toolchains.search_path() if not each.is_relative_to(top))
    first = next(filter(dependencies.is_environment, outside), None)
    return first if first and dependencies.has_installed(first, top) else None


def _leaves(kept: Kept, name: str) -> bool:
    return not (kept.files / name).resolve().is_relative_to(kept.files)


def _apart_from_checkout(project: Project, worktree: Worktree) -> Reach:
    reach = plan(
        project.sandbox,
        worktree.workspace,
        project.home,
        worktree=worktree.root,
        commands_outside=project.commands_outside,
    )
    if project.sandbox == OFF:
        return reach
    named = [worktree.root, *map(Path, (*project.sandbox.read, *project.sandbox.write))]
    named = [path for path in named if project.top in path.parents]

    def stays(rule: Rule) -> bool:  # A folder on PATH is readable, and may be in the checkout.
        is_named = any(map(rule.path.is_relative_to, named))
        return is_named or not rule.path.is_relative_to(project.top)

    reach = replace(reach, rules=tuple(filter(stays, reach.rules)))
    is_hidden = reach.access(project.top) is Access.HIDDEN
    return reach if is_hidden else reach.adding(Rule(project.top, Access.HIDDEN))


def _variables(
    project: Project, worktree: Worktree, loans: list[Loan], for_setup: bool
) -> dict[str, str]:
    root, python = worktree.root, redirects.for_python(project, worktree)
    lent = [loan.target for loan in loans]
    near = [path for path in lent if worktree.workspace.is_relative_to(path.parent)]
    near = [] if project.in_place else near  # Its check in place had only the owner's PATH.
    near.sort(key=lambda path: (-len(path.parts), path.name != ".venv"))
    elsewhere = [path for path in lent if not path.is_relative_to(root)]
    environment = next(filter(dependencies.is_environment, [*near, *elsewhere]), None)
    programs = [path / ".bin" for path in near if path.name == "node_modules"]
    variables = {"PYTHONPATH": str(python)}
    if environment:
        programs.insert(0, environment / "bin")
        variables["VIRTUAL_ENV"] = str(environment)
    if not for_setup and any(map(dependencies.is_environment, lent)):
        variables["UV_NO_SYNC"] = "1"  # `uv run` would build the project again, and go online.
    search_path = dict.fromkeys(map(str, [*programs, *_search_path(project.top, root)]))
    return variables | {"PATH": os.pathsep.join(search_path)}


def _search_path(top: Path, root: Path) -> Iterator[Path]:
    for folder in toolchains.search_path():
        yield root / folder.relative_to(top) if folder.is_relative_to(top) else folder


def _home(worktree: Worktree, kept: Kept | None, for_setup: bool, *, is_online: bool) -> Path:
    """Tools take locks and keep caches near the top of a home, and downloads further down.

    Those are lent read-only, except to a job with a network, whose tools will add to them.
    """
    home = worktree.beside / "home"
    if kept and for_setup:
        copy(kept.home, home)
        return home
    home.mkdir()
    for outer in kept.home.iterdir() if kept else ():
        if outer.is_symlink() or not outer.is_dir():
            copy(outer, home / outer.name)
        elif outer.name not in _WRITTEN_BY_EVERY_RUN:
            (home / outer.name).mkdir()
            for inner in outer.iterdir():
                name = f"{outer.name}/{inner.name}"
                if name in _WRITTEN_BY_EVERY_RUN:
                    continue
                if inner.is_dir() and not is_online:
                    (home / name).symlink_to(inner)
                else:
                    copy(inner, home / name)
    return home
