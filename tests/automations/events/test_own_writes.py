"""A job's own writes do not start it, and nobody else's change is lost."""

import asyncio
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.automations.events.test_files import clock, inbox, watching
from tests.support.automations import agent, reasons, routine
from tests.support.commands import wait_until
from tests.support.model_server import call, say
from watchbill.sandbox import selection
from watchbill.sandbox.writes import WriteLog

__all__ = ["clock", "inbox"]

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere, writes are not seen.")


@pytest.fixture
def unwatched():
    """Inside a sandbox no command can be followed, and the test is then skipped."""
    asyncio.run(selection.proven(in_place=True))


# No file's name is in its text. It works only once, and waits for somebody else in the middle.
WORK = """
test -e begun && exit; cd inbox; for f in *.csv; do echo 2 > $f; cp $f $f.tmp; mv $f.tmp $f$f; done
touch ../begun; until test -e ../changed; do sleep 0.02; done; sed -i s/$/!/ e*
"""


def events(wb):
    return [run.event.removeprefix("file inbox/") for run in reversed(wb.history())]


def drain(wb, times):
    for _ in range(times):
        wb.drain()


@pytest.mark.parametrize("kind", ["shell", "command", "routine"])
def test_only_what_others_change_during_a_run_starts_another(wb, lab, home, inbox, kind, unwatched):
    begun, changed = inbox.parent / "begun", inbox.parent / "changed"

    @wb.routine("work")
    def work(run):
        if not begun.exists():
            for file in list(inbox.iterdir()):
                file.write_text("2")
                (inbox / "draft").write_text("2")
                (inbox / "draft").replace(inbox / (file.name * 2))
            begun.touch()
            wait_until(changed.exists)
            (inbox / "early.csv").write_text("!")

    (inbox / "early.csv").touch()
    lab.script(
        call(
            ("write_file", {"path": "inbox/out.csv", "content": ""}), ("shell", {"command": WORK})
        ),
        *[say("Done.")] * 4,
    )
    job = {
        "shell": agent(tools=["write_file", "shell"], **watching()),
        "command": routine(routine=None, command=WORK, **watching()),
        "routine": routine(**watching()),
    }[kind]
    wb.apply(job)
    (inbox / "a.csv").write_text("1")

    def change_meanwhile():
        try:
            wait_until(begun.exists)
            (log,) = (WriteLog(file) for file in (home.path / "written").iterdir())
            wait_until(lambda: not [path for path in log.read().unfinished if "inbox" in path])
            for name in ("a.csv", "b.csv", "early.csv"):
                (inbox / name).write_text("Somebody else's.")
        finally:
            changed.touch()

    with ThreadPoolExecutor(1) as thread:
        changing = thread.submit(change_meanwhile)
        drain(wb, 3)
        changing.result()

    assert (inbox / "a.csva.csv").exists()
    assert sorted(events(wb)) == ["a.csv", "a.csv", "b.csv", "early.csv"]


def test_unseen_writes_go_round_only_a_few_times_and_nothing_is_dropped(wb, inbox):
    is_looping = [True]

    @wb.routine("work")
    def work(run):
        if is_looping:
            os.system(f"date +%N > {inbox}/out-{time.time_ns()}.csv")

    wb.apply(routine(**watching()))
    (inbox / "a.csv").touch()
    drain(wb, 8)
    assert len(events(wb)) == 4
    assert "seems to start the next" in reasons(wb)["files-failed"].message

    is_looping.clear()
    time.sleep(0.06)
    (inbox / "b.csv").touch()
    drain(wb, 2)

    assert sorted(events(wb)) == sorted(path.name for path in inbox.iterdir())
    assert "files-failed" not in reasons(wb)


def test_unseen_writes_that_change_nothing_end_by_themselves(wb, inbox):
    wb.routine("work")(lambda run: os.system(f"echo done > {json.loads(run.payload)['path']}"))
    wb.apply(routine(**watching()))
    (inbox / "a.csv").touch()

    drain(wb, 5)

    assert (events(wb), "files-failed" in reasons(wb)) == (["a.csv"] * 2, False)


@pytest.mark.skipif(os.geteuid() == 0, reason="Root has no rights to gain.")
def test_a_command_that_gains_rights_is_not_watched_or_says_that_it_was(wb, inbox, unwatched):
    if not Path("/usr/bin/passwd").exists():
        pytest.skip("It needs a set-user-ID program.")
    shown = "--help > /dev/null; grep NoNewPrivs /proc/self/status"
    status = Path("/proc/self/status").read_text()
    own = next(each for each in status.splitlines() if "NoNewPrivs" in each)
    for name, program in (("plain", "passwd"), ("obscure", "pass$()wd")):
        wb.apply(routine(name, routine=None, command=f"{program} {shown}", **watching()))

    first, second, third = (wb.run(name) for name in ("plain", "obscure", "obscure"))

    assert (first.output, second.diagnostic.code, third.output) == (own, "command-hindered", own)
