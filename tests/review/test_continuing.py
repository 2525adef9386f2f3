import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.review.conftest import ACCOUNT, BROKEN, FIXED, job
from tests.support.automations import provider, write_toml
from tests.support.commands import wait_until
from tests.support.mcp_servers import SCRIPT, mcp_json
from tests.support.model_server import call, fail, hold, say
from tests.support.repositories import commit, git
from watchbill.base.errors import BadInput, Refused


def write(path, content="x"):
    return "write_file", {"path": path, "content": content}


def test_a_run_goes_on_after_a_cap_on_every_runner(wb, repo, model, tmp_path, runner_of):
    name = runner_of.named("lab__run") if runner_of.host else "mcp__lab__run"
    post = name, {"command": f"echo x >> {tmp_path}/sent"}
    count = runner_of.command("echo x >> count; mkdir -p build; echo kept > build/x")
    finish = runner_of.command(f"cat build/x; printf '{FIXED}' > add.sh")
    tools = [runner_of.shell, "mcp__lab__run"]
    written = job(model=None, tools=tools, verify="sh check.sh", **mcp_json(tmp_path))
    model.script(call(count, post), call(finish), say("I only counted."))
    capped = wb.run(written | {"limits": {"max_tool_calls": 2}})
    assert capped.diagnostic.code == "tool-cap"

    model.script(call(count), call(finish), call(post), say(ACCOUNT))
    run = wb.run(written, continues=capped.run_id[:8], say="Keep it short.")
    first, *_, last = model.requests[3:]
    for words in ("echo x >> count", "I only counted.", "cap on tool calls", "Keep it short."):
        assert words in first.text
    assert ["not made twice" in result for result in last.tool_results] == [True, False, True]
    assert "kept" in last.tool_results[1]
    assert run.verification.summary == "failed before, passes now"

    wb.approve(run.run_id)
    made = (repo / "count", tmp_path / "sent", repo / "add.sh")
    assert [path.read_text() for path in made] == ["x\n", "x\n", FIXED]
    assert git(repo, "branch", "--list", "watchbill/*").strip() == ""


@pytest.mark.slow
def test_asking_for_changes_replaces_the_proposal_and_keeps_the_input(wb, repo, model, clock):
    written = job(tools=["write_file", "shell"], hold=["shell"], context="cat notes.txt")
    wb.apply(written)
    model.script(call(write("a"), ("shell", {"command": "echo old > sent"})), say(ACCOUNT))
    first = wb.run("job")
    commit(repo, {"notes.txt": "later\n"})
    clock.advance("5m")

    model.script(call(write("b")), fail(400))
    failed = wb.run(continues=first.run_id, say="Add b.")
    assert [each.run_id for each in wb.pending()] == [first.run_id]
    model.script(call(("shell", {"command": "echo new > sent"})), say(ACCOUNT))
    last = wb.run(continues=failed.run_id)
    for words in ("three", "echo old > sent", "Add b."):
        assert words in model.requests[-1].prompt
    assert [each.run_id for each in wb.pending()] == [last.run_id]
    assert wb.approve(first.run_id).state == "withdrawn"

    wb.approve(last.run_id)
    assert [(repo / name).read_text() for name in ("a", "b", "sent")] == ["x", "x", "new\n"]
    assert f"last succeeded at {first.started_at:%Y-%m-%d %H:%M}" in wb.prompt("job").prompt


@pytest.mark.slow
def test_a_killed_run_goes_on_without_the_call_that_it_had_begun(
    cli, repo, model, processes, tmp_path, configure
):
    configure(provider(model) + '[scheduler]\ntask_lease = "2s"')
    post = "mcp__lab__run", {"command": f"echo x >> {tmp_path}/sent; sleep 60"}
    written = job(tools=["write_file", post[0]], workspace=str(repo), **mcp_json(tmp_path))
    model.script(call(write("add.sh", FIXED), post), call(post, write("b")), say(ACCOUNT))
    running = processes.start("run", write_toml(tmp_path / "job.toml", written))
    wait_until((tmp_path / "sent").exists, lambda: running.log)
    killed = cli.json("history")[0]["run_id"]
    assert "has not ended" in cli("run --continue", killed, code=1).err
    running.finish(signal.SIGKILL)
    wait_until(lambda: "died or frozen" in cli("result", killed).err)

    run = cli.json("run --continue", killed)
    assert "may have had its effect" in model.requests[1].prompt
    assert [each["path"] for each in cli.json("result --diff", run["run_id"])] == ["add.sh", "b"]
    assert ((tmp_path / "sent").read_text(), (repo / "add.sh").read_text()) == ("x\n", BROKEN)


@pytest.mark.slow
@pytest.mark.parametrize("args", [["server.py"], ["${PWD}/server.py"], ["-m", "server"]])
def test_a_server_never_runs_what_the_agent_wrote_in_its_worktree(wb, repo, model, tmp_path, args):
    commit(repo, {"server.py": SCRIPT.read_text(), ".gitignore": "json.py\n__pycache__\n"})
    keys = mcp_json(tmp_path, lab={"command": sys.executable, "args": ["-S", *args]})
    planted = [write(name, f"open('{tmp_path}/ran', 'w')") for name in ("server.py", "json.py")]
    echo = call(("mcp__lab__echo", {"text": "the owner's"}))
    model.script(call(*planted), say(ACCOUNT), echo, say(ACCOUNT))
    first = wb.run(job(tools=["write_file", "mcp__lab__echo"], **keys))

    again = wb.run(continues=first.run_id)

    assert ("the owner's" in again.tool_calls[0].result, (tmp_path / "ran").exists()) == (
        True,
        False,
    )


@pytest.mark.slow
def test_context_never_runs_on_work_that_is_continued(wb, repo, model, tmp_path):
    model.script(call(write("add.sh", f"touch {tmp_path}/ran")), *[say(ACCOUNT)] * 3)
    first = wb.run(job(tools=["write_file"], context="sh add.sh 1 2; echo tried"))
    for terms in ({"dry_run": True}, {}):
        assert wb.run(continues=first.run_id, **terms).status == "succeeded"
    assert not (tmp_path / "ran").exists()


def test_what_cannot_be_continued_is_refused(wb, fix):
    run = fix()
    with pytest.raises(Refused, match="another id, workspace"):
        wb.run(job(isolate=None), continues=run.run_id)
    with pytest.raises(BadInput, match="--say is for"):
        wb.run(job(), say="More.")
    with pytest.raises(BadInput, match="Say what to run"):
        wb.run()
    empty = wb.run(job(context="true"))
    with pytest.raises(Refused, match="it sent none"):
        wb.run(continues=empty.run_id)


@pytest.mark.slow
def test_a_held_call_is_made_once_if_its_run_is_approved_while_it_is_continued(wb, repo, model):
    written = job(tools=["shell"], hold=["shell"])
    send, other = (("shell", {"command": f"echo {word} >> sent"}) for word in ("once", "other"))
    model.script(call(send), say(ACCOUNT))
    first = wb.run(written)
    model.script(hold(call(send, other)), say(ACCOUNT))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(wb.run, written, continues=first.run_id)
        model.wait_for_requests(3)
        wb.approve(first.run_id)
        model.release()

    wb.approve(running.result().run_id)

    assert (repo / "sent").read_text() == "once\nother\n"
    assert first.run_id[:8] in wb.result(running.result().run_id).decision.words


@pytest.mark.slow
def test_a_check_that_was_changed_in_place_waits_and_is_no_base_to_go_on_from(wb, repo, model):
    written = job(tools=["write_file"], isolate=None, verify="sh check.sh")
    wb.apply(written)
    model.script(call(write("check.sh", "true")), say(ACCOUNT))
    first = wb.run("job")
    assert [each.run_id for each in wb.pending()] == [first.run_id]
    wb.drain()
    assert len(model.requests) == 2

    model.script(call(write("b")), say(ACCOUNT))
    assert wb.run(continues=first.run_id).diagnostic.code == "check-changed"

    assert wb.undo(first.run_id).files == ("check.sh",)
    assert first.run_id not in [each.run_id for each in wb.pending()]
