"""Reading a hook event. Claude Code and Codex send nearly the same shape."""

import os

from watchbill.runbooks.guard.calls import Call, Caller, Job

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Payload = dict[str, Any]

HOSTS = ("claude-code", "codex")

_PATH_KEYS = ("file_path", "notebook_path", "path", "workdir")
_PATCH_HEADINGS = ("*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:")


def caller(host: str, payload: "Payload") -> Caller:
    def witness(message_id: str) -> str | None:
        from watchbill.hooks.transcript import typed_by_a_person

        return typed_by_a_person(payload["transcript_path"], message_id)

    return Caller(
        payload["session_id"],
        os.path.realpath(payload["cwd"]),
        subagent=bool(payload.get("agent_id")),
        # Codex records a prompt from `codex exec resume`, which an agent can run, like a typed one.
        witness=witness if host == "claude-code" else None,
    )


def call(payload: "Payload") -> Call:
    tool, given = payload["tool_name"], payload.get("tool_input")
    arguments = given if isinstance(given, dict) else {}
    command = arguments.get("command") or arguments.get("cmd") or ""
    command = " ".join(map(str, command)) if isinstance(command, list) else str(command)
    paths = [arguments[key] for key in _PATH_KEYS if isinstance(arguments.get(key), str)]
    if tool == "apply_patch":
        headings = [line.strip() for line in command.split("\n")]
        paths += [h.partition(":")[2].strip() for h in headings if h.startswith(_PATCH_HEADINGS)]
        command = ""
    # The host lists its jobs only at the end of a turn. Until then this one stands in.
    outlives = tool == "Bash" and arguments.get("run_in_background") is True
    job = Job(payload["tool_use_id"], "shell") if outlives else None
    return Call(tool, command=command, paths=[p for p in paths if "\0" not in p], starts=job)


def jobs(payload: "Payload") -> list[Job] | None:
    """Only a job's kind is kept, because its description or command may hold a secret."""
    if "background_tasks" not in payload:
        return None
    return [
        Job(task["id"], task["type"], subagent=task["type"] == "subagent")
        for task in payload["background_tasks"]
    ]
