import pytest

from tests.support.commands import InProcess
from tests.support.model_server import call, say

pytestmark = pytest.mark.hosts

JOB = """
id = "note"
prompt = "Leave a note."
tools = ["{shell}"]
budget = {{ runs = 5, per = "1d" }}
"""


def test_an_automation_runs_on_a_host(host, model, configure, capsys, tmp_path):
    configure(host.config(model.url))
    job = tmp_path / "work" / "job.toml"
    job.parent.mkdir()
    job.write_text(JOB.format(shell=host.shell))
    model.script(call(host.command('echo "$WATCHBILL_RUN" > note')), say("Left."))
    run = InProcess(capsys).json("run", job)
    assert (run["status"], run["output"]) == ("succeeded", "Left.")
    assert (job.parent / "note").read_text().strip() == run["run_id"]
