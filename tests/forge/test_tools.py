"""The four tools, through a real MCP client that is joined to the server in memory."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp import Client

from tests.forge.driver import OUTAGE, QUESTION
from tests.support.automations import outcomes
from tests.support.model_server import fail, hold
from watchbill.automations.definitions.applied import Scope
from watchbill.forge.starters import from_template
from watchbill.mcp import families, server
from watchbill.workflows.programs.registry import pin


class Agent:
    def __init__(self, wb, workspace):
        scope = Scope(str(workspace), "default")
        self._server = server.build(wb._assembly, scope, families.choose(["forge"]))

    def ask(self, request):
        async def session():
            async with Client(self._server) as client:
                return await request(client)

        return asyncio.run(session())

    def __call__(self, tool, **arguments):
        return self.ask(
            lambda client: client.call_tool(f"forge_{tool}", arguments)
        ).structured_content

    def trial(self, ref, inputs=QUESTION):
        """The trial's status, or the code of its refusal."""
        answer = self("trial", draftRef=ref, inputs=inputs)
        return answer.get("status") or answer["error"]["code"]


@pytest.fixture
def agent(forge, wb, workspace):
    return Agent(wb, workspace)


def test_there_are_four_tools_and_validate_says_that_it_writes(agent):
    tools = {tool.name: tool for tool in agent.ask(lambda client: client.list_tools()).tools}

    assert {name: list(tool.input_schema["properties"]) for name, tool in tools.items()} == {
        "forge_validate": ["spec", "target"],
        "forge_trial": ["draftRef", "inputs", "resume"],
        "forge_package": ["draftRef", "trialRunIds"],
        "forge_inspect": ["kind", "id"],
    }
    assert "This writes" in tools["forge_validate"].description


def test_an_agent_goes_from_a_template_to_a_build(agent):
    spec = agent("inspect", kind="template", id="ticket-triage")["spec"]
    (fault,) = agent("validate", spec=spec | {"limits": {"maxAgentCalls": 1}})["diagnostics"]
    ref = agent("validate", spec=spec)["draft_ref"]
    runs = [agent("trial", draftRef=ref, inputs=each) for each in (OUTAGE, QUESTION)]

    build = agent("package", draftRef=ref, trialRunIds=[run["run_id"] for run in runs])

    assert fault["code"] == "TOO_MANY_AGENTS"
    assert runs[0]["value"]["urgency"] == "urgent"
    assert agent("inspect", kind="candidate", id=ref)["spec"] == spec
    assert agent("inspect", kind="run", id=runs[0]["run_id"]) == runs[0]
    assert agent("inspect", kind="build", id=build["build_hash"]) == build


def test_no_argument_asserts_a_pass_or_chooses_a_model(agent, forge):
    ref = forge.validate()

    answers = [
        agent("package", draftRef=ref, trialRunIds=[], passed=True),
        agent("trial", draftRef=ref, inputs=QUESTION, model="lab:big"),
        agent("trial", draftRef=ref, inputs=QUESTION | {"model": "lab:big"}),
    ]

    assert {each["error"]["code"] for each in answers} == {"invalid-input"}
    assert forge.model.requests == []


def test_trials_are_budgeted_failed_ones_too_and_bad_input_is_free(agent, forge, wb):
    forge.configure('[budgets.trials]\nruns = 2\nper = "1d"')
    ref = forge.validate()

    answers = [agent.trial(ref, {}), agent.trial(ref)]
    forge.model.script(fail(500))
    answers += [agent.trial(ref), agent.trial(ref)]

    assert answers == ["invalid-input", "succeeded", "failed", "budget-spent"]
    assert len(forge.model.requests) == 2
    assert [(each.actor, each.target, each.outcome) for each in wb.audit()[:2]] == [
        ("agent:default", "budget", "denied"),
        ("agent:default", "tool:forge_trial", "allowed"),
    ]
    assert outcomes(wb) == ["succeeded", "failed provider-error", "failed budget-spent"]


def test_a_budget_of_tokens_holds_a_trial_to_what_is_left(agent, forge):
    forge.configure('[budgets.trials]\nruns = 9\ntokens = 30\nper = "1d"')
    ref = forge.validate()

    answers = [agent.trial(ref), agent.trial(ref, OUTAGE), agent.trial(ref)]

    assert answers == ["succeeded", "failed", "budget-spent"]
    assert len(forge.model.requests) == 2


def test_a_rule_can_deny_trials(agent, forge):
    forge.configure('[[rules]]\neffect = "deny"\nresource = { id = "forge_trial" }')

    assert agent.trial(forge.validate()) == "denied-by-rule"


def test_a_halt_cancels_a_trial_and_refuses_the_next(agent, forge, wb):
    ref = forge.validate()
    forge.model.script(hold())

    with ThreadPoolExecutor() as pool:
        running = pool.submit(agent.trial, ref)
        forge.model.wait_for_requests(1)
        wb.halt()

    assert (running.result(), agent.trial(ref)) == ("cancelled", "halted")


def test_an_agent_reaches_neither_files_nor_runs_of_another_workspace(forge, wb, workspace):
    ref = forge.validate()
    (run_id,) = forge.trials(ref, QUESTION)
    (workspace / "inner").mkdir()
    agent = Agent(wb, workspace / "inner")

    assert agent("inspect", kind="run", id=run_id)["error"]["code"] == "unknown-run"
    assert agent.trial(ref, {**QUESTION, "body": {"file": "../spec.json"}}) == "outside-workspace"


def test_a_url_that_an_agent_names_is_not_fetched(agent, forge):
    ref = f"candidate:{pin('source-brief', forge.home)[1].hash}"
    inputs = {"topic": "T", "dimensions": ["cost"], "materials": [f"{forge.model.url}/models"]}

    assert agent.trial(ref, inputs) == "url-not-allowed"
    assert forge.model.requests == []


def test_a_refusal_of_an_input_does_not_quote_a_secret_from_its_file(agent, forge, workspace):
    forge.home.secrets_file.write_text("LAB=hunter2-hunter2\n")
    (workspace / "long.txt").write_text("hunter2-hunter2 " * 20)
    contract = from_template("ticket-triage")["inputContract"]
    contract["properties"]["subject"]["pattern"] = "^[A-Z]"
    ref = forge.validate(inputContract=contract)

    answer = agent("trial", draftRef=ref, inputs={"subject": {"file": "long.txt"}})

    assert "[redacted LAB]" in answer["error"]["message"]
    assert "hunter2" not in str(answer)


def test_a_trial_resumes_one_of_its_own_workspace_and_no_other(agent, forge, wb, workspace):
    ref = forge.validate()
    first = agent("trial", draftRef=ref, inputs=QUESTION)
    again = {"draftRef": ref, "inputs": QUESTION, "resume": first["run_id"]}
    (workspace / "other").mkdir()

    second, foreign = agent("trial", **again), Agent(wb, workspace / "other")("trial", **again)

    assert (second["value"], len(forge.model.requests)) == (first["value"], 1)
    assert foreign["error"]["code"] == "unknown-run"


@pytest.mark.hosts
def test_an_agents_trial_on_dsh_is_a_run_that_a_halt_stops(agent, forge, account):
    ref = agent("validate", spec=from_template("ticket-triage"), target="dsh")["draft_ref"]
    forge.model.script(hold())

    with ThreadPoolExecutor() as pool:
        trial = pool.submit(agent.trial, ref)
        forge.model.wait_for_requests(1, timeout=120)
        forge.cli.json("halt")

        assert trial.result(60) == "cancelled"
    assert agent("inspect", kind="candidate", id=ref)["target"] == "dsh"
