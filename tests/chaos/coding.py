"""Faults that strike a coding job, the rescue of its work, its landing and its undo.

This work costs as much as many kills, so it is started only to be struck. Each fault ends with the
work decided, as an owner would who tries again after a crash.
"""

import os
import signal
from contextlib import suppress

import psutil

from tests.chaos import repository, storage
from tests.chaos.daemons import Stuck, wait
from tests.chaos.world import ENDLESS

_GIT_COMMANDS = {"run": 30, "collect": 25, "approve": 25, "undo": 25}
"""Roughly how many each takes. A kill that is aimed past the last one comes just after the end."""


def kill_coding(campaign):
    """Kill a run between the making of its worktree and its removal, and then its rescue."""
    _kill_at(campaign, _some_git_command(campaign, "run"), "run", job="fix")
    _wait_for_runs(campaign)
    _kill_at(campaign, _some_git_command(campaign, "collect"), "collect")
    _reject_the_rest(campaign)


def kill_shell(campaign):
    if pid := _start_shell(campaign):
        campaign.strike(pid)
        campaign.daemons.await_orphans()
    _reject_the_rest(campaign)


def freeze_shell(campaign):
    """The shell would sleep for a day. Its supervisor must end it, while the daemon cannot."""
    if pid := _start_shell(campaign):
        campaign.freeze_between_transactions(pid)
        campaign.outwait_leases()
        with suppress(Stuck):
            wait("the shell to end", lambda: not _commands_below(pid))
        campaign.log.saw("frozen with a shell", left=_commands_below(pid))
        campaign.counts["freezes with a running shell"] += 1
        os.kill(pid, signal.SIGCONT)
    _reject_the_rest(campaign)


def kill_landing(campaign):
    """Kill an approval on its way, as it moves the branch, and in a held call. Then its undo."""
    daemons, dice = campaign.daemons, campaign.dice
    # A busy machine can cost a run its lease.
    run_id = wait("a coding run to succeed", lambda: daemons.insist("run", job="fix"), pause=0.2)
    if dice.random() < 0.5:
        repository.commit_as_owner(campaign.site)
    approval = {"run_id": run_id, "leave_out": dice.choice([[], [], [2]])}
    for moment in (_some_git_command(campaign, "approve"), _is_the_move, _is("held call")):
        _kill_at(campaign, moment, "approve", **approval)
        _look_at_checkout(campaign)
    daemons.insist("approve", **approval)
    if dice.random() < 0.7:
        for moment in (_some_git_command(campaign, "undo"), _is_the_move):
            _kill_at(campaign, moment, "undo", run_id=run_id)
            _look_at_checkout(campaign)
        daemons.insist("undo", run_id=run_id)
    _reject_the_rest(campaign)


FAULTS = (kill_coding, kill_shell, freeze_shell, kill_landing)


def _kill_at(campaign, moment, errand, **arguments):
    pid, event = campaign.daemons.ask(errand, moment, **arguments)
    campaign.pause(0.01)
    if _is_the_move(event):
        campaign.counts["kills as the owner's branch moved"] += 1
    campaign.strike(pid)


def _start_shell(campaign):
    """The daemon that has it. None if the run lost its lease first, as it may on a busy machine."""
    seen = len(campaign.log.events)
    campaign.daemons.holder(with_standby=True)
    campaign.daemons.insist("queue", job="build", key=str(seen))

    def shells():
        return [event["pid"] for event in campaign.log.events[seen:] if event["what"] == "shell"]

    wait("a shell", lambda: shells() or _have_runs_ended(campaign), pause=0.1)
    return next(iter(shells()), None)


def _is(what):
    return lambda event: event["what"] == what


def _is_the_move(event):
    return event["what"] == "git" and event["command"] == "merge"


def _some_git_command(campaign, errand):
    countdown = iter(range(campaign.dice.randrange(_GIT_COMMANDS[errand]), -1, -1))
    return lambda event: event["what"] == "git" and not next(countdown)


def _look_at_checkout(campaign):
    campaign.daemons.await_orphans()
    campaign.log.saw("checkout", **repository.look_at_checkout(campaign.site))


def _have_runs_ended(campaign):
    campaign.daemons.holder()
    unfinished = "SELECT 1 FROM tasks WHERE automation_id IN ('fix', 'build')"
    return not storage.query(campaign.site, unfinished)


def _wait_for_runs(campaign):
    wait("the coding runs to end", lambda: _have_runs_ended(campaign), pause=0.1)


def _reject_the_rest(campaign):
    def is_all_decided():
        undecided = "SELECT run_id, state FROM run_work WHERE job != 'write' AND state IN (?, ?)"
        rows = storage.query(campaign.site, undecided, "interrupted", "waiting")
        for run_id, state in rows:
            if state == "interrupted":
                campaign.daemons.insist("collect")
            else:
                campaign.daemons.insist("reject", run_id=run_id)
        return not rows

    _wait_for_runs(campaign)
    wait("the work to be collected and rejected", is_all_decided)


def _commands_below(pid):
    """The shell and its supervisor have the command in their own command lines too."""
    found = []
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.Error):
            found.append(" ".join(process.cmdline()))
    return [command[-300:] for command in found if ENDLESS in command]
