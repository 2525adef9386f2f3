import pytest

from tests.support.automations import agent, message, write_toml
from tests.support.commands import PROGRAM
from tests.support.model_server import call, fail, say


@pytest.mark.slow
def test_a_looping_model_stops_at_its_cap(model, processes, job_file):
    model.script(call(("list_files", {})))
    job = job_file(agent(tools=["list_files"], limits={"max_tool_calls": 3}))

    printed = processes.start("run --json", job).finish()

    assert (printed.code, printed.json["status"]) == (1, "failed")
    assert sum(each["allowed"] for each in printed.json["tool_calls"]) == 3
    assert len(model.requests) == 5  # The last asks for an account.


@pytest.mark.slow
def test_a_500_is_one_request_and_then_the_spent_budget_sends_nothing(model, processes, job_file):
    model.script(fail(500))
    job = job_file(agent(budget={"runs": 1, "per": "3650d"}))

    first, second = (processes.start("run --json", job).finish().json for _ in range(2))

    assert (first["diagnostic"]["failure_class"], len(model.requests)) == ("provider", 1)
    assert second["diagnostic"]["code"] == "budget-spent"
    assert second["diagnostic"]["prompt_sent"] is False


@pytest.mark.slow
def test_a_run_cannot_schedule_itself_from_its_shell(owner, model, workspace, home):
    write_toml(workspace / "again.toml", message("again", every="10s"))
    command = f"env -u WATCHBILL_RUN WATCHBILL_HOME={home.path} {PROGRAM} apply again.toml"
    model.script(call(("shell", {"command": command})), say("Scheduled."))

    run = owner.run(agent(prompt="Remind me in 10 seconds", tools=["shell"], sandbox="off"))

    assert "inside-run" in run.tool_calls[0].result
    assert owner.list() == []
