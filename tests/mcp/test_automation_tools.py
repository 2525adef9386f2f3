"""The six tools, through a real MCP client that is joined to the server in memory."""

import asyncio
import json

import pytest
from mcp import Client

from tests.support.automations import agent, message, outcomes, provider, routine
from tests.support.model_server import say
from watchbill import Refused
from watchbill.automations.definitions.applied import Scope
from watchbill.mcp import families, server
from watchbill.policy import owners, proposals

DIGEST = {"id": "digest", "prompt": "Sum up.", "schedule": {"cron": "0 8 * * *", "timezone": "UTC"}}


class Agent:
    def __init__(self, wb, workspace, preset="default"):
        tools = families.choose(["automations"])
        self._server = server.build(wb._assembly, Scope(str(workspace), preset), tools)

    def ask(self, request):
        async def session():
            async with Client(self._server) as client:
                return await request(client)

        return asyncio.run(session())

    def __call__(self, tool, **arguments):
        result = self.ask(lambda client: client.call_tool(f"automation_{tool}", arguments))
        assert result.is_error == ("error" in result.structured_content)
        return result.structured_content

    def refusal(self, tool, **arguments):
        return self(tool, **arguments)["error"]["code"]

    def propose(self, **changes):
        return self("create", **DIGEST | changes)["proposal_id"]


@pytest.fixture
def settings(model, configure):
    def write(more=""):
        configure(f'default_model = "lab:m"\n{provider(model)}{more}')

    write()
    return write


@pytest.fixture
def tools(wb, workspace, settings):
    return Agent(wb, workspace)


def test_there_are_six_tools_and_none_decides_anything(tools):
    listed = tools.ask(lambda client: client.list_tools()).tools

    assert {
        tool.name.removeprefix("automation_"): [*tool.input_schema["properties"]] for tool in listed
    } == {
        "create": ["id", "name", "prompt", "message", "schedule", "allowed_tools"],
        "manage": ["id", "action", "expected_version"],
        "list": [],
        "pending": [],
        "run": ["id", "idempotency_key"],
        "history": ["id", "run_id"],
    }


def test_proposing_creates_nothing_until_the_owner_approves(wb, tools, clock):
    proposal_id = tools.propose()
    assert (tools.propose(), wb.list()) == (proposal_id, [])
    (shown,) = wb.pending()
    for line in ("+prompt        Sum up.", "+tools         none", "8 runs per 1d", "inbox"):
        assert line in shown.diff
    assert f"{shown.next_times[0]:%H:%M}" == "08:00"
    assert [each["proposal_id"] for each in tools("pending")["proposals"]] == [proposal_id]

    assert wb.approve(proposal_id[:6].lower(), digest=shown.digest).state == "approved"
    clock.advance("2h")
    wb.drain()

    assert outcomes(wb) == ["succeeded"]
    assert [each.title for each in wb.inbox(unread_only=True)] == ["digest"]


@pytest.mark.parametrize(
    "extra", ["model", "budget", "workspace", "deliver_to", "preset", "limits", "context", "owner"]
)
def test_no_argument_chooses_authority(wb, tools, extra):
    smuggled = {"schedule": DIGEST["schedule"] | {extra: "x"}}

    assert tools.refusal("create", **DIGEST, **{extra: "x"}) == "invalid-input"
    assert tools.refusal("create", **DIGEST | smuggled) == "invalid-input"
    assert tools.refusal("history", **{extra: "x"}) == "invalid-input"
    assert wb.pending() == []


def test_only_tools_that_the_owner_offers_can_be_asked_for_or_approved(wb, tools, settings):
    assert tools.refusal("create", **DIGEST, allowed_tools=["read_file"]) == "tool-not-offered"
    settings('[proposals]\ntools = ["read_file"]')
    proposal_id = tools.propose(allowed_tools=["read_file"])
    settings()

    assert wb.approve(proposal_id).state == "conflicted"


def test_a_prompt_cannot_pose_as_a_setting_in_the_diff(wb, tools):
    tools.propose(prompt="Hi\nbudget        none\rtools         shell")

    lines = wb.pending()[0].diff.splitlines()

    assert sum(line.startswith(("+budget", "+tools")) for line in lines) == 2


def test_approval_after_expiry_changes_nothing_even_if_the_clock_goes_back(wb, tools, clock):
    proposal_id = tools.propose()
    clock.advance("24h")

    assert (wb.pending(), wb.approve(proposal_id).state) == ([], "expired")
    clock.jump_to("2027-03-01T07:00Z")
    assert (wb.approve(proposal_id).state, wb.list()) == ("expired", [])


def test_approval_after_the_target_changed_conflicts(wb, tools):
    wb.apply(message())
    deletion = tools("manage", id="job", action="delete", expected_version=1)["proposal_id"]
    creation = tools.propose()
    wb.apply(message(message="Edited."), message("digest"))

    assert [wb.approve(each).state for each in (deletion, creation)] == ["conflicted"] * 2
    assert [(each.kind, each.state) for each in wb.list()] == [("message", "active")] * 2
    assert (
        tools.refusal("manage", id="job", action="pause", expected_version=1) == "version-conflict"
    )


def test_a_replaced_owner_cannot_approve_even_under_the_same_name(wb, tools, ledger):
    proposal_id = tools.propose()
    with ledger.write() as tx:
        first = owners.current(tx).name
        owners.pair(tx, "B")
        owners.pair(tx, first)

    decided = wb.approve(proposal_id)

    assert (decided.state, "earlier owner" in decided.reason, wb.list()) == ("conflicted", True, [])


def test_deciding_twice_is_harmless(wb, tools):
    approved, rejected = tools.propose(), tools.propose(id="other")
    wb.approve(approved), wb.reject(rejected, reason="No.")
    wb.pause("digest")
    entries = wb.audit()

    again = [wb.approve(approved), wb.reject(approved), wb.approve(rejected)]

    assert [each.state for each in again] == ["approved", "approved", "rejected"]
    assert ([each.state for each in wb.list()], wb.audit()) == (["paused"], entries)


def test_what_was_not_shown_or_was_tampered_with_is_not_applied(wb, tools, ledger):
    proposal_id = tools.propose()
    with pytest.raises(Refused, match="not the proposal that was shown"):
        wb.approve(proposal_id, digest="0" * 64)
    with ledger.write() as tx:
        stored = tx.value(
            proposals.proposals.select().with_only_columns(proposals.proposals.c.change)
        )
        tx.execute(proposals.proposals.update().values(change=stored.replace("Sum up", "Wipe")))

    assert (wb.approve(proposal_id).state, wb.list()) == ("conflicted", [])


def test_pause_resume_and_delete_each_wait_for_approval(wb, tools):
    wb.apply(message())
    states = []

    for version, action in enumerate(["pause", "resume", "delete"], 1):
        filed = tools("manage", id="job", action=action, expected_version=version)
        assert wb.show("job").version == version
        wb.approve(filed["proposal_id"])
        states.append(wb.show("job").state)

    assert states == ["paused", "active", "deleted"]


def test_another_scope_is_out_of_sight_and_reach(wb, tools, tmp_path, workspace, settings):
    settings("[presets.other]")
    wb.apply(message())
    run = wb.run("job")
    tools.propose()

    for stranger in (Agent(wb, tmp_path), Agent(wb, workspace, "other")):
        assert stranger("list") == {"automations": []}
        assert stranger("pending") == {"proposals": []}
        assert stranger("history", id="job") == {"runs": []}
        assert stranger.refusal("history", run_id=run.run_id) == "not-found"
        assert stranger.refusal("run", id="job", idempotency_key="k") == "not-found"
        assert (
            stranger.refusal("manage", id="job", action="pause", expected_version=1) == "not-found"
        )
        assert stranger.refusal("create", **DIGEST | {"id": "job"}) == "id-taken"


def test_history_goes_by_the_snapshot_and_marks_output_as_untrusted(wb, tools, tmp_path):
    wb.apply(message(message="Ours."))
    ours = wb.run("job")
    wb.delete("job")
    wb.apply(message(message="Theirs.", workspace=str(tmp_path)))
    wb.run("job")

    (row,) = tools("history")["runs"]
    (whole,) = tools("history", run_id=ours.run_id)["runs"]

    assert row["run_id"] == ours.run_id
    assert "<untrusted-" in row["preview"]
    assert "Ours.\n</untrusted-" in whole["output"]


def test_listings_hold_no_prompt_owner_or_path(wb, tools, workspace):
    wb.apply(agent(prompt="Private words."))
    tools.propose(prompt="Private words.")

    shown = json.dumps([tools("list"), tools("pending")])

    assert "job" in shown
    assert "Private" not in shown
    assert str(workspace) not in shown


def test_an_agents_preview_runs_no_context_or_tool_and_replays_by_key(wb, tools, model, workspace):
    model.script(say("First."), say("Second."))
    wb.apply(agent(context="touch ran; echo x", tools=["shell"]))

    answers = [tools("run", id="job", idempotency_key=key) for key in "aab"]

    assert answers[0] == answers[1] != answers[2]
    assert [request.tool_names for request in model.requests] == [[], []]
    assert (not (workspace / "ran").exists(), wb.inbox()) == (True, [])


def test_an_agent_cannot_preview_a_routine(wb, tools):
    wb.routine("work", supports_preview=True)(repr)
    wb.apply(routine())

    assert tools.refusal("run", id="job", idempotency_key="k") == "no-preview"


def test_a_halt_or_a_deny_rule_refuses_the_agent(wb, tools, settings):
    settings('[[rules]]\neffect = "deny"\nactions = ["propose"]')
    assert tools.refusal("create", **DIGEST) == "denied-by-rule"

    wb.halt()
    assert tools.refusal("list") == "halted"
