"""Watchbill's own runs, in a workspace that has a runbook."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.automations import outcomes, reasons
from tests.support.commands import wait_until
from tests.support.model_server import call, say
from watchbill.agents.turn import Agent, Model
from watchbill.runbooks.fence import only_reads


@pytest.fixture
def apply(wb, configure, model, project):
    configure(f'default_model = "lab:m"\n[providers.lab]\nbase_url = "{model.url}"')

    def apply(id_, tools):
        terms = {"schedule": {"every": "1h"}, "budget": {"runs": 1, "per": "1d"}}
        folder = str(project.path / "tests")
        wb.apply({"id": id_, "prompt": "Go.", "tools": tools, "workspace": folder, **terms})

    return apply


def test_an_automation_with_changing_tools_is_skipped_at_no_cost_while_paused(
    wb, apply, project, model, clock
):
    model.script(say("Done."))
    apply("writer", ["read_file", "write_file"])
    apply("reader", ["read_file"])
    project.begin()
    project.pause()

    wb.drain()
    assert [run.automation_id for run in wb.history() if run.status == "succeeded"] == ["reader"]
    assert "runbook-paused" in wb.why("writer").model_dump_json()

    project.resume()
    clock.advance("1h")
    wb.drain()
    assert wb.history("writer")[0].status == "succeeded"


def test_a_run_that_is_changing_the_workspace_counts_as_a_job(wb, apply, project, model):
    wait = "until rm go; do sleep 0.05; done"
    model.script(call(("shell", {"command": wait})), say("Done."))
    apply("builder", ["shell"])
    project.begin()
    project.checkpoint()

    with ThreadPoolExecutor() as pool:
        pool.submit(wb.drain)
        wait_until(lambda: model.requests)
        objections = project.finish().reasons
        (project.path / "tests/go").touch()

    assert "(automation builder)" in objections[0]
    assert project.finish().finished


def test_a_pause_stops_a_run_that_is_changing_the_workspace_and_opens_no_circuit(
    wb, apply, project, model
):
    model.script(call(("shell", {"command": "touch begun; sleep 600"})))
    apply("builder", ["shell"])
    project.begin()

    with ThreadPoolExecutor() as pool:
        pool.submit(wb.drain)
        wait_until((project.path / "tests/begun").exists)
        project.pause()

    assert outcomes(wb) == ["cancelled runbook-paused"]
    assert not reasons(wb, "builder").keys() & {"circuit-open", "incident"}
    assert project.resume().state == "executing"


def test_a_hosts_reading_tools_are_known_in_the_lower_case_that_automations_store():
    model = Model(provider="lab", name="m", api="anthropic")
    agent = Agent(preset="p", runner="claude-code", model=model)

    assert [only_reads(agent, tool, []) for tool in ("grep", "bash")] == [True, False]
