"""What a host reports between tool calls: forks, jobs, and the end of a turn."""

from contextlib import closing

from watchbill.runbooks.guard import chat
from watchbill.runbooks.guard.calls import Caller, Job, Reply
from watchbill.runbooks.guard.ledger import Ledger, Standing


def on_start(home: str, caller: Caller, *, forked: bool, parent: str | None = None) -> Reply:
    """A fork is held to whatever its parent was. Any conversation learns of an open runbook."""
    with closing(Ledger(home, caller)) as ledger:
        for key in ledger.inherited(parent) if forked else ():
            ledger.join(key)
        under_way = [each for each in ledger.standing([caller.folder]) if each.is_under_way]
    states = [f"Runbook {each.run_id} is {each.state.replace('_', ' ')}." for each in under_way]
    return Reply(remark=" ".join([*states, "Call runbook_status first."]) if states else "")


def on_job_start(home: str, caller: Caller, job: Job) -> None:
    with closing(Ledger(home, caller)) as ledger:
        for runbook in _joined(ledger, caller):
            ledger.add_jobs(runbook.key, [job])


def on_job_end(home: str, caller: Caller, job_id: str) -> None:
    with closing(Ledger(home, caller)) as ledger:
        for runbook in _joined(ledger, caller):
            ledger.drop_job(runbook.key, job_id)


def on_exit(home: str, caller: Caller) -> None:
    """The host ends a conversation's jobs with it."""
    with closing(Ledger(home, caller)) as ledger:
        for runbook in _joined(ledger, caller):
            ledger.add_jobs(runbook.key, [], replacing=True)


def on_stop(
    home: str, caller: Caller, jobs: list[Job] | None, last_words: str, *, prolonged: bool
) -> Reply:
    """The agent wants to end its turn. `jobs` is all that still runs, if the host says.

    The turn is kept going at most once for each change of the runbook. One that was `prolonged`
    before is kept going only for a pause, so that a finish which keeps failing cannot loop.
    """
    with closing(Ledger(home, caller)) as ledger:
        if jobs is not None:
            for runbook in _joined(ledger, caller):
                ledger.add_jobs(runbook.key, jobs, replacing=True)
        remark = chat.settle(home, ledger, caller, ledger.standing([caller.folder]))
        for runbook in _joined(ledger, caller):
            if runbook.state == "executing":
                duty = "" if jobs or prolonged else runbook.reminder
            else:
                duty = _owed_at_a_pause(runbook.reminder, jobs or [], last_words)
            if duty and not runbook.was_reminded:
                ledger.note_reminder(runbook)
                return Reply(denial=duty, remark=remark)
    return Reply(remark=remark)


def _owed_at_a_pause(reminder: str, jobs: list[Job], last_words: str) -> str:
    if jobs and reminder:
        running = ", ".join(job.id for job in jobs)
        return f"The runbook is paused, so stop this work first: {running}. {reminder}"
    lines = [line.strip() for line in reminder.split("\n")]
    answers = [line for line in lines if line.startswith("RUNBOOK RESUME")]
    return "" if answers and all(line in last_words for line in answers) else reminder


def _joined(ledger: Ledger, caller: Caller) -> list[Standing]:
    return [
        each for each in ledger.standing([caller.folder]) if each.took_part and each.is_under_way
    ]
