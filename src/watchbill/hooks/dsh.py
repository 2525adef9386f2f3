"""Answering the bridge in DeepSeek Harness, which has no command hooks of its own.

Every event gets a denial and a remark, even empty ones, so the bridge takes silence for a failure.
"""

import json
import os
from contextlib import closing

from watchbill.runbooks.guard import decision
from watchbill.runbooks.guard.calls import STOPPED_BY_HOST, Call, Caller, Job, Reply

TYPE_CHECKING = False
if TYPE_CHECKING:
    from watchbill.hooks.payloads import Payload

_KNOWN_AS = {
    **dict.fromkeys(("read", "read_image", "glob", "grep", "skill"), "Read"),
    **dict.fromkeys(("job_list", "job_output", "schedule_list", "get_goal"), "TaskList"),
    **dict.fromkeys(("job_kill", "schedule_delete"), "TaskStop"),
    "web_fetch": "WebFetch",
    "ask_user_question": "AskUserQuestion",
}
"""Its tools that only read, or stop a job, under names that the guard knows for the same."""

_PATH_KEYS = ("file_path", "path", "workdir", "cwd", "cd")
_COMMAND_KEYS = {"run_code": "code", "terminal_send": "text"}
"""Either can do all that a shell can."""


def answer(home: str, event: bytes) -> "Payload":
    name, conversation, folder = "PreToolUse", "", os.curdir
    try:
        payload = json.loads(event.decode("utf-8-sig", errors="replace"))
        name, conversation = payload["hook_event_name"], payload["session_id"]
        folder = os.path.realpath(payload["cwd"])
        caller = Caller(conversation, folder, subagent=bool(payload.get("subagent")))
        if name == "Outlook":
            known_as = {tool: _KNOWN_AS.get(tool, tool) for tool in payload.get("tools", ())}
            return {"denial": "", "remark": "", **decision.outlook(home, caller, known_as)}
        if name == "PreToolUse":
            reply = decision.before_tool(home, caller, _call(payload))
        else:
            reply = _between_calls(home, caller, payload)
    except Exception as error:
        reply = decision.undecided(home, conversation, [os.path.realpath(folder)], error)
        if name == "Outlook":  # Reading is still allowed, and the next call is told the rest.
            return {"denial": "", "remark": "", "fenced": bool(reply.denial), "governed": True}
        if name != "PreToolUse":
            reply = Reply(remark=reply.denial)
    return {"denial": reply.denial, "remark": reply.remark}


def _call(payload: "Payload") -> Call:
    tool, given = str(payload["tool_name"]), payload.get("tool_input")
    arguments = given if isinstance(given, dict) else {}
    command = str(arguments.get(_COMMAND_KEYS.get(tool, "command")) or "")
    paths = [arguments[key] for key in _PATH_KEYS if isinstance(arguments.get(key), str)]
    paths = [path for path in paths if "\0" not in path]
    return Call(_KNOWN_AS.get(tool, tool), command=command, paths=paths)


def _between_calls(home: str, caller: Caller, payload: "Payload") -> Reply:
    from watchbill.runbooks.guard import turns

    match payload["hook_event_name"]:
        case "Messages":
            return _on_messages(home, caller, payload["messages"])
        case "SessionStart":
            parent = payload.get("fork_of")
            return turns.on_start(home, caller, forked=bool(parent), parent=parent)
        case "Stop":
            jobs = [_job(each) for each in payload["jobs"]]
            last_words = _text(payload.get("last_message") or {"content": []})
            return turns.on_stop(home, caller, jobs, last_words, prolonged=payload["prolonged"])
        case "JobStart":
            turns.on_job_start(home, caller, _job(payload["job"]))
        case "JobEnd":
            turns.on_job_end(home, caller, payload["job"]["id"])
        case "SessionEnd":
            turns.on_exit(home, caller)
    return Reply()


def _on_messages(home: str, caller: Caller, messages: "list[Payload]") -> Reply:
    """Each message comes with the host's record of it, so a line is settled at once."""
    from watchbill.runbooks.guard import chat
    from watchbill.runbooks.guard.ledger import Ledger

    typed = {each["id"]: _text(each) for each in messages if _was_typed(each["source"])}
    # Watchbill's own reminders quote the lines, and need no refusal.
    others = [m for m in messages if m["id"] not in typed and m["source"]["kind"] != "watchbill"]
    refusals = [chat.on_message(home, caller, each["id"], _text(each)).remark for each in others]

    caller.witness = typed.get
    remark = ""
    for message_id, text in typed.items():  # Only the last counts: it may be "no, wait".
        remark = chat.on_message(home, caller, message_id, text).remark
    if remark and not caller.subagent:
        with closing(Ledger(home, caller)) as ledger:
            remark = chat.settle(home, ledger, caller, ledger.standing([caller.folder])) or remark
    return Reply(remark="\n".join(filter(None, [*refusals, remark])))


def _was_typed(source: "Payload") -> bool:
    """Whether a message came from the owner's own signed-in page.

    The kind alone shows nothing: a headless run, the SDK and ACP, all of which an agent can start,
    say "user" too. Only the page's request has an id, and a guest's has a principal as well.
    """
    return source["kind"] == "user" and bool(source.get("rpcId")) and "principal" not in source


def _text(message: "Payload") -> str:
    """An attachment counts as words, so that a line beside one is not the whole message."""
    blocks = [block for block in message["content"] if block["type"] != "reasoning"]
    return "\n".join(block.get("text", f"[{block['type']}]") for block in blocks)


def _job(job: "Payload") -> Job:
    return Job(job["id"], job["kind"] + STOPPED_BY_HOST, subagent=job["kind"] == "subagent")
