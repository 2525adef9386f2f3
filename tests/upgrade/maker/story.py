"""One Monday in the life of a home, which ends with its daemon being killed."""

import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, contextmanager

from tests.support.model_server import fail, hold
from tests.upgrade.maker import belongings
from tests.upgrade.maker.belongings import automation, once
from tests.upgrade.maker.release import call_tool, killed_afterwards, set_time, watchbill
from tests.upgrade.place import BACKUP, OFFICE, SHOP, SITE
from tests.upgrade.scripted import answer
from watchbill import Watchbill


def live(model, receiver):
    belongings.write_files()
    set_time(_at("06:00"))
    with chdir(OFFICE), Watchbill() as wb:
        wb.routine("rotate-logs")(lambda run: "Rotated.")
        _write_a_brief()
        _keep_a_schedule(wb, candidate=_forge_a_package())
        _teach(wb)
        _end_runs_badly(wb, model)
        _pause_a_runbook()
        _propose()
        _leave_work_undone(wb, model, receiver)
        watchbill("backup", BACKUP)


def _write_a_brief():
    brief = watchbill("brief alpha.md beta.md --topic 'Which plan?' --dimension cost")
    watchbill("briefs mark", brief["run_id"], "f1", "supported")


def _forge_a_package():
    watchbill("forge new helpdesk.json --template ticket-triage")
    candidate = watchbill("forge validate helpdesk.json")["draft_ref"]
    watchbill("forge trial", candidate, "outage.json")
    watchbill("forge trial", candidate, "question.json")
    watchbill("forge package", candidate, "--out", "dist")
    (wheel,) = OFFICE.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as package:
        package.extractall(SITE)
    sys.path.append(str(SITE))
    return candidate


def _keep_a_schedule(wb, candidate):
    wb.apply(
        *belongings.one_of_each_kind(candidate),
        automation("resting", message="Back at work."),
        automation("retired", message="Goodbye."),
        once("missed", _at("06:30"), misfire="skip"),
    )
    watchbill("recovery enable --every 1d")
    set_time(_at("07:00"))
    wb.drain()
    wb.pause("resting")
    wb.delete("retired")
    wb.run("reader", preview=True)
    wb.read_message(wb.inbox()[0].id)


def _teach(wb):
    wb.verdict(wb.history("indexer")[0].run_id, "achieved")
    for _ in range(5):
        wb.verdict(wb.run("digest").run_id, "not-achieved", comment="It named no room.")
    wb.approve(watchbill("guidance advise digest 'Name the room.'")["id"])


def _end_runs_badly(wb, model):
    wb.apply(
        once("refused", _at("08:00")),
        once("slow", _at("08:10"), limits={"timeout": "1s"}),
        once("unwanted", _at("08:20")),
        once("lost", _at("08:30")),
    )
    with _model_at("08:00", model, fail(401)):
        wb.drain()
    with _model_at("08:10", model, hold()):
        wb.drain()
    with _model_at("08:20", model, hold()) as wait_for_request, ThreadPoolExecutor() as pool:
        pool.submit(wb.drain)
        wait_for_request()
        wb.cancel(wb.history("unwanted")[0].run_id)
    _kill_a_daemon_at("08:30", model)
    set_time(_at("08:40"))
    wb.drain()


def _pause_a_runbook():
    with chdir(SHOP):
        watchbill("runbook new open-shop")
        (SHOP / ".runbook/runs/open-shop/DRAFT.md").write_text(belongings.DRAFT)
        watchbill("runbook prepare open-shop")
        watchbill("approve", watchbill("pending")[0]["id"])
        watchbill("runbook begin open-shop")
        (SHOP / "stock.txt").write_text("bolts\n")
        watchbill("runbook checkpoint open-shop --milestone M1 --next M2 --outcome Listed.")
        watchbill("runbook pause open-shop --reason 'Which currency?' --option 'euro=Use euros.'")


def _propose():
    schedule = {"cron": "0 17 * * 5", "timezone": "UTC"}
    wish = {"id": "weekly-review", "prompt": "Review the week.", "schedule": schedule}
    call_tool(OFFICE, "automation_create", **wish)


def _leave_work_undone(wb, model, receiver):
    wb.apply(
        once("retrying", _at("09:00"), max_retries=1, retry_backoff="1h"),
        once("running", _at("09:10")),
        once("waiting", _at("09:10", second=1)),
    )
    with _model_at("09:00", model, fail(503)):
        wb.drain()
    receiver.script(*[503] * 5)
    wb.run("reminder")
    _kill_a_daemon_at("09:11", model)


def _kill_a_daemon_at(time, model):
    with _model_at(time, model, hold()) as wait_for_request, killed_afterwards("serve --no-web"):
        wait_for_request()


@contextmanager
def _model_at(time, model, step):
    """Move the clock, and have the model take this step in place of answering."""
    set_time(_at(time))
    asked = len(model.requests)
    model.script(step)
    yield lambda: model.wait_for_requests(asked + 1)
    model.release()
    model.script(answer)


def _at(time, second=0):
    return f"2025-01-06T{time}:{second:02}Z"
