"""Work on a queue, through a real Temporal server."""

import signal
import threading

import pytest

from tests.fleet.conftest import WORKERS_KEY
from tests.fleet.servers import TemporalServer
from tests.support.automations import ByHand, agent, message, outcomes, reasons, routine
from tests.support.commands import PATIENCE, wait_until
from tests.support.mcp_servers import mcp_json
from tests.support.model_server import asked_in, call, hold, say
from tests.support.repositories import commit
from watchbill.automations.scheduler.jobs import Jobs

pytestmark = pytest.mark.fleet

READ = call(("read_file", {"path": "notes.txt"}))
NO_READING = '[[rules]]\neffect = "deny"\nresource = { kind = "tool", id = "read_file" }\n'


def tool_audit(owner):
    entries = reversed(owner.audit())
    return [(each.target, each.outcome) for each in entries if each.action == "call"]


def test_a_worker_runs_an_agent_with_its_own_key_and_temporal_sees_no_secret(
    fleet, model, workspace
):
    (workspace / "notes.txt").write_text(f"笔记 {WORKERS_KEY}")
    model.script(READ, say(f"全部正常 {WORKERS_KEY}"))
    fleet.apply(tools=["read_file"])
    fleet.worker()

    run = fleet.owner.run("job")

    assert (run.status, run.output) == ("succeeded", "全部正常 [redacted LAB_KEY]")
    assert model.requests[0].headers["Authorization"] == f"Bearer {WORKERS_KEY}"
    assert tool_audit(fleet.owner) == [("tool:read_file", "allowed")]
    assert fleet.owner.audit()[0].detail.endswith('{"path": "notes.txt"}')
    assert run.tool_calls[0].result == "笔记 [redacted LAB_KEY]"
    assert fleet.incidents() == []
    assert [each.code for each in fleet.owner.doctor().findings] == ["no-daemon"]
    execution = fleet.execution()
    assert (execution.retry_policy.maximum_attempts, execution.task_queue) == (1, fleet.queue)
    assert execution.last_heartbeat_time
    carried = fleet.ask_temporal(lambda _: _payloads(execution))
    assert "全部正常" in carried
    assert WORKERS_KEY not in carried


def test_a_worker_tries_holds_and_continues(fleet, model, workspace, tmp_path):
    def step(name):
        post = "mcp__lab__run", {"command": f"echo {name} >> {tmp_path}/sent"}
        model.script(call(("write_file", {"path": name, "content": "x"}), post), say("Done."))

    commit(workspace, {"notes.txt": "milk"})
    tools = ["write_file", "mcp__lab__run"]
    fleet.apply(tools=tools, hold=tools[1:], isolate="worktree", **mcp_json(tmp_path))
    fleet.worker()
    step("dry")
    assert [each.path for each in fleet.owner.run("job", dry_run=True).would_change.files] == [
        "dry"
    ]
    step("first")
    first = fleet.owner.run("job")
    step("second")
    fleet.owner.approve(fleet.owner.run(continues=first.run_id).run_id)
    assert sorted(path.name for path in workspace.glob("[a-z]*")) == [
        "first",
        "notes.txt",
        "second",
    ]
    assert (tmp_path / "sent").read_text() == "second\n"


async def _payloads(execution):
    return repr((await execution.input(), await execution.result()))


def test_a_worker_obeys_the_rules_and_the_time_limit_that_it_was_handed(fleet, model):
    keyless = f'[providers.paid]\nbase_url = "{model.url}"\napi_key_env = "PAID_KEY"\n'
    fleet.configure(NO_READING + keyless)
    model.script(lambda request: READ if request.tool_names else hold())
    fleet.apply("nosy", tools=["read_file"])
    fleet.apply("slow", limits={"timeout": "1s"})
    fleet.apply("absent", routine, routine_version=7)
    fleet.apply("keyless", model="paid:m")
    fleet.worker()
    fleet.daemon()

    fleet.until("failed denied-by-rule", id="nosy")
    fleet.until("timed_out deadline", id="slow")
    fleet.until("failed routine-unavailable", id="absent")
    fleet.until("failed missing-key", id="keyless")
    assert f"a worker of the queue {fleet.queue}" in fleet.run("keyless").diagnostic.remedy
    assert tool_audit(fleet.owner) == [("tool:read_file", "denied")]


def test_cancel_halt_and_a_revoked_grant_reach_a_worker(fleet, model):
    model.script(hold())
    for name in ("cancelled", "revoked", "halted"):
        fleet.apply(name, tools=["read_file"] if name == "revoked" else [])
    fleet.worker(concurrency=3)
    daemon = fleet.daemon()
    model.wait_for_requests(3)

    fleet.owner.cancel(fleet.run("cancelled").run_id)
    fleet.configure(NO_READING)
    fleet.until("cancelled cancelled", id="cancelled")
    fleet.until("cancelled revoked", id="revoked")
    assert outcomes(fleet.owner, "halted") == ["running"]

    daemon.stop()
    fleet.owner.halt()
    wait_until(lambda: fleet.execution("halted").close_time)
    fleet.daemon()
    fleet.until("cancelled halted", id="halted")


def test_a_workers_journal_is_live_and_outlasts_the_worker_and_the_daemon(
    fleet, model, workspace, processes
):
    (workspace / "notes.txt").write_text("milk")
    model.script(READ, hold(call(("write_file", {"path": "out.txt", "content": "x"}))))
    fleet.configure(scheduler='task_lease = "3s"')
    fleet.apply(tools=["read_file", "write_file"])
    own_home = {"WATCHBILL_HOME": str(fleet.worker_home().path)}
    worker, daemon = processes.start("worker --queue", fleet.queue, env=own_home), fleet.daemon()
    model.wait_for_requests(2)
    wait_until(lambda: [each.result for each in fleet.run().tool_calls] == ["milk"])

    daemon.stop()
    with model._changed:  # So that the next request meets the new script.
        model.release()
        model.script(hold())
    model.wait_for_requests(3)
    worker.finish(signal.SIGKILL)
    fleet.daemon()
    fleet.until("unknown worker-lost")

    assert [each.tool for each in fleet.run().tool_calls] == ["read_file", "write_file"]
    assert tool_audit(fleet.owner) == [
        ("tool:read_file", "allowed"),
        ("tool:write_file", "allowed"),
    ]


def test_work_that_ignores_a_cancel_is_unknown_and_not_tried_again(fleet):
    fleet.configure(scheduler='cancel_grace = "200ms"')
    released = threading.Event()
    limits = {"timeout": "200ms"}
    retries = {"retry_safety": "idempotent", "max_retries": 1}
    fleet.apply("job", routine, routine_version=1, limits=limits, **retries)
    fleet.worker(lambda run: released.wait(PATIENCE))
    fleet.daemon()

    fleet.until("unknown ignored-cancel")
    released.set()


def test_a_restarted_daemon_collects_what_ran_on_without_it(fleet, model):
    model.script(hold(say("Finished meanwhile.")))
    fleet.apply("first")
    fleet.apply("second")
    fleet.worker()
    daemon = fleet.daemon()
    model.wait_for_requests(1)
    wait_until(lambda: fleet.execution("first") and fleet.execution("second"))

    daemon.stop()
    model.release()
    wait_until(lambda: all(fleet.execution(id).close_time for id in ("first", "second")))
    assert outcomes(fleet.owner) == ["running", "running"]
    fleet.owner.drain()

    assert outcomes(fleet.owner) == ["succeeded", "succeeded"]
    assert (fleet.run("first").output, len(model.requests)) == ("Finished meanwhile.", 2)


@pytest.mark.parametrize(
    ("is_cancelled", "outcome", "requests"),
    [(False, "succeeded", 1), (True, "cancelled cancelled", 0)],
)
def test_a_leader_frozen_between_its_commit_and_the_start_cannot_start_it_again(
    fleet, model, is_cancelled, outcome, requests
):
    fleet.configure(scheduler='duty_lease = "1s"')
    fleet.apply()
    fleet.worker()
    frozen = ByHand(fleet.open())
    jobs, unsent = frozen.coordinator._jobs, []
    jobs.follow = lambda handed_over, requested: unsent.extend(handed_over)
    frozen.until(lambda: unsent)
    if is_cancelled:
        fleet.owner.cancel(fleet.run().run_id)

    fleet.daemon()
    fleet.until(outcome)
    Jobs.follow(jobs, unsent, requested=False)
    wait_until(lambda: jobs[fleet.run().run_id].report)
    frozen.tick()

    assert (outcomes(fleet.owner), len(model.requests)) == ([outcome], requests)
    assert fleet.run().diagnostic.budget == ("released" if is_cancelled else "finalised")


def test_without_a_worker_work_waits_unspent_under_one_incident_and_holds_up_no_other(fleet, model):
    fleet.configure('[budgets.two]\nruns = 2\nper = "1d"')
    fleet.apply("first", budget="two")
    fleet.apply("second", budget="two")
    fleet.daemon()
    wait_until(fleet.incidents)
    fleet.owner.apply(message("local"))
    fleet.until("succeeded", id="local")

    assert fleet.incidents() == [f"queue:{fleet.queue}: incident open (no worker)"]
    assert fleet.execution("first") is None
    why = reasons(fleet.owner, "second")
    assert fleet.queue in why["no-worker"].remedy
    assert not any("max_concurrency" in reason.remedy for reason in why.values())
    assert {each.code for each in fleet.owner.doctor().findings} == {"incident-open", "no-worker"}

    fleet.worker()
    fleet.until("succeeded", "succeeded", "succeeded")
    assert fleet.incidents() == [f"queue:{fleet.queue}: incident resolved (no worker)"]
    assert {run.attempts for run in fleet.owner.history()} == {1}


def test_work_that_no_worker_took_waits_in_temporal_and_is_cancelled_for_free(fleet, model):
    model.script(hold())
    fleet.apply("taken")
    worker = fleet.worker()
    fleet.daemon()
    model.wait_for_requests(1)
    fleet.apply("left")
    wait_until(lambda: fleet.owner.history("left") and fleet.execution("left"))

    worker.stop(times=2)
    fleet.until("cancelled shutdown", id="taken")
    wait_until(fleet.incidents)
    fleet.owner.cancel(fleet.run("left").run_id)

    fleet.until("cancelled cancelled", id="left")
    assert (fleet.run("left").diagnostic.budget, len(model.requests)) == ("released", 1)


def test_work_waits_while_temporal_is_down_and_outlasts_its_restart(fleet, model, tmp_path):
    model.script(hold(say("Worth the wait.")))
    server = TemporalServer(tmp_path, file=tmp_path / "temporal.db")
    fleet.use(server)
    fleet.apply()
    fleet.worker()
    fleet.daemon()
    wait_until(fleet.incidents)
    assert fleet.incidents() == [f"queue:{fleet.queue}: incident open (temporal unreachable)"]
    assert "temporal-unreachable" in [each.code for each in fleet.owner.doctor().findings]

    with server:
        model.wait_for_requests(1)
        assert len(fleet.incidents()) == 1
        server.kill()
        server.start()
        model.release()

        fleet.until("succeeded")
        assert (fleet.run().output, len(model.requests)) == ("Worth the wait.", 1)
        fleet.close()


def test_a_worker_out_of_contact_calls_no_tool_and_a_forgotten_attempt_is_not_repeated(
    fleet, model, workspace, tmp_path, caplog
):
    caplog.set_level("INFO", "watchbill")
    model.script(hold(call(("write_file", {"path": "made.txt", "content": "x"}))))
    with TemporalServer(tmp_path) as server:
        fleet.use(server, scheduler='task_lease = "5s"')
        fleet.apply(tools=["write_file"])
        fleet.worker()
        fleet.daemon()
        model.wait_for_requests(1)

        server.kill()
        model.release()
        wait_until(lambda: "failed (out-of-contact)" in caplog.text, lambda: caplog.text)
        server.start()

        fleet.until("unknown attempt-forgotten")
        assert (list(workspace.iterdir()), len(model.requests)) == ([], 1)
        fleet.close()


def test_payloads_stay_within_the_servers_limit(fleet, model, workspace, tmp_path):
    (workspace / "notes.txt").write_text("长" * 20_000)
    steps = {"Read.": [READ, say("Short.")], "Talk.": [say("长" * 20_000)]}
    model.script(lambda request: steps[asked_in(request.prompt)].pop(0))
    with TemporalServer(tmp_path, settings=["limit.blobSize.error=50000"]) as server:
        fleet.use(server)
        fleet.worker()

        def run(**keys):
            return fleet.owner.run(agent(queue=fleet.queue, **keys))

        read = run(prompt="Read.", tools=["read_file"])
        talked, unsent = run(prompt="Talk."), run(prompt="长" * 20_000)
        fleet.close()

    assert (read.status, read.output) == ("succeeded", "Short.")
    assert read.tool_calls[0].result == "长" * 20_000
    assert (talked.status, talked.output[-5000:]) == ("succeeded", "长" * 5000)
    assert "middle of its output is left out" in talked.cautions[0]
    assert unsent.diagnostic.code == "too-large-to-send"


def test_a_worker_confines_the_shell(fleet, model, workspace):
    outside = workspace.parent / "outside"
    model.script(call(("shell", {"command": f"touch inside {outside}"})), say("Done."))
    fleet.apply(tools=["shell"])
    fleet.worker()

    run = fleet.owner.run("job")

    assert ((workspace / "inside").exists(), outside.exists()) == (True, False)
    assert "sandbox.write" in run.sandbox[0]
