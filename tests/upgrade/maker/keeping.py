"""Storing a home, with what its release printed about it."""

import json
import os
import platform
import pwd
import sys
import tarfile
from contextlib import chdir

import watchbill as released
from tests.upgrade.maker.release import REPOSITORY, set_time, watchbill
from tests.upgrade.place import LEFT_AT, ROOT, SHOP


def keep(folder):
    set_time(LEFT_AT)
    with chdir(SHOP):
        printed = {line: watchbill(line) for line in _reading_commands()}
    paths = [path for path in sorted(ROOT.rglob("*")) if "__pycache__" not in path.parts]
    _require_no_trace_of_this_machine(paths)
    folder.mkdir(parents=True, exist_ok=True)
    lines = [f"{json.dumps(line)}: {json.dumps(value)}" for line, value in printed.items()]
    (folder / "printed.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    with tarfile.open(folder / "files.tar.xz", "w:xz") as archive:
        for path in paths:
            archive.add(path, path.relative_to(ROOT), recursive=False, filter=_anonymous)


def _reading_commands():
    yield from ("list", "pending", "deliveries", "briefs", "guidance list", "owner show")
    yield from ("history --limit 999", "inbox --limit 999", "audit --limit 999")
    yield from ("runbook list", "runbook status open-shop", "recovery status", "why missed")
    for automation in watchbill("list"):
        yield f"show {automation['id']}"
    for run in watchbill("history --limit 999"):
        yield f"result {run['run_id']} --transcript"
        if run["objective"] not in (None, "unknown"):
            yield f"verdict {run['run_id']}"
    for run in watchbill("briefs"):
        yield f"briefs show {run['run_id']}"
    for kind in ("candidate", "build"):
        for folder in sorted(ROOT.glob(f"home/{kind}s/[0-9a-f]*")):
            yield f"forge inspect {kind} {folder.name}"


def _require_no_trace_of_this_machine(paths):
    user = pwd.getpwuid(os.getuid())
    traces = [
        *(str(REPOSITORY), sys.prefix, *released.__path__, f"{user.pw_dir}/"),
        *(f"{user.pw_name}@", f"@{platform.node()}", f"on {platform.node()}"),
    ]
    for path in paths:
        content = path.read_bytes() if path.is_file() else b""
        found = [trace for trace in traces if trace.encode() in content]
        assert not found, f"{path} holds {found}."


def _anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member
