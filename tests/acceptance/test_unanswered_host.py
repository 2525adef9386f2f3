"""A stand-in for a host, which asks for a permission that nobody is there to give."""

import psutil

from tests.support.automations import ByHand, agent
from tests.support.trees import started

HOST = "#!/bin/sh\necho 'Allow this command? [y/N]'\necho $$ > '{pid_file}'\nexec sleep 600\n"


def test_a_host_that_waits_for_permission_is_ended_at_the_deadline(
    wb, clock, model, configure, workspace, tmp_path
):
    program, pid_file = tmp_path / "host", workspace / "pid"
    program.write_text(HOST.format(pid_file=pid_file))
    program.chmod(0o700)
    configure(
        f'[providers.lab]\nbase_url = "{model.url}"\napi = "anthropic"\n'
        f'[presets.asking]\nrunner = "claude-code"\ncommand = "{program}"\n'
    )
    wb.apply(agent(preset="asking", limits={"timeout": "10s"}))
    daemon = ByHand(wb)
    daemon.until(lambda: pid_file.exists() and pid_file.read_text())

    (pid,) = started(workspace, "pid")

    clock.advance("10s")

    daemon.until_history("timed_out deadline")
    assert not psutil.pid_exists(pid)
