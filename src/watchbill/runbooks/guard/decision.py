"""Whether one tool call may go ahead."""

import os

from watchbill.runbooks.guard import marks, shell, tools
from watchbill.runbooks.guard.calls import Call, Caller, Reply
from watchbill.runbooks.guard.ledger import Ledger, Standing

_FENCED = ("awaiting_instruction", "blocked", "finishing")


def before_tool(home: str, caller: Caller, call: Call) -> Reply:
    """Decide. A failure of the ledger is decided here too, so that a host need not."""
    command = shell.Command(call.command)
    named = [os.path.join(caller.folder, os.path.expanduser(path)) for path in call.paths]
    places = [caller.folder, *map(os.path.realpath, named), *command.paths(caller.folder)]
    if denial := _trespass(home, caller, call, command, places):
        return Reply(denial=denial)
    try:
        ledger = Ledger(home, caller)
        try:
            return _under_runbooks(home, ledger, caller, call, places)
        finally:
            ledger.close()
    except Exception as error:
        if tools.changes_nothing(call.tool, []):
            return Reply()
        return undecided(home, caller.conversation, places, error)


def outlook(home: str, caller: Caller, known_as: dict[str, str]) -> dict[str, object]:
    """For a host that can change its agent's tools, and stop the conversation's jobs.

    `known_as` has the agent's tools, each with the name under which its calls are decided.
    """
    ledger = Ledger(home, caller)
    try:
        standing = ledger.standing([caller.folder])
    finally:
        ledger.close()
    fences = [each for each in standing if _fence(each, Call(""))]
    return {
        "fenced": bool(fences),
        "usable": [
            name
            for name, tool in known_as.items()
            if tools.is_life_cycle(tool)
            or all(tools.changes_nothing(tool, each.spared) for each in fences)
        ],
        "stop_jobs": any(each.took_part for each in fences),
        "governed": any(each.took_part for each in standing),
    }


def undecided(home: str, conversation: str, places: list[str], error: Exception) -> Reply:
    """The answer when there is none: a denial wherever a runbook stands, and silence elsewhere."""
    try:
        if not marks.concern(marks.read(home), conversation, places):
            return Reply()
    except OSError:
        pass  # There are marks, and any of them may concern this call.
    return Reply(
        denial=f"Watchbill cannot tell whether the runbook here is paused ({type(error).__name__}),"
        " so it denies all but reading. Try once more. If that fails, ask the owner to run"
        " `watchbill doctor`."
    )


def _trespass(
    home: str, caller: Caller, call: Call, command: shell.Command, places: list[str]
) -> str | None:
    """What no agent may do, with or without a runbook."""
    if act := command.owner_act():
        typed = act if act == "watchbill-hook" else f"watchbill {act[:40]}"
        return f"`{typed}` is not for agents. Ask the owner to run it in their own terminal."
    if command.spells_out(home) or any(shell.reaches(place, home) for place in places[1:]):
        return (
            "Watchbill's home holds the owner's approvals and secrets, and is closed to agents. Use"
            " Watchbill's tools, or ask the owner."
        )
    if caller.subagent and (tools.is_life_cycle(call.tool) or command.moves_a_runbook()):
        return "A subagent cannot move a runbook on. Report to the main agent, which can."
    return None


def _under_runbooks(
    home: str, ledger: Ledger, caller: Caller, call: Call, places: list[str]
) -> Reply:
    standing = ledger.standing(places)
    remark = ""
    if not caller.subagent and any(each.waiting_line for each in standing):
        from watchbill.runbooks.guard import chat

        remark = chat.settle(home, ledger, caller, standing)
        standing = ledger.standing(places)
    changed = [each for each in standing if not tools.changes_nothing(call.tool, each.spared)]
    if not tools.is_life_cycle(call.tool):
        for runbook in changed:
            if denial := _fence(runbook, call):
                return Reply(denial=denial, remark=remark)
    for runbook in changed:
        # A conversation that begins a runbook is in it from that call, before it does any work.
        takes_part = runbook.is_under_way or (tools.begins(call.tool) and not runbook.has_ended)
        if takes_part and runbook.last_folder != caller.folder:
            ledger.join(runbook.key)
        if call.starts and runbook.is_under_way:
            ledger.add_jobs(runbook.key, [call.starts])
    return Reply(remark=remark)


def _fence(runbook: Standing, call: Call) -> str | None:
    state = runbook.state.replace("_", " ")
    if runbook.state in _FENCED:
        why = f"Runbook {runbook.run_id} is {state}"
    elif runbook.has_ended and runbook.took_part:
        why = f"This conversation took part in runbook {runbook.run_id}, which is {state}"
    else:
        return None
    return f"{why}, so {call.tool[:100]} is denied; reading is allowed. {runbook.way_out}"
