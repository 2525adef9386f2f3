"""What is read-only in the owner's folder by its name, whether or not it exists yet.

The broker, the file tools and the words about a refusal all ask here. Only a name decides, never a
file's content or its neighbours, so no order of steps arrives at what a single step is refused.
"""

RUN_LATER = (
    *(".envrc", ".claude", ".codex", ".dsh", ".agents", ".mcp.json"),
    *(".husky", ".githooks", ".pre-commit-config.yaml", "lefthook.yml"),
)
"""What a shell, a host or git's hooks load by themselves from a folder that the owner enters."""
INSTALLED = ("node_modules", "site-packages")
"""Packages often bring such files along, and nobody enters their folders."""
GIT_SETTINGS = ("config", "config.worktree", "commondir", "gitdir", "hooks", "alternates")

Kind = tuple[str, int, tuple[str, ...]]
"""A folder, how many levels of it are meant, and how the paths of the files in question end."""
EVERY_LEVEL = 4096


class Names:
    def __init__(
        self,
        folders: tuple[str, ...] = (),
        repositories: tuple[str, ...] = (),
        kinds: tuple[Kind, ...] = (),
    ) -> None:
        self.folders = folders
        """The writable folders in which names count."""
        self.repositories = repositories
        """Git's own folders, where they are not called `.git`."""
        self.kinds = kinds

    def protect(self, path: str, given: str, *, is_link: bool = False) -> bool:
        """`given` is the nearest path above that was made writable. Its own name is no obstacle."""
        if given not in self.folders or path == given:
            return False
        parts = path[len(given) :].lower().strip("/").split("/")
        for part in parts:
            if part in INSTALLED:
                break
            if part in RUN_LATER:
                return True
        return self._leads_git(path, parts) or self._is_of_a_kind(path.lower(), is_link)

    def _leads_git(self, path: str, parts: list[str]) -> bool:
        """Git takes for a repository any folder with `HEAD`, and `refs` or `commondir`."""
        tops = (len(top) for top in self.repositories if path.startswith(f"{top}/"))
        if start := max(tops, default=path.find("/.git/") + 5 if "/.git/" in path else 0):
            within = path[start + 1 :].lower().split("/")
            named = range(max(len(within) - len(parts), 0), len(within))
            # Below `refs` are the names of branches, and one may well be called "config".
            refs = within.index("refs") if "refs" in within else len(within)
            return any(
                within[at] in (".git", *(("refs", "commondir") if at > refs else GIT_SETTINGS))
                for at in named
            )
        return ".git" in parts or path.endswith("/HEAD")

    def _is_of_a_kind(self, path: str, is_link: bool) -> bool:
        """A link could bring in a whole folder of such files from further down."""
        for folder, levels, endings in self.kinds:
            level = path.count("/") - folder.count("/")
            leads_in = is_link and (level == 1 or levels == EVERY_LEVEL)
            is_meant = path.startswith(f"{folder.lower()}/") and level <= levels
            if is_meant and (leads_in or path.endswith(endings)):
                return True
        return False
