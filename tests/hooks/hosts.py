"""Conversations that send the hook what Claude Code and Codex send."""

import itertools
import json

from watchbill.hooks.main import answer

TYPED = {"origin": {"kind": "human"}, "promptSource": "typed", "turnOrigin": "human"}
SCHEDULED = {"isMeta": True, "promptSource": "system", "turnOrigin": "scheduled"}
HEADLESS = {"promptSource": "sdk", "turnOrigin": "sdk"}

_numbers = itertools.count()


class Conversation:
    def __init__(self, home, folder, host="claude-code"):
        self.home, self.folder, self.host = home.path, folder, host
        self.id = f"session-{next(_numbers)}"
        self.transcript = home.path.parent / f"{self.id}.jsonl"

    def payload(self, event, **more):
        common = {"session_id": self.id, "transcript_path": str(self.transcript)}
        return {**common, "cwd": str(self.folder), "hook_event_name": event, **more}

    def send(self, event, **more):
        return answer(self.host, str(self.home), json.dumps(self.payload(event, **more)).encode())

    def call(self, tool, arguments=None, **more):
        return self.send(
            "PreToolUse", tool_name=tool, tool_input=arguments or {}, tool_use_id="toolu_1", **more
        )

    def denial(self, tool, arguments=None, **more):
        """Why a call is denied, or None."""
        output = self.call(tool, arguments, **more).get("hookSpecificOutput", {})
        assert output.get("permissionDecision") in (None, "deny")
        return output.get("permissionDecisionReason")

    def shell(self, command="echo x > app.txt", **more):
        return self.denial("Bash", {"command": command}, **more)

    def prompt(self, text, origin=TYPED, **more):
        """Deliver a prompt, and then record it, in the order that Claude Code does."""
        prompt_id = f"prompt-{next(_numbers)}-"
        key = "prompt_id" if self.host == "claude-code" else "turn_id"
        output = self.send("UserPromptSubmit", prompt=text, **{key: prompt_id}, **more)
        self.record(prompt_id, text, origin)
        return output.get("systemMessage", "")

    def record(self, prompt_id, text, origin):
        row = {"type": "user", "promptId": prompt_id, "isSidechain": False, **origin}
        with self.transcript.open("a") as file:
            print(json.dumps({**row, "message": {"role": "user", "content": text}}), file=file)

    def say(self, text, origin=TYPED, **more):
        """A prompt and the agent's next tool call. Returns all that Watchbill replied."""
        first = self.prompt(text, origin, **more)
        return first + self.call("mcp__watchbill__runbook_status").get("systemMessage", "")

    def stop(self, last_words="Done.", tasks=()):
        return self.send("Stop", last_assistant_message=last_words, background_tasks=list(tasks))
