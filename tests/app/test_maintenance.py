"""Chores beside the scheduler: however slow or broken, they hold up nothing else."""

import os
import shutil
import threading
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta

from tests.runbooks.project import Project
from tests.support.automations import message, outcomes, provider
from tests.support.commands import PATIENCE, wait_until
from watchbill.app.daemon import Daemon
from watchbill.app.maintenance import Chore
from watchbill.runbooks.driving import owner


@contextmanager
def serving(assembly):
    daemon = Daemon(assembly)
    thread = threading.Thread(target=daemon.serve, kwargs={"scheduler": True}, daemon=True)
    thread.start()
    try:
        yield
    finally:
        daemon.stop()
        daemon.stop()
        thread.join(PATIENCE)
    assert not thread.is_alive()


def names_of_threads():
    return {thread.name for thread in threading.enumerate()}


def test_schedules_are_kept_while_a_chore_waits_for_git(
    wb, instance, clock, configure, model, tmp_path, monkeypatch
):
    configure(f'default_model = "lab:m"\n{provider(model)}[scheduler]\ncancel_grace = "1ms"')
    project = Project(instance, tmp_path / "project")
    project.begin()
    owner.order(wb._engine, project.handle, {})
    owner.hand_over(project.handle)
    wb.apply(message(every="1m"))
    slow = tmp_path / "bin/git"
    slow.parent.mkdir()
    slow.write_text(
        f"#!/bin/sh\necho >> {tmp_path}/calls\n"
        f"while [ -e {slow} ]; do sleep 0.05; done\n"
        f'exec {shutil.which("git")} "$@"\n'
    )
    slow.chmod(0o755)
    monkeypatch.setenv("PATH", f"{slow.parent}:{os.environ['PATH']}")

    try:
        with serving(wb._assembly):
            wait_until((tmp_path / "calls").exists)
            for count in (1, 2, 3):
                clock.advance("1m")
                wait_until(lambda count=count: outcomes(wb, "job").count("succeeded") >= count)
        wb.halt()
    finally:
        slow.unlink()
    wait_until(lambda: "runbooks" not in names_of_threads())


def test_a_chore_that_hangs_or_fails_holds_up_no_other(wb, clock, caplog):
    release, waits, rounds = threading.Event(), [], []
    second = timedelta(seconds=1)
    chores = [
        Chore("waiting", second, lambda: waits.append(clock.monotonic()) or release.wait()),
        Chore("dividing", second, lambda: 1 / 0),
        Chore("counting", second, lambda: rounds.append(clock.monotonic())),
    ]

    with serving(replace(wb._assembly, chores=chores)):
        for count in (1, 2, 3):
            wait_until(lambda count=count: len(rounds) == count)
            wait_until(lambda count=count: caplog.text.count("Work on dividing failed") == count)
            wait_until(lambda: not {"dividing", "counting"} & names_of_threads())
            clock.advance("1s" if count < 3 else "1ms")
        release.set()

    assert (waits, rounds) == ([0], [0, 1, 2])
