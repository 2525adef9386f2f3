import json
import signal
import textwrap

import pytest

from tests.review.conftest import ACCOUNT, FIXED, job
from tests.support.automations import ByHand, provider
from tests.support.commands import wait_until
from tests.support.mcp_servers import mcp_json
from tests.support.model_server import call, fail, say
from tests.support.repositories import git
from watchbill import BadInput, Refused, Watchbill
from watchbill.app.restoring import restore

RUN = "mcp__lab__run"


def post(command):
    return RUN, {"command": command}


def fixing():
    return "write_file", {"path": "add.sh", "content": FIXED}


@pytest.fixture
def posting(repo, tmp_path):
    """The keys of a job whose MCP calls are held."""
    return {"tools": ["write_file", RUN], "hold": ["mcp__lab__*"], **mcp_json(tmp_path)}


@pytest.fixture
def hold(wb, model, posting):
    def run(*calls, last=None, **keys):
        model.script(call(*calls), last or say(ACCOUNT))
        return wb.run(job(**posting | keys))

    return run


def states(wb, run):
    return [each.state for each in wb.result(run.run_id).held_calls]


def test_calls_are_made_once_in_order_after_the_changes_have_landed(wb, hold, repo, model):
    long = "字 $x `y` " * 4000
    calls = post("cat add.sh >> sent"), post("echo no >> sent"), post(f"echo '{long}' >> sent")
    run = hold(fixing(), *calls)
    assert model.requests[1].tool_results[1].startswith("Held.")
    assert not (repo / "sent").exists()
    (proposal,) = wb.pending()
    for text in (proposal.diff, wb.inbox()[0].text):
        assert f'2. {RUN} {{"command": "echo no >> sent"}}' in text
    assert long in proposal.diff

    with pytest.raises(BadInput, match="no held call 4"):
        wb.approve(run.run_id, leave_out=[4])
    for _ in range(2):
        assert wb.approve(run.run_id, leave_out=[2]).state == "approved"
        assert (repo / "sent").read_text() == f"{FIXED}{long}\n"
    assert (states(wb, run), wb.pending()) == (["made", "left-out", "made"], [])
    assert wb.undo(run.run_id).not_undone == tuple(f"the held call {n}, to {RUN}" for n in (1, 3))


def test_a_run_with_only_calls_waits_too_and_a_failed_call_stops_the_rest(cli, hold, wb, repo):
    commands = ("echo one >> sent", "echo no room >&2; exit 3", "echo three >> sent")
    keys = {"tools": ["shell"], "hold": ["shell"], "isolate": None}
    run = hold(*(("shell", {"command": command}) for command in commands), **keys)
    assert run.diagnostic.side_effects == "none"
    assert cli.json("pending")[0]["run_id"] == run.run_id

    printed = cli("approve", run.run_id, code=1).out
    assert "Call 2, shell, failed. Exit code 3. Standard error: no room" in printed
    assert "Call 3, shell, waits." in cli("pending").out
    cli("approve", run.run_id, code=1)
    assert (repo / "sent").read_text() == "one\nthree\n"
    assert (states(wb, run), wb.pending()) == (["made", "failed", "made"], [])


def test_every_runner_holds_a_call(wb, repo, model, runner_of):
    model.script(call((runner_of.named("shell"), {"command": "echo x >> sent"})), say(ACCOUNT))
    keys = {"model": None, "isolate": None}
    run = wb.run(job(tools=["shell"], hold=["shell"], **keys))
    assert "Held." in model.requests[1].tool_results[0]
    assert not (repo / "sent").exists()
    wb.approve(run.run_id)
    assert (repo / "sent").read_text() == "x\n"
    if host := runner_of.host:
        with pytest.raises(BadInput, match="only its host can make the call"):
            wb.run(job(tools=[host.shell], hold=[host.shell], **keys))


@pytest.mark.slow
def test_a_kill_in_a_call_leaves_it_unknown_and_it_is_never_made_again(wb, hold, repo, processes):
    run = hold(post("echo 1 >> sent"), post("echo 2 >> sent; sleep 60"), post("echo 3 >> sent"))
    approving = processes.start("approve", run.run_id)
    wait_until(lambda: (repo / "sent").exists() and "2" in (repo / "sent").read_text())
    approving.finish(signal.SIGKILL)
    assert states(wb, run) == ["made", "unknown", "held"]
    assert "may have been made" in wb.pending()[0].decision.words

    assert wb.approve(run.run_id).state == "approved"
    assert (repo / "sent").read_text() == "1\n2\n3\n"
    assert states(wb, run) == ["made", "unknown", "made"]


def test_the_calls_of_a_failed_or_rejected_run_are_never_made(wb, hold, repo):
    rejected = hold(post("touch sent"))
    wb.reject(rejected.run_id)
    assert wb.approve(rejected.run_id).state == "rejected"

    failed = hold(fixing(), post("touch sent"), last=fail(400))
    assert (failed.held_calls, failed.tool_calls[1].held, wb.pending()) == ((), True, [])
    wb.approve(failed.run_id, unverified=True)
    assert (repo / "add.sh").read_text() == FIXED
    assert not (repo / "sent").exists()


@pytest.mark.slow
def test_neither_a_refused_merge_nor_one_by_hand_makes_them(wb, hold, repo):
    run = hold(fixing(), post("touch sent"))
    (repo / "add.sh").write_text("mine")
    with pytest.raises(Refused):
        wb.approve(run.run_id, leave_out=[1])
    git(repo, "checkout", "add.sh")
    git(repo, "merge", run.branch.name)
    assert [each.decision.state for each in wb.pending()] == ["landed"]
    assert states(wb, run) == ["held"]

    wb.reject(run.run_id)
    assert (states(wb, run), wb.pending()) == (["left-out"], [])
    assert not (repo / "sent").exists()


def test_a_halt_or_a_rule_keeps_them_waiting(wb, hold, repo, model, configure):
    run = hold(post("touch sent"))
    wb.halt()
    with pytest.raises(Refused, match="have not all been made"):
        wb.approve(run.run_id)
    wb.unhalt()
    rule = """
        [[rules]]
        effect = "deny"
        actions = ["call"]
    """
    configure(provider(model) + textwrap.dedent(rule))
    with pytest.raises(Refused, match="have not all been made"):
        wb.approve(run.run_id)
    assert (states(wb, run), (repo / "sent").exists()) == (["held"], False)

    configure(provider(model))
    wb.approve(run.run_id)
    assert (repo / "sent").exists()
    assert any("held call 1 of run" in entry.detail for entry in wb.audit())


def test_a_call_that_could_not_be_made_as_recorded_is_not_held(wb, hold, home, model):
    home.secrets_file.write_text("FORGE_TOKEN=tok-8c1f55aa\n")
    bad = [("shell", {"command": "echo tok-8c1f55aa"}), ("shell", {"cmd": "true"})]
    run = hold(*bad, ("shell", {"command": "true"}), tools=["shell"], hold=["shell"])
    with_secret, malformed, _ = model.requests[1].tool_results
    assert "must not contain a secret" in with_secret
    assert malformed.startswith("Error: Bad arguments")
    assert [each.arguments for each in run.held_calls] == [{"command": "true"}]
    assert "tok-8c1f55aa" not in run.model_dump_json() + json.dumps(wb.pending()[0].diff)


def test_changes_in_place_can_be_undone_whatever_becomes_of_the_calls(wb, hold, repo):
    run = hold(fixing(), post("touch sent"), isolate=None)
    assert "Changed in place" in wb.pending()[0].diff
    assert wb.undo(run.run_id).files == ("add.sh",)
    assert (states(wb, run), wb.pending()) == (["left-out"], [])


@pytest.mark.slow
def test_the_same_calls_do_not_pile_up_night_after_night(wb, posting, model, clock):
    wb.apply(job(**posting, isolate=None))
    daemon = ByHand(wb)
    for nights in (1, 2):
        model.script(call(post("touch sent")), say(ACCOUNT))
        clock.advance("1h")
        daemon.until_history(*["succeeded"] * nights)
    assert [each.run_id for each in wb.pending()] == [wb.history()[0].run_id]


@pytest.mark.slow
@pytest.mark.sqlite
def test_a_restore_cannot_lead_to_a_second_call(cli, wb, hold, repo, tmp_path):
    run = hold(post("echo x >> sent"))
    cli("backup", tmp_path / "before.db")
    wb.approve(run.run_id)
    wb.close()
    cli("restore", tmp_path / "before.db")
    cli("unhalt")
    cli("approve", run.run_id)
    assert (repo / "sent").read_text() == "x\n"


@pytest.mark.sqlite
def test_a_change_goes_on_waiting_after_a_restore_unless_git_shows_it_decided(
    wb, home, clock, hold, fix, repo, tmp_path
):
    undecided = hold(fixing(), post("echo x >> sent"))
    merged, rejected = (fix({name: ""}, id=name) for name in ("merged", "rejected"))
    backup = wb.backup(tmp_path / "before.db")
    wb.approve(merged.run_id)
    wb.reject(rejected.run_id)
    wb.close()

    restore(home, backup, clock)

    with Watchbill(home.path, clock=clock) as restored:
        (waiting,) = restored.pending()
        assert waiting.run_id == undecided.run_id
        assert "it will not be made again" in waiting.decision.words
        restored.unhalt()
        restored.approve(waiting.id)
    assert ((repo / "add.sh").read_text(), (repo / "sent").exists()) == (FIXED, False)


def test_the_owner_is_told_of_calls_that_go_with_a_deleted_branch(wb, hold, repo):
    run = hold(fixing(), post("echo x >> sent"))
    git(repo, "branch", "-D", run.branch.name)

    assert wb.pending() == []
    assert any(f"Call 1, {RUN}, was left out" in each.text for each in wb.inbox())


def test_calls_that_wait_after_a_merge_by_hand_go_to_a_new_owner(wb, hold, repo, cli):
    run = hold(fixing(), post("echo x >> sent"))
    git(repo, "merge", run.branch.name)
    wb.pending()
    cli("owner pair Ann")

    (waiting,) = wb.pending()
    assert wb.approve(waiting.id).state == "approved"
    assert (repo / "sent").read_text() == "x\n"
