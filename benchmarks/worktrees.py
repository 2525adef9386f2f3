"""Work in a large repository with a virtual environment, beside git by itself."""

import threading
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory

from benchmarks.contestants.with_watchbill import opened
from benchmarks.trials import Row, medians, seconds
from tests.support.automations import provider
from tests.support.model_server import ModelServer, say
from tests.support.repositories import PYTHON, git, install, write
from watchbill.runbooks.files.workspace import Workspace

FILES_IN_A_FOLDER = 50
PACKAGES = 200


def worktrees(size):
    files = size(20_000)
    with TemporaryDirectory() as folder:
        scratch = Path(folder).resolve()
        root = _repository(scratch / "repository", files)
        ours, bare = _starts(root, scratch, size(3))
        measure = f"Due time to first request, in a worktree of {files:,} files"
        yield Row(measure, ours, "{:.2f} s", {"`git worktree add`": bare})
        ours, bare = _fingerprints(root, scratch, size(11))
        measure = "A runbook's check of those files for changes"
        yield Row(measure, ours, "{:.2f} s", {"`git status`": bare})


def _repository(root, files):
    sources = {
        f"src/module_{number // FILES_IN_A_FOLDER}/file_{number}.py": f"value = {number}\n" * 50
        for number in range(files)
    }
    write(root, PYTHON | sources)
    packages = install(root / ".venv", root / "src", with_pytest=True)
    write(packages, {f"package_{n}/__init__.py": "" for n in range(PACKAGES)})
    git(root, "init")
    time.sleep(1.1)  # Git hashes again any file that is as new as its index.
    git(root, "add", ".")
    git(root, "-c", "gc.auto=0", "commit", "-m", "Everything")
    git(root, "repack", "-adq")
    return root


def _starts(root, scratch, rounds):
    """A daemon runs a job that can use a shell. Its first run is left out."""
    arrivals = SimpleQueue()
    job = {"id": "job", "prompt": "Look.", "model": "lab:m", "budget": "shared"}
    job |= {"workspace": str(root), "isolate": "worktree", "tools": ["shell"]}

    def through_watchbill():
        due = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=2)
        watchbill.apply(job | {"schedule": {"at": due.isoformat()}})
        waited = arrivals.get(timeout=300) - due
        while not (run := watchbill.history(limit=1)[0]).ended_at:
            time.sleep(0.1)
        assert run.status == "succeeded", run.diagnostic
        return waited.total_seconds()

    def through_git():
        taken = seconds(git, root, "worktree", "add", "--detach", scratch / "bare")
        git(root, "worktree", "remove", scratch / "bare")
        return taken

    (scratch / "home").mkdir()
    with ModelServer() as model, opened(scratch / "home", repr, more=provider(model)) as watchbill:
        model.script(lambda _: arrivals.put(datetime.now(UTC)) or say("Nothing to do."))
        daemon = threading.Thread(target=watchbill.serve, daemon=True)
        daemon.start()
        through_watchbill()
        costs = medians(rounds, {"ours": through_watchbill, "git": through_git})
        watchbill.stop()
        daemon.join()
    return costs.values()


def _fingerprints(root, scratch, rounds):
    """Each follows one edit."""
    workspace = Workspace(root, scratch / "fingerprints")
    seen = {workspace.snapshot().digest}

    def after_an_edit(look):
        (root / "src/calc/__init__.py").write_text(f"edit = {time.time_ns()}\n")
        return seconds(look)

    looks = {
        "ours": lambda: seen.add(workspace.snapshot().digest),
        "git": lambda: git(root, "status"),
    }
    costs = medians(rounds, {name: partial(after_an_edit, look) for name, look in looks.items()})
    assert len(seen) == 1 + rounds
    return costs.values()
