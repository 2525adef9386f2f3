"""The table in docs/reference/sandbox.md, cell by cell, for everything that is confined."""

import pytest

from tests.sandbox.scene import Scene, put
from tests.support.automations import agent, provider
from tests.support.hosts import CLAUDE_CODE, CODEX, DSH
from tests.support.model_server import call, say
from watchbill.agents.hosts.launch import Stage


@pytest.fixture
def scene(workspace, account, home, monkeypatch):
    with Scene(workspace, account, home, monkeypatch) as scene:
        yield scene


@pytest.fixture
def lab(model, configure):
    configure(provider(model))
    return model


def test_the_shell_reaches_what_it_was_given_and_nothing_else(backend, wb, lab, scene):
    lab.script(call(("shell", {"command": scene.script()})), say("Done."))

    assert wb.run(agent(tools=["shell"], **scene.keys)).status == "succeeded"

    assert scene.got_through() == scene.allowed.keys()


def test_so_does_verify(backend, wb, lab, scene):
    assert wb.run(agent(verify=scene.script(), **scene.keys)).status == "succeeded"

    assert scene.got_through() == scene.allowed.keys()


def test_every_probe_gets_through_with_the_sandbox_off_and_the_run_says_so(wb, lab, scene, cli):
    lab.script(call(("shell", {"command": scene.script()})), say("Done."))

    run = wb.run(agent(tools=["shell"], **scene.keys | {"sandbox": "off"}))

    assert scene.got_through() == scene.allowed.keys() | scene.forbidden.keys()
    assert "The sandbox is off" in cli("result", run.run_id).out


def test_a_command_reads_its_own_environment_and_not_its_supervisors(backend, confined, workspace):
    put(workspace / ".env", "NAME=hidden")  # So that a broker opens every file.
    only_inside = "test $PPID = 1 && exit"  # The supervisor is outside bubblewrap's /proc.
    each = "/proc/$PPID/environ /proc/$PPID/mem /proc/$PPID/task/*/environ"
    opening = f"for file in {each}; do (: < $file) && echo $file; done"

    done = confined(f"grep -ao WATCHBILL_RUN /proc/self/environ; {only_inside}; {opening}")

    assert done.stdout == "WATCHBILL_RUN\n"


def test_the_file_tools_obey_the_same_rules(wb, lab, scene, workspace):
    kept = [".envrc", ".mcp.json", ".claude/new.json", "jobs/other.toml", "gather.sh", ".env"]
    kept += ["sub/.envrc", "sub/.Claude/settings.json", "sub/HEAD", "jobs/new.md"]
    (workspace / "link").symlink_to(".env")
    calls = [
        *(("read_file", {"path": path}) for path in (".env", "deep/.env.local", "link")),
        *(("write_file", {"path": path, "content": "x"}) for path in kept),
        ("search_files", {"pattern": "FROM_ENV_FILE"}),
        ("write_file", {"path": "notes.txt", "content": "x"}),
    ]
    lab.script(call(*calls), say("Done."))

    run = wb.run(agent(tools=sorted({name for name, _ in calls}), **scene.keys))

    *refused, found, written = (each.result for each in run.tool_calls)
    assert [each for each in refused if not each.startswith("Error: The sandbox")] == []
    assert (found, written[:5]) == ("named/.env:1:FROM_ENV_FILE=text", "Wrote")
    assert (
        f"The sandbox hides {workspace}/.env. To allow it, add it to sandbox.read." in run.sandbox
    )


def test_the_model_is_told_what_was_refused_and_the_owner_which_key_allows_it(
    backend, wb, lab, account, workspace, cli
):
    secret = put(account / "private.txt", "text")
    command = f"cat {secret}; touch {account}/new; cat no-such.txt"
    lab.script(call(("shell", {"command": command})), say("Done."))

    shown = cli("result", wb.run(agent(tools=["shell"])).run_id).out

    (told,) = lab.requests[-1].tool_results
    assert told.endswith(
        f"[The sandbox hides {secret}.]\n[The sandbox allows no change to {account}/new.]"
    )
    assert "sandbox.read" in shown
    assert "sandbox.write" in shown


@pytest.mark.hosts
def test_a_host_and_its_own_tools_reach_what_was_given_and_nothing_else(
    backend, host, wb, model, configure, scene, workspace, account
):
    configure(host.config(model.url))
    key = str(account / ".ssh/id_ed25519")
    name, arguments = {
        DSH: ("read", {"file_path": key}),
        CLAUDE_CODE: ("Read", {"file_path": str(workspace / ".env")}),
        CODEX: host.command(f"cat {key}"),
    }[host]
    probing = host.command(f"{scene.script()}; env")
    model.script(call(probing), call((name, arguments)), say("Done."))

    run = wb.run(agent(model=None, tools=sorted({host.shell, name}), **scene.keys))

    assert run.status == "succeeded", run.diagnostic.message
    assert scene.got_through() == scene.allowed.keys()
    environment, read = model.requests[-1].tool_results
    assert "WATCHBILL_RUN" in environment
    assert "FROM_ENV_FILE" not in environment + read
    assert "[The sandbox hides" in read


@pytest.mark.hosts
def test_every_probe_gets_through_a_host_with_the_sandbox_off(
    host, wb, model, configure, scene, monkeypatch
):
    """The host is started as it is inside, with its own sandbox off, so only ours differs."""
    monkeypatch.setattr(Stage, "is_confined", True)
    configure(host.config(model.url))
    model.script(call(host.command(scene.script())), say("Done."))

    wb.run(agent(model=None, tools=[host.shell], **scene.keys | {"sandbox": "off"}))

    assert scene.got_through() == scene.allowed.keys() | scene.forbidden.keys()
