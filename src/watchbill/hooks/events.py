"""Every event but a tool call. They are rarer, so they are loaded only when one comes."""

from watchbill.hooks import payloads
from watchbill.runbooks.guard import chat, turns
from watchbill.runbooks.guard.calls import Caller, Job, Reply

TYPE_CHECKING = False
if TYPE_CHECKING:
    from watchbill.hooks.payloads import Payload


def handle(home: str, caller: Caller, payload: "Payload") -> Reply:
    match payload["hook_event_name"]:
        case "UserPromptSubmit":
            return chat.on_message(home, caller, payload.get("prompt_id", ""), payload["prompt"])
        case "SessionStart":
            return turns.on_start(home, caller, forked=payload.get("source") == "fork")
        case "Stop":
            last_words = payload.get("last_assistant_message") or ""
            jobs, prolonged = payloads.jobs(payload), bool(payload.get("stop_hook_active"))
            return turns.on_stop(home, caller, jobs, last_words, prolonged=prolonged)
        case "SubagentStart":
            job = Job(payload["agent_id"], payload.get("agent_type") or "agent", subagent=True)
            turns.on_job_start(home, caller, job)
        case "SubagentStop":
            turns.on_job_end(home, caller, payload["agent_id"])
        case "SessionEnd":
            turns.on_exit(home, caller)
    return Reply()
