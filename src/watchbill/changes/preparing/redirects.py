"""Making whatever would lead into the owner's checkout lead to a worktree.

In a sandbox the checkout is hidden, so what is missed here fails. With none it could pass.
"""

import os
import re
import shutil
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from watchbill.base import git
from watchbill.changes.checks.files import is_read_by_a_runner
from watchbill.changes.checks.manifests import is_manifest
from watchbill.changes.checks.scripts import is_shell
from watchbill.changes.preparing import sitecustomize
from watchbill.changes.project import Project
from watchbill.changes.trees import LINK
from watchbill.changes.worktrees import Worktree

_LARGEST_BUILD_FILE = 16 * 1024**2
_USER_SITES = ("python", *(f"python3.{n}{kind}" for n in range(6, 20) for kind in ("", "t")))
_AND_THE_REAL_USER_SITE = (
    "import os, site; ours = os.environ.pop('PYTHONUSERBASE');"
    " site.USER_BASE = site.USER_SITE = None; site.addsitedir(site.getusersitepackages());"
    " os.environ['PYTHONUSERBASE'] = ours\n"
)


def for_python(project: Project, worktree: Worktree) -> Path:
    """Returns the folder for `PYTHONPATH`."""
    folder = worktree.for_python
    folder.mkdir()
    shutil.copyfile(sitecustomize.__file__, folder / "sitecustomize.py")
    (folder / "places").write_bytes(os.fsencode(f"{project.top}\0{worktree.root}"))
    return folder


def whatever_the_path(
    worktree: Worktree, environments: Sequence[Path], is_unconfined: bool
) -> dict[str, str]:
    """Have Python load that folder even if a script replaces `PYTHONPATH`. Returns variables.

    A Python that is no virtual environment can be reached only through the user's own packages.
    """
    line = f"import sys; sys.path.insert(0, {str(worktree.for_python)!a})\n"
    for packages in (each for top in environments for each in top.glob("lib/*/site-packages")):
        if packages.resolve() == packages:
            (packages / "watchbill.pth").unlink(missing_ok=True)
            (packages / "watchbill.pth").write_text(line)
    if not is_unconfined:
        return {}
    user = worktree.beside / "user"
    (user / "lib/python/site-packages").mkdir(parents=True)
    (user / "lib/python/site-packages/watchbill.pth").write_text(line + _AND_THE_REAL_USER_SITE)
    for name in _USER_SITES[1:]:
        (user / "lib" / name).symlink_to("python")
    return {"PYTHONUSERBASE": str(user)}


def in_links(project: Project, worktree: Worktree) -> None:
    """A committed link into the checkout will, once it lands, lead to the work's own file."""
    for line in worktree.git("ls-files", "-z", "--stage").split("\0"):
        if line.startswith(LINK):
            link = worktree.root / line.partition("\t")[2]
            with suppress(OSError, ValueError):
                inside = Path(os.path.realpath(link)).relative_to(project.top)
                link.unlink()
                link.symlink_to(worktree.root / inside)


def in_build(copies: Iterable[Path], top: Path, root: Path) -> None:
    """A build folder names the place where it was configured, as CMake's does."""
    place = re.compile(re.escape(os.fsencode(top)) + rb"(?![\w.-])")
    for path in copies:
        with suppress(OSError):
            status = path.lstat()
            is_small = stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_BUILD_FILE
            if is_small and b"\0" not in (text := path.read_bytes()) and place.search(text):
                path.write_bytes(place.sub(lambda _: os.fsencode(root), text))
                os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def in_files(project: Project, worktree: Worktree) -> None:
    """A shell script or a setting that names the checkout. In code, `/app` may mean a URL."""
    top = project.top
    name = top.relative_to(Path.home()) if Path.home() in top.parents else top
    listed = ""
    with suppress(git.GitFailed):  # It found nothing.
        listed = worktree.git("grep", "-zlIF", "--no-color", "-e", f"/{name}".replace("//", "/"))
    for path in (worktree.root / each for each in listed.split("\0")[:-1]):
        text = os.fsdecode(path.read_bytes()) if path.resolve() == path else ""
        is_setting = is_read_by_a_runner(path.name) or is_manifest(path.name)
        if text and (is_setting or is_shell(path.name, text)):
            path.write_bytes(os.fsencode(project.relocated(text, worktree.root)))
