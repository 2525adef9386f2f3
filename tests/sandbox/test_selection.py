"""The self-test, and what the owner is told."""

import os
import sys

import pytest

from tests.sandbox.scene import put
from tests.support.automations import agent, provider, write_toml
from tests.support.model_server import call, say
from watchbill.automations.definitions import resolve
from watchbill.automations.definitions.definition import Definition
from watchbill.sandbox import selection
from watchbill.sandbox.backends import landlock

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="These are Linux's back ends.")

FORBIDDEN = "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1"
LEAKING = 'until [ "$1" = -- ]; do shift || exit; done; shift; exec "$@"'


@pytest.fixture
def lab(model, configure, workspace):
    configure(provider(model))
    model.script(call(("shell", {"command": "touch ran"})), say("Done."))
    return model


@pytest.fixture
def bwrap(tmp_path, monkeypatch):
    """Puts a script in bubblewrap's place."""
    monkeypatch.setattr(selection, "_proven", {})
    monkeypatch.delenv("WATCHBILL_SANDBOX", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    return lambda script: put(tmp_path / "bin/bwrap", f"#!/bin/bash\n{script}", 0o755)


def test_a_back_end_that_lets_anything_through_runs_nothing(wb, lab, bwrap, workspace):
    bwrap(LEAKING)

    run = wb.run(agent(tools=["shell"]))

    assert (run.diagnostic.code, lab.requests) == ("sandbox-unavailable", [])
    assert run.diagnostic.message.endswith(
        "could read a file outside, read a hidden file, write outside, change a read-only file, "
        "make a read-only file, connect by TCP, send by UDP, connect to a Unix socket."
    )


def test_landlock_takes_over_where_namespaces_are_forbidden_and_apply_says_what_differs(
    wb, lab, bwrap, workspace
):
    bwrap(FORBIDDEN)

    (applied,) = wb.apply(agent(tools=["shell"]))

    assert "The sandbox here is Landlock. A command can see" in " ".join(applied.notes)
    assert (wb.run("job").status, (workspace / "ran").exists()) == ("succeeded", True)


def test_apply_and_doctor_say_what_differs_in_the_owners_own_folder(backend, wb, lab):
    (applied,) = wb.apply(agent(tools=["shell"]))

    said = [each.message for each in wb.doctor().findings if each.code == "sandbox-differs"]
    assert [each in " ".join(applied.notes) for each in said] == [True] * (backend == "landlock")


def test_with_no_back_end_the_job_fails_and_the_owner_was_told(
    wb, lab, bwrap, cli, workspace, monkeypatch
):
    bwrap(FORBIDDEN)
    monkeypatch.setattr(landlock, "abi", lambda: 0)
    job = write_toml(workspace / "job.toml", agent(tools=["shell"]))

    for printed in (cli("apply", job), cli("doctor", code=1), cli("init")):
        assert "apt install bubblewrap" in " ".join(printed.out.split())
    run = wb.run("job")

    assert (run.diagnostic.code, lab.requests) == ("sandbox-unavailable", [])
    assert "setting up uid map" in run.diagnostic.message
    assert wb.run(agent("reader", tools=["shell"], sandbox="off")).status == "succeeded"


def test_the_sandbox_is_frozen_into_the_definition_and_shown_in_a_line(
    wb, lab, cli, configure, workspace
):
    job = write_toml(workspace / "job.toml", agent(tools=["shell"]))
    assert "Sandbox: changes the workspace; no network" in cli("apply", job).out

    configure(f'sandbox = " OFF"\n{provider(lab)}')
    assert "changes the workspace; no network" in cli("show job").out
    assert [each.effect for each in wb.apply(job)] == ["updated"]

    assert "OFF: its commands can reach" in cli("show job").out
    assert "no sandbox, and all your rights: job" in cli("doctor", code=1).out


@pytest.mark.parametrize("abi", [3, 4, 6])
def test_an_older_landlock_holds_as_well(confined, monkeypatch, abi):
    """Where the kernel has no rule for signals, TCP or Unix sockets, the broker stands in."""
    if landlock.abi() < abi:
        pytest.skip("This kernel's is older still.")
    monkeypatch.setenv("WATCHBILL_SANDBOX", "landlock")
    monkeypatch.setattr(landlock, "abi", lambda: abi)

    done = confined(f"kill -CONT {os.getpid()} || echo spared; sleep 9 & kill $! && echo own")

    assert done.stdout == "spared\nown\n"


def test_a_definition_from_before_the_sandbox_gains_it_until_the_configuration_says_otherwise(
    wb, lab, configure, workspace, monkeypatch
):
    outside = workspace.parent / "outside"
    touching = call(("shell", {"command": f"touch {outside}"})), say("Done.")
    with monkeypatch.context() as released:
        released.setattr(resolve, "settle", lambda *_, **__: None)
        released.setattr(Definition, "setup_digest", lambda _: "as it was")
        wb.apply(agent("a", tools=["shell"]), agent("b"), agent("c", verify="true"))

    lab.script(*touching)
    wb.run("a")
    assert not outside.exists()
    (remark,) = [each for each in wb.doctor().findings if each.code == "sandbox-new"]
    assert remark.message.endswith("now run in the default one: a, c.")

    configure(f'sandbox = "off"\n{provider(lab)}')
    lab.script(*touching)
    wb.run("a")
    assert outside.exists()
