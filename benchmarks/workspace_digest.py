"""Time digesting 50,000 files after one edit: `python benchmarks/workspace_digest.py`.

`git status` runs after an edit of its own in each round, so that both meet the same load.
"""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from watchbill.runbooks.files.workspace import Workspace

FOLDERS, FILES_EACH = 1000, 50
ROUNDS = 15


def git(folder: Path, *arguments: str) -> None:
    settings = ["-c", "user.name=Benchmark", "-c", "user.email=b@example.com", "-c", "gc.auto=0"]
    subprocess.run(["git", *settings, *arguments], cwd=folder, check=True, capture_output=True)


def make_repository(root: Path) -> None:
    for number in range(FOLDERS):
        folder = root / f"package-{number // 50}/module-{number}"
        folder.mkdir(parents=True)
        for each in range(FILES_EACH):
            (folder / f"file-{each}.py").write_text(f"value = {each}\n" * 50)
    git(root, "init")
    time.sleep(1.1)  # Git hashes again any file that is as new as its index.
    git(root, "add", ".")
    git(root, "commit", "-m", "Everything")


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve() / "repository"
        make_repository(root)
        workspace = Workspace(root, Path(scratch, "cache"))
        print(f"first digest    {seconds(workspace.snapshot):6.2f} s")
        digests, ours, gits = set(), [], []
        for number in range(ROUNDS):
            (root / "package-0/module-0/file-0.py").write_text(f"edit = {number}\n")
            gits.append(seconds(lambda: git(root, "status")))
            ours.append(seconds(lambda: digests.add(workspace.snapshot().digest)))
        assert len(digests) == ROUNDS
    again, status = statistics.median(ours), statistics.median(gits)
    print(f"after one edit  {again:6.2f} s")
    print(f"git status      {status:6.2f} s")
    print(f"ratio           {again / status:6.2f}")


if __name__ == "__main__":
    main()
