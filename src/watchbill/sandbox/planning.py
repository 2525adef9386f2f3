"""From what the owner allowed to the `Reach` of one run.

Whatever is read from the workspace here may have been written by a model in an earlier run. So it
may take access away, and it gives access only to what is verified outside: a Python, a repository.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from watchbill.base.errors import BadInput
from watchbill.base.home import Home
from watchbill.base.paths import is_within
from watchbill.config import load_config
from watchbill.config.sandbox import ANY_HOST, OFF, Allowed, SandboxChoice
from watchbill.sandbox import repository, scratch, toolchains
from watchbill.sandbox.allowed_hosts import parse_host
from watchbill.sandbox.loaded_outside import loaded_by
from watchbill.sandbox.reach import Access, Reach, Rule
from watchbill.sandbox.supervisor.names import Names
from watchbill.sandbox.survey import AUTOMATION_ENDINGS, survey
from watchbill.sandbox.toolchains import python_of

# These matter only when the workspace, or a folder that was allowed, holds the whole account.
_CREDENTIALS = """
    .ssh .gnupg .aws .azure .kube .docker .netrc .git-credentials .npmrc .pypirc .config/gh
    .config/gcloud .cargo/credentials.toml .claude .claude.json .codex .dsh .local/share/keyrings
    Library/Keychains
"""
_START_UP = """
    .profile .bashrc .bash_profile .zshrc .zshenv .zprofile .gitconfig .config/git .config/fish
    .config/systemd .config/autostart Library/LaunchAgents
"""


def settle(choice: SandboxChoice, folder: Path, *, here: bool = True) -> SandboxChoice:
    """The choice as a definition keeps it: checked, with each path as it really is now.

    Unless the job runs `here`, its paths are another machine's, and need not exist on this one.
    """
    if choice == OFF:
        return choice
    for entry in choice.hosts:
        if entry != ANY_HOST:
            parse_host(entry, "sandbox.network")

    def real(typed: str) -> str:
        path = Path(os.path.realpath(folder / os.path.expanduser(typed)))  # noqa: PTH111
        if here and not os.access(path, os.F_OK):
            remedy = "Create it, or remove it. A relative path starts from the workspace."
            raise BadInput("invalid-sandbox", f"{path} does not exist.", remedy)
        return str(path)

    read, write = (tuple(map(real, paths)) for paths in (choice.read, choice.write))
    return Allowed(network=choice.network, read=read, write=write)


def configured(home: Home, folder: Path) -> SandboxChoice:
    """What config.toml gives work that has no choice of its own. A broken file gives nothing."""
    try:
        return settle(load_config(home).sandbox, folder, here=False)
    except BadInput:
        return Allowed()


def plan(
    choice: SandboxChoice,
    workspace: Path,
    home: Home,
    *,
    worktree: Path | None = None,
    commands_outside: Iterable[str] = (),
) -> Reach:
    """It walks the workspace, so call it off the event loop.

    `worktree` is the root of a checkout that Watchbill made for the run, where nothing is the
    owner's. `commands_outside` are those of the job's commands that run unconfined.
    """
    workspace = Path(os.path.realpath(workspace))
    if choice == OFF:
        return Reach.unconfined(workspace)
    read, write = (_as_approved(paths, home) for paths in (choice.read, choice.write))
    writable = [*write, worktree or workspace]
    owners = write if worktree else writable
    surveys = [survey(folder) for folder in owners]
    checkout = None if worktree else repository.above(workspace)
    linked = [] if worktree else repository.beyond(checkout or workspace)
    if checkout and not linked:
        linked = [checkout / ".git"]
    writable += linked
    readable = [
        *toolchains.system(),
        *toolchains.on_path(),
        *(rule for each in surveys for env in each.environments for rule in python_of(env)),
        *(Rule(path, Access.READ) for path in read),
        *(Rule(path, Access.READ) for path in repository.read_above(workspace, checkout)),
    ]
    loaded = loaded_by(commands_outside if owners else (), workspace)
    jobs = [(str(folder), 1, AUTOMATION_ENDINGS) for s in surveys for folder in s.job_folders]
    lifted = [str(folder) for folder in write if folder != workspace]
    names = Names(
        folders=tuple(str(p) for p in (*owners, *linked) if not (p in write and _is_a_tools(p))),
        repositories=tuple(map(str, (*linked, *(p for s in surveys for p in s.repositories)))),
        kinds=tuple(kind for kind in (*jobs, *loaded.kinds) if kind[0] not in lifted),
    )
    reach = Reach(
        workspace, network=choice.hosts, owners=(*owners, *linked), names=names, checkout=checkout
    )
    reach = reach.adding(
        *(rule for rule in readable if not _is_in(rule.inside, writable)),
        *(Rule(path, Access.WRITE) for path in writable),
    )
    guards = [
        *(Rule(path, Access.HIDDEN) for each in surveys for path in each.secrets),
        *_read_only(path for each in surveys for path in each.run_later),
        *_read_only(path for folder in linked for path in repository.settings_in(folder)),
        *_read_only(repository.settings_of(checkout) if checkout else ()),
        *_read_only(path for path in loaded.paths if not (worktree and is_within(path, worktree))),
        *_read_only(_watchbills_own()),
        *_of_the_account(),
    ]
    named = {Access.READ: writable, Access.HIDDEN: [*read, *write]}
    guards = [rule for rule in guards if not _is_among(rule.path, named[rule.access])]
    return _narrowed(reach, guards, home)


def _is_a_tools(folder: Path) -> bool:
    """Such as ~/.cache/uv, where repositories are made and the owner never works."""
    return any(part.startswith(".") or part == "Caches" for part in folder.parts)


def _is_in(path: Path, folders: Iterable[Path]) -> bool:
    return any(is_within(path, folder) for folder in folders)


def _is_among(path: Path, others: Iterable[Path]) -> bool:
    return any(is_within(path, other) and is_within(other, path) for other in others)


def _narrowed(reach: Reach, guards: list[Rule], home: Home) -> Reach:
    """Only the guards that take something away, so that none can give anything."""
    hidden = [rule for rule in guards if rule.access is Access.HIDDEN]
    hidden.append(Rule(scratch.parent(), Access.HIDDEN))
    if not _is_among(reach.workspace, [home.path]):
        hidden.append(Rule(home.path, Access.HIDDEN))
    else:
        hidden += [Rule(path, Access.HIDDEN) for path in home.path.iterdir()]
    reach = reach.adding(*(r for r in hidden if reach.access(r.path) is not Access.HIDDEN))
    read_only = dict.fromkeys(rule for rule in guards if rule.access is Access.READ)
    around = ((rule, reach.rule_for(rule.path)) for rule in read_only)
    return reach.adding(*(rule for rule, by in around if by and by.access is Access.WRITE))


def _read_only(paths: Iterable[Path]) -> Iterator[Rule]:
    """Rules that keep each path as it is: each link on the way, and what they lead to."""
    for path in paths:
        for step in (path, *filter(os.path.islink, path.parents)):
            yield Rule(Path(os.path.realpath(step.parent), step.name), Access.READ)
        yield Rule(Path(os.path.realpath(path)), Access.READ)


def _as_approved(paths: Iterable[str], home: Home) -> list[Path]:
    """A path that has become a link since it was approved leads to something that was not."""
    unchanged = [Path(path) for path in paths if os.path.realpath(path) == path]
    return [path for path in unchanged if not is_within(path, home.path)]


def _watchbills_own() -> list[Path]:
    """What Watchbill itself runs, outside: its code, its Python, and whatever is on `PATH`."""
    package = Path(__file__).parents[1]
    return [package, Path(sys.prefix), Path(sys.base_prefix), *toolchains.search_path()]


def _of_the_account() -> Iterator[Rule]:
    account = Path.home()
    yield from _read_only(account / name for name in _START_UP.split())
    for name in _CREDENTIALS.split():
        if os.access(account / name, os.F_OK):
            yield Rule(Path(os.path.realpath(account / name)), Access.HIDDEN)
