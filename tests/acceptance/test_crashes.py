import random
import signal
import time

import pytest

from tests.support.automations import agent, message, outcomes
from tests.support.commands import wait_until
from tests.support.model_server import call, hold, say
from tests.support.receiver import HOLD, Receiver


def test_sigkill_during_a_model_call_gives_one_request_and_an_unknown_run(owner, model, processes):
    model.script(hold())
    owner.apply(agent(max_retries=2))
    daemon = processes.serve()
    model.wait_for_requests(1)

    daemon.finish(signal.SIGKILL)
    successor = processes.serve()
    wait_until(lambda: outcomes(owner) == ["unknown lease-expired"])

    assert successor.finish(signal.SIGTERM).code == 0
    assert (outcomes(owner), len(model.requests)) == (["unknown lease-expired"], 1)
    assert "its process died or froze" in owner.inbox()[0].title


@pytest.mark.parametrize("during", ["a request", "a call"])
@pytest.mark.slow
def test_a_killed_runs_record_shows_every_call_that_was_begun(
    owner, model, processes, job_file, workspace, cli, during
):
    commands = ["echo one >> log", "echo two >> log", "echo three >> log; sleep 60"]
    commands = commands if during == "a call" else commands[:2]
    model.script(*(call(("shell", {"command": each})) for each in commands), hold())
    run = processes.start("run", job_file(agent(tools=["shell"])))
    model.wait_for_requests(3)
    wait_until(lambda: len((workspace / "log").read_text().split()) == len(commands))
    run.wait_to_say("echo two")

    run.finish(signal.SIGKILL)
    run_id = owner.history()[0].run_id
    live = cli.json("result", run_id)
    followed = cli("result --follow", run_id)
    owner.run(message("reaper"))
    lost = cli.json("result", run_id)

    assert (live["status"], lost["status"]) == ("running", "unknown")
    for shown in (live, lost):
        assert [each["arguments"]["command"] for each in shown["tool_calls"]] == commands
        assert shown["reported_usage"]["input_tokens"] == 10 * len(commands)
    assert "died or frozen" in followed.err
    last_step = cli("result", run_id).out.splitlines()[-1]
    assert ("sleep 60" if during == "a call" else "Asking the model") in last_step
    assert last_step in followed.out


@pytest.mark.slow
def test_a_kill_at_any_moment_hides_no_call(owner, model, processes, job_file, workspace):
    def next_call(request):
        return call(("shell", {"command": f"echo {len(request.tool_results)} >> log"}))

    model.script(next_call)
    log, chance = workspace / "log", random.Random(1)
    for number in range(3):
        log.write_text("")
        run = processes.start("run", job_file(agent(f"job-{number}", tools=["shell"])))
        wait_until(log.read_text)
        time.sleep(chance.uniform(0, 0.5))  # So that the kill falls anywhere within a step.
        run.finish(signal.SIGKILL)
        wait_until(lambda: owner.run(message("reaper")) and "running" not in outcomes(owner))

        lost = owner.result(owner.history(f"job-{number}")[0].run_id)
        made = [f"echo {each} >> log" for each in log.read_text().split()]
        recorded = [each.arguments["command"] for each in lost.tool_calls]
        assert made in (recorded, recorded[:-1])
        assert all(each.has_returned for each in lost.tool_calls[:-1])
        assert lost.reported_usage.requests == len(recorded)


@pytest.mark.slow
def test_a_second_daemon_takes_over_and_the_first_can_no_longer_commit(owner, model, processes):
    model.script(hold(say("Too late.")))
    owner.apply(agent())
    first = processes.serve()
    second = processes.start("serve --no-web")
    second.wait_to_say("Standing by")
    model.wait_for_requests(1)

    with owner._ledger.write():  # So that it does not freeze with the lock in its hands.
        first.send_signal(signal.SIGSTOP)
        wait_until(first.is_frozen)
    wait_until(lambda: outcomes(owner) == ["unknown lease-expired"])
    model.release()
    first.send_signal(signal.SIGCONT)
    first.wait_to_say("Standing by")
    owner.apply(message("later"))
    second.wait_to_say("later")

    assert first.finish(signal.SIGTERM).code == 0
    assert outcomes(owner) == ["unknown lease-expired", "succeeded"]
    assert (owner.result(owner.history("job")[0].run_id).output, len(model.requests)) == ("", 1)


@pytest.mark.slow
def test_sigterm_lets_running_work_finish(owner, model, processes):
    model.script(hold(say("Just in time.")))
    owner.apply(*(agent(name, tools=["write_file"]) for name in ("first", "second")))
    daemon = processes.serve()
    model.wait_for_requests(1)

    daemon.send_signal(signal.SIGTERM)
    daemon.wait_to_say("Stopping")
    model.release()

    assert daemon.finish().code == 0
    assert outcomes(owner) == ["succeeded", "queued"]
    assert not owner.health().scheduler.daemon_alive


@pytest.mark.slow
def test_a_second_ctrl_c_cancels_a_manual_run_and_reports_it(model, processes, job_file):
    model.script(hold())
    run = processes.start("run --json", job_file(agent()))
    model.wait_for_requests(1)

    run.send_signal(signal.SIGINT)
    run.wait_to_say("Stopping")
    printed = run.finish(signal.SIGINT)

    assert (printed.code, printed.json["status"]) == (1, "cancelled")
    assert "Traceback" not in printed.err


@pytest.mark.parametrize("trouble", [HOLD, 502])
@pytest.mark.slow
def test_a_daemon_killed_while_a_send_is_unsettled_loses_and_repeats_nothing(
    owner, settings, processes, trouble
):
    with Receiver() as receiver:
        receiver.script(trouble)
        settings(f'[channels.ops]\nwebhook = "{receiver.url}"\ntimeout = "2s"')
        owner.apply(message(deliver_to="ops"))
        daemon = processes.serve()
        receiver.wait_for(1)

        daemon.finish(signal.SIGKILL)
        processes.start("serve --no-web --no-scheduler")
        wait_until(lambda: owner.history()[0].delivery == "accepted")

    assert len({(each.headers["webhook-id"], each.body) for each in receiver.requests}) == 1
    assert (len(receiver.requests) > 1, outcomes(owner)) == (True, ["succeeded"])
