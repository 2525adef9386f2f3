"""What follows a check: the run's failure, or another try by a fresh agent, within its limits."""

import json

from watchbill.agents.tools import READING_TOOLS
from watchbill.agents.turn import Reply, Turn, Usage
from watchbill.automations.executors.prompts import untrusted
from watchbill.base.failures import Failed, Failure, FailureClass, Phase
from watchbill.base.phrases import some
from watchbill.changes.checks.verification import Verification

MAX_TRIES = 5
_LAST_WORDS = 4000
_CALLS_RECALLED = 40

_AGAIN = """\
You have worked on this already, and your changes are still in the workspace. Watchbill then ran \
the owner's check, and it exited with {exit_code}:

{command}
{where}
Fix the cause. A check that passes only because it or its tests were changed does not count. End \
with an account of all the work, the earlier part too. If you cannot make it pass, change nothing \
more and say why."""
_IN_A_COPY = """
It ran on a fresh copy of what git would commit: without ignored files, or changes to submodules \
and installed packages.
"""


def may_try_again(turn: Turn, so_far: Reply, tries: int) -> bool:
    can_change = any(tool not in READING_TOOLS for tool in turn.tools)
    return can_change and tries < MAX_TRIES and len(so_far.tool_calls) < turn.max_tool_calls


def next_turn(first: Turn, so_far: Reply, command: str, check: Verification, in_copy: bool) -> Turn:
    again = _AGAIN.format(exit_code=check.exit_code, command=command, where=_IN_A_COPY * in_copy)
    made = [call for call in so_far.tool_calls if call.allowed and call.changing]
    calls = "\n".join(
        f"{call.tool} {json.dumps(call.arguments, ensure_ascii=False)[:200]}"
        for call in made[-_CALLS_RECALLED:]
    )
    parts = [
        first.prompt,
        untrusted("Your account so far", so_far.text[-_LAST_WORDS:]),
        untrusted("Your last calls that may have changed something, not to be repeated,", calls),
        untrusted("The end of the check's output", check.output),
        again,
    ]
    return first.but(
        prompt="\n\n".join(parts),
        follows_work=True,
        earlier_calls=len(so_far.tool_calls),
        earlier_usage=so_far.reported + (first.earlier_usage or Usage()),
    )


def joined(so_far: Reply, last: Reply) -> Reply:
    """One reply for all the tries. A try that ended without an answer leaves the earlier one."""
    return (last if last.text else so_far).but(
        prompt_sent=True,
        usage=so_far.usage + last.usage,
        reported=so_far.reported + last.reported,
        tool_calls=so_far.tool_calls + last.tool_calls,
        cautions=tuple(dict.fromkeys(so_far.cautions + last.cautions)),
        failure=last.failure,
    )


def failure_of(check: Verification) -> Failure | None:
    if check.verified:
        return None
    code = "verify-failed"
    message = f"The verify command exited with {check.exit_code}."
    remedy = "Read its output with `watchbill result RUN`, and review what the agent did."
    if check.needs_changes:
        code = "check-changed"
        names = some([*check.check_files, *check.ignored], 10)
        message = f"The verify command passes only with the agent's changes to {names}."
        remedy = (
            "That can be honest. Read those changes with `watchbill result RUN --diff`. If one is"
            ' the program to be fixed, say so in the job: protect = ["!PATH"].'
        )
        if check.ignored:
            remedy = (
                "That can be honest. Have verify build what it runs. If an ignored file is the work"
                ' itself, say so in the job: protect = ["!PATH"].'
            )
    elif check.check_changed:
        code = "check-changed"
        names = some(check.uncopied)
        message = f"The agent changed or removed {names}, which the verify command may load."
        remedy = (
            "There is no copy to check with, or to undo from. Look at them, or install anew. If to"
            ' change them is the work, say so in the job: protect = ["!PATH"].'
        )
    return Failed(FailureClass.EXECUTION, Phase.VERIFY, code, message, remedy).failure
