"""Loaded by every Python that starts in a worktree, whatever its version or environment.

An environment outside the checkout, such as conda's, may have the project installed as editable.
This sends its imports to the worktree. It is copied out of Watchbill, and imports none of it.
"""

import os
import sys


def redirect(checkout: str, worktree: str) -> None:
    def moved(path: str) -> str:
        inside = (path + "/").startswith
        is_owners = inside(checkout + "/") and not inside((worktree + "/", sys.prefix + "/"))
        return worktree + path[len(checkout) :] if is_owners else path

    # `site` has passed over the folders that a sandbox hides.
    for folder in [each for each in sys.path if each.endswith("-packages") and os.path.isdir(each)]:
        for name in sorted(each for each in os.listdir(folder) if each.endswith(".pth")):
            with open(os.path.join(folder, name), "rb") as file:
                lines = os.fsdecode(file.read()).splitlines()
            sys.path += [line for line in lines if moved(line) != line and line not in sys.path]
    sys.path[:] = map(moved, sys.path)
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):  # setuptools
            _move_values(getattr(module, "MAPPING", {}), moved)
            for paths in getattr(module, "NAMESPACES", {}).values():
                paths[:] = map(moved, paths)
        elif name == "editables.redirector":  # hatchling and pdm
            _move_values(module.RedirectingFinder._redirections, moved)


def _move_values(paths: "dict[str, str]", moved: "Callable[[str], str]") -> None:
    paths.update({name: moved(path) for name, path in paths.items()})


def _load_the_one_displaced() -> None:
    from importlib.machinery import PathFinder

    others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        spec.loader.exec_module(module_from_spec(spec))


TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
elif __name__ == "sitecustomize":
    with open(os.path.join(os.path.dirname(__file__), "places"), "rb") as places:
        redirect(*os.fsdecode(places.read()).split("\0"))
    _load_the_one_displaced()
