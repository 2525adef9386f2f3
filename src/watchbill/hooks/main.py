"""The entry point. It reads one event on standard input, and says nothing unless it must."""

import json
import os
import sys

from watchbill.hooks import payloads
from watchbill.runbooks.guard import decision
from watchbill.runbooks.guard.calls import Reply

TYPE_CHECKING = False
if TYPE_CHECKING:
    from watchbill.hooks.payloads import Payload

USAGE = """\
Usage: watchbill-hook claude-code|codex|dsh [--home DIR]

A host runs this for each hook event, with the event's JSON on standard input."""


def main() -> int:
    host, *options = sys.argv[1:] or [""]
    if host in ("--help", "-h"):
        print(USAGE)
        return 0
    is_known = host in (*payloads.HOSTS, "dsh")
    if not is_known or (options and (len(options), options[0]) != (2, "--home")):
        print(USAGE, file=sys.stderr)
        return 2
    if output := answer(host, find_home(*options[1:]), sys.stdin.buffer.read()):
        print(json.dumps(output))
    return 0


def find_home(given: str = "") -> str:
    """The folder that `Home.find` gives, without the libraries that it loads."""
    shared = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/share"
    usual = os.path.join(os.environ.get("XDG_DATA_HOME", "").strip() or shared, "watchbill")
    return os.path.realpath(os.path.expanduser(given or os.environ.get("WATCHBILL_HOME") or usual))


def answer(host: str, home: str, event: bytes) -> "Payload":
    """What to tell the host. This never raises, since hosts let a call run when its hook fails."""
    if host == "dsh":
        from watchbill.hooks import dsh

        return dsh.answer(home, event)
    name, conversation, folder = "PreToolUse", "", os.curdir
    try:
        payload = json.loads(event.decode("utf-8-sig", errors="replace"))
        name = payload["hook_event_name"]
        caller = payloads.caller(host, payload)
        conversation, folder = caller.conversation, caller.folder
        if name == "PreToolUse":
            reply = decision.before_tool(home, caller, payloads.call(payload))
        else:
            from watchbill.hooks import events

            reply = events.handle(home, caller, payload)
    except Exception as error:
        reply = decision.undecided(home, conversation, [os.path.realpath(folder)], error)
        if name != "PreToolUse":
            reply = Reply(remark=reply.denial)
    return _output(name, reply)


def _output(event: str, reply: Reply) -> "Payload":
    output: Payload = {"systemMessage": reply.remark} if reply.remark else {}
    said = "\n".join(filter(None, [reply.remark, reply.denial]))
    if event == "PreToolUse" and reply.denial:
        specific = {"permissionDecision": "deny", "permissionDecisionReason": said}
    elif event in ("PreToolUse", "UserPromptSubmit", "SessionStart") and said:
        specific = {"additionalContext": said}
    else:
        return output | ({"decision": "block", "reason": said} if reply.denial else {})
    return output | {"hookSpecificOutput": {"hookEventName": event, **specific}}
